"""A pandas frame as the columns that the preprocessor takes. Columns are matched by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .matrices import Array, Matrix, is_sparse, stack
from .preprocessor import Categories, Column, ColumnError, Input, fit_width, sparse_vectors


def columns_of(frame: Any, inputs: Sequence[Input]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for spec in inputs:
        if spec.name not in frame.columns:
            raise ColumnError(spec.name, "is missing")
        series = frame[spec.name]
        if series.ndim > 1:
            raise ColumnError(spec.name, "appears more than once")
        read = {"number": _numbers, "category": _categories, "vector": _vectors}[spec.kind]
        try:
            columns[spec.name] = read(spec, series)
        except ColumnError:
            raise
        except (TypeError, ValueError, KeyError, OverflowError) as error:
            raise ColumnError(spec.name, f"must hold a {spec.kind} in each row ({error})") from None
    return columns


def _numbers(spec: Input, series: Any) -> Array:
    if series.dtype.kind in "mMc":
        raise TypeError(f"it holds {series.dtype}")
    if isinstance(series.dtype, pd.PeriodDtype):  # as Parquet stores it
        series = series.astype("int64").where(series.notna())
    if series.dtype.kind not in "biuf":
        series = series.astype(object).where(series.notna(), np.nan)
    return np.asarray(series.to_numpy(np.float64, na_value=np.nan)).reshape(len(series), 1)


def _categories(spec: Input, series: Any) -> Categories:
    codes, values = pd.factorize(series)
    return Categories(codes, list(map(spec.spelling, values)))


def _vectors(spec: Input, series: Any) -> Matrix:
    rows = [fit_width(spec, _vector(spec, value)) for value in series]
    return stack(rows) if rows else np.zeros((0, spec.size))


def _vector(spec: Input, value: Any) -> Matrix:
    """A list, a SciPy row, or Spark's {type, size, indices, values}."""
    if is_sparse(value):
        value = {"size": value.shape[-1], "indices": (row := value.tocsr()).indices, "values": row.data}
    if isinstance(value, dict):
        values = np.asarray(value["values"], np.float64)
        if value.get("type") == 1 or value.get("indices") is None:
            return values.reshape(1, len(values))
        indices = np.asarray(value["indices"])
        if indices.shape != values.shape or values.ndim != 1 or (indices % 1).any():
            raise ValueError("a sparse vector needs one whole index for each value")
        size = int(value.get("size") or spec.size)
        return sparse_vectors(spec.name, values, indices.astype(np.int64), np.array([0, len(values)]), size)
    if np.ndim(value) == 0 and pd.isna(value):
        return np.full((1, spec.size), np.nan)
    if np.ndim(value) != 1 or not len(value):
        raise ValueError("expected a list of numbers")
    return np.asarray(value, np.float64)[None, :]
