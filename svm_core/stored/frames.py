"""A pandas frame, or lists of plain values, as the columns that the preprocessor takes. Columns are matched by name.

A training frame goes through `name_of`, `index_levels` and `dtypes.py` too, so a model reads it as its job did.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from .columns import Column, ColumnError, places_of
from .inputs import Category, Input, Number

FEW_ROWS = 32  # up to here, making a series of a column costs more than reading its cells one by one
_UNREADABLE = (TypeError, ValueError, KeyError, OverflowError)
# Of a category. Floats are not among them, since they are matched by the precision of their dtype.
_PLAIN_CELLS: tuple[set[type], ...] = ({str}, {int}, {bool}, set())


def name_of(label: Any) -> str:
    """A column's label as text, as pandas writes it to Parquet."""
    if isinstance(label, tuple):
        return str(tuple(map(name_of, label)))
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def index_levels(frame: Any, names: Sequence[str]) -> dict[str, Any]:
    """The named levels of the index, which count as columns unless one of the columns' `names` is theirs."""
    index = frame.index
    named = {name_of(label): label for label in index.names if label is not None and index.names.count(label) == 1}
    return {name: index.get_level_values(label) for name, label in named.items() if name not in names}


def columns_of(frame: Any, inputs: Sequence[Input]) -> dict[str, Column]:
    names = [label if type(label) is str else name_of(label) for label in frame.columns.tolist()]
    levels = index_levels(frame, names)
    places = places_of([spec.name for spec in inputs], [*names, *levels])
    columns = _from_cells(frame, inputs, places) if 0 < len(frame) <= FEW_ROWS and len(inputs) > 2 else {}
    for spec, at in zip(inputs, places, strict=True):
        if spec.name not in columns:
            series = frame.iloc[:, at] if at < len(names) else list(levels.values())[at - len(names)].to_series()
            columns[spec.name] = _read(spec, partial(_read_series, spec), series)
    return {spec.name: columns[spec.name] for spec in inputs}


def _read_series(spec: Input, series: Any) -> Column:
    if hasattr(series.dtype, "pyarrow_dtype"):  # pandas has fewer methods for these than for NumPy's dtypes
        series = series.array.__arrow_array__().to_pandas(integer_object_nulls=True)
    return spec.read(spec.converted(series))


def columns_of_lists(lists: Sequence[Sequence[Any]], inputs: Sequence[Input]) -> dict[str, Column]:
    """From one list for each input, all of one length. None and NaN are null."""
    numbers = {spec.name: values for spec, values in zip(inputs, lists, strict=True) if isinstance(spec, Number)}
    columns: dict[str, Column] = {}
    with suppress(*_UNREADABLE):  # then they are read one by one, which names the column at fault
        if (block := np.array(list(numbers.values()), np.float64)).ndim == 2:
            columns = dict(zip(numbers, block[:, :, None], strict=True))
    for spec, values in zip(inputs, lists, strict=True):
        if spec.name not in columns:
            columns[spec.name] = _read(spec, spec.read_list, values)
    return columns


def _from_cells(frame: Any, inputs: Sequence[Input], places: list[int]) -> dict[str, Column]:
    """The numbers and categories at once; or nothing, where some cell needs its column's dtype or is at fault."""
    import pandas as pd

    width = frame.shape[1]
    specs = {
        at: spec for spec, at in zip(inputs, places, strict=True) if isinstance(spec, Number | Category) and at < width
    }
    try:
        cells = frame.to_numpy(object)[:, list(specs)]
        lists = np.where(pd.isna(cells), np.array(None), cells).T.tolist()
        plain = [
            (spec, values)
            for spec, values in zip(specs.values(), lists, strict=True)
            if isinstance(spec, Number) or {type(value) for value in values if value is not None} in _PLAIN_CELLS
        ]
        return columns_of_lists([values for _, values in plain], [spec for spec, _ in plain])
    except (*_UNREADABLE, NotImplementedError):
        return {}


def _read(spec: Input, read: Callable[[Any], Column], values: Any) -> Column:
    try:
        return read(values)
    except ColumnError:
        raise
    except _UNREADABLE as error:
        raise ColumnError(spec.name, f"must hold a {spec.noun} in each row ({error})") from None
