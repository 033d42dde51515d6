"""Test rows in groups, by the values of the columns in `evaluate.by`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pyarrow import types

from pipeline.data.columns import distinct
from pipeline.data.dataset import Dataset
from pipeline.errors import DataError
from pipeline.results import SliceEntry
from svm_core.stored.categories import unpadded
from svm_core.stored.columns import category_name, factorized
from svm_core.stored.matrices import Array

MOST_VALUES = 200  # of one column
Slice = tuple[str, Any]  # a column, and a value that JSON can hold


def slice_columns(dataset: Dataset, names: Sequence[str]) -> Any:
    """Their schema."""
    schema = dataset.schema([dataset.column(dataset.find(name), "evaluate.by").name for name in names])
    for field in schema:
        if types.is_nested(field.type):
            raise DataError(f"{dataset.location}: column {field.name!r} is {field.type}, which evaluate.by cannot take")
    return schema


def slices_of(table: Any, names: Sequence[str], rows: Array) -> Iterator[tuple[Slice, Array]]:
    """Each slice, and which of `rows` are in it. Nulls are a slice too, and padding makes no new slice."""
    for name in names:
        codes, values = distinct(table[name].take(rows))
        places, values = factorized([_plain(value) for value in values])
        codes = np.append(places, -1)[codes]
        require_few((name, value) for value in values[: MOST_VALUES + 1])
        for code in np.unique(codes):
            yield (name, None if code < 0 else values[code]), np.flatnonzero(codes == code)


def _plain(value: Any) -> int | float | str:
    return value if isinstance(value, int | float) else unpadded(category_name(value))


def require_few(slices: Iterable[Slice]) -> None:
    for name, count in Counter(name for name, value in slices if value is not None).items():
        if count > MOST_VALUES:
            raise DataError(f"column {name!r} has more than the {MOST_VALUES} values that evaluate.by can take")


def listed(metrics: Mapping[Slice, dict[str, float]]) -> list[SliceEntry]:
    columns = list(dict.fromkeys(name for name, _ in metrics))
    order = sorted(metrics, key=lambda each: (columns.index(each[0]), each[1] is None, each[1]))
    return [{"column": name, "value": value, "metrics": metrics[name, value]} for name, value in order]
