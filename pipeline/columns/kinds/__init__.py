"""The kinds of column. Each is one `ColumnKind`, and callers ask it by `kind_for(spec)`."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.columns.kinds.base import ColumnKind
from pipeline.columns.kinds.category import CategoryKind
from pipeline.columns.kinds.number import NumberKind
from pipeline.columns.kinds.text import TextKind
from pipeline.columns.kinds.text_score import TextScoreKind
from pipeline.columns.kinds.timestamp import TimestampKind
from pipeline.columns.kinds.vector import VectorKind
from pipeline.data.dataset import ColumnInfo
from pipeline.data.types import kind_of
from svm_core.stored.columns import Column, spellings
from svm_core.stored.inputs import Input

# By the name that a model stores, which is its `Input.kind`.
KINDS: dict[str, ColumnKind] = {
    "number": NumberKind(),
    "category": CategoryKind(),
    "vector": VectorKind(),
    "calendar": TimestampKind(),
    "text": TextKind(),
    "text_score": TextScoreKind(),
}


def kind_for(spec: Input) -> ColumnKind:
    return KINDS[spec.kind]


def kind_by_type(column: ColumnInfo) -> ColumnKind | None:
    """Returns the kind that a column's Arrow types ask for, if any. `inference.py` may then look at its strings."""
    if column.kind != "unusable":
        return KINDS.get(column.kind)
    types = [each for each in column.types if kind_of(each) != "null"]
    return next((kind for kind in KINDS.values() if all(map(kind.accepts, types))), None)


def columns_of(table: Any, inputs: Sequence[Input]) -> dict[str, Column]:
    """Reads these inputs from an Arrow table."""
    names = spellings([spec.name for spec in inputs], table.column_names)
    return {
        spec.name: column_of(kind_for(spec).restore(table[name], table.field(name)), spec)
        for spec, name in zip(inputs, names, strict=True)
    }


def column_of(array: Any, spec: Input) -> Column:
    """Reads one input from an Arrow array. A blank column may have any type, which is only its writer's guess."""
    kind = kind_for(spec)
    blank = array.null_count == len(array) and kind_of(array.type) != spec.kind
    return kind.blank(len(array), spec) if blank or kind_of(array.type) == "null" else kind.read(array, spec)


def summarise(columns: Mapping[str, Column], inputs: Sequence[Input]) -> dict[str, Any]:
    """Returns each column's summary, by name."""
    return {spec.name: kind_for(spec).summarise(columns[spec.name]) for spec in inputs}
