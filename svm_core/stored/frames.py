"""A pandas frame, or lists of plain values, as the columns that the preprocessor takes. Columns are matched by name."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .columns import Column, ColumnError, places_of
from .inputs import Category, Input, Number

FEW_ROWS = 32  # up to here, making a series of a column costs more than reading its cells one by one
_UNREADABLE = (TypeError, ValueError, KeyError, OverflowError)


def columns_of(frame: Any, inputs: Sequence[Input]) -> dict[str, Column]:
    places = places_of([spec.name for spec in inputs], frame.columns.tolist())
    columns = _from_cells(frame, inputs, places) if 0 < len(frame) <= FEW_ROWS and len(inputs) > 2 else {}
    for spec, at in zip(inputs, places, strict=True):
        if spec.name not in columns:
            columns[spec.name] = _read(spec, spec.read, frame.iloc[:, at])
    return {spec.name: columns[spec.name] for spec in inputs}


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

    plain = {at: spec for spec, at in zip(inputs, places, strict=True) if isinstance(spec, Number | Category)}
    cells = frame.to_numpy(object)[:, list(plain)]
    try:
        return columns_of_lists(np.where(pd.isna(cells), np.array(None), cells).T.tolist(), list(plain.values()))
    except ColumnError:
        return {}


def _read(spec: Input, read: Callable[[Any], Column], values: Any) -> Column:
    try:
        return read(values)
    except ColumnError:
        raise
    except _UNREADABLE as error:
        raise ColumnError(spec.name, f"must hold a {spec.noun} in each row ({error})") from None
