"""The text that `convert` turned into a column's numbers, booleans and nulls, kept in the Parquet field's metadata.

`convert` types each file alone, so "7%" is text beside "exempt" in one file and 0.07 in the next. A model that has the
column as a category reads the text back from here.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa

from pipeline.data.columns import distinct
from pipeline.data.dataset import ColumnInfo
from pipeline.data.parquet import open_parquet
from pipeline.data.types import kind_of

WRITTEN = b"svm_pipeline.written"  # JSON: a list of [value, text], with every text of the column
Pairs = list[tuple[Any, str | None]]


def as_metadata(pairs: Iterable[tuple[Any, str | None]]) -> dict[bytes, str]:
    return {WRITTEN: json.dumps(list(pairs))}


def with_written(field: Any, column: ColumnInfo) -> Any:
    """The field with the records of all the column's files, if it is not text and each of them has one."""
    if kind_of(field.type) not in ("number", "null"):
        return field
    pairs: Pairs = []
    for file in (file for groups in column.types.values() for files in groups for file in files):
        with file.place.explained("read"), file.place.filesystem.open_input_file(file.place.path) as source:
            schema = open_parquet(source).schema_arrow
        if own := [pair for at in schema.get_all_field_indices(field.name) for pair in _pairs(schema.field(at))]:
            pairs += own
        elif not file.is_blank(field.name):
            return field
    return field.with_metadata((field.metadata or {}) | as_metadata(dict.fromkeys(pairs))) if pairs else field


def as_written(array: Any, field: Any) -> Any:
    """The column as its text, if the field's record has exactly one text for each value. Otherwise as it is."""
    if not (pairs := _pairs(field)) or kind_of(array.type) not in ("number", "null"):
        return array
    texts: dict[Any, set[str | None]] = {}
    for value, text in pairs:
        texts.setdefault(value, set()).add(text)
    certain = {value: own.pop() for value, own in texts.items() if len(own) == 1}
    codes, values = distinct(array)
    if not all(value in certain for value in values):
        return array
    return pa.array([*map(certain.get, values), certain.get(None)], pa.string()).take(codes % (len(values) + 1))


def _pairs(field: Any) -> Pairs:
    """A damaged record counts as none."""
    if record := (field.metadata or {}).get(WRITTEN):
        with suppress(ValueError, TypeError):
            pairs = [(value, text) for value, text in json.loads(record)]
            if all(isinstance(value, int | float | None) and isinstance(text, str | None) for value, text in pairs):
                return pairs
    return []
