"""A pandas frame as the columns that the preprocessor takes. Columns are matched by name."""

from collections.abc import Sequence
from typing import Any

from .columns import Column, ColumnError
from .inputs import Input


def columns_of(frame: Any, inputs: Sequence[Input]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for spec in inputs:
        if spec.name not in frame.columns:
            raise ColumnError(spec.name, "is missing")
        series = frame[spec.name]
        if series.ndim > 1:
            raise ColumnError(spec.name, "appears more than once")
        try:
            columns[spec.name] = spec.read(series)
        except ColumnError:
            raise
        except (TypeError, ValueError, KeyError, OverflowError) as error:
            raise ColumnError(spec.name, f"must hold a {spec.noun} in each row ({error})") from None
    return columns
