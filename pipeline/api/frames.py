"""Any table that a caller gives to a model, as a pandas frame or as the model's columns."""

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse

from pipeline.data.types import SPARK_VECTOR
from svm_core.estimators.inputs import canonical
from svm_core.stored.columns import Column, places_of
from svm_core.stored.frames import columns_of
from svm_core.stored.inputs import Input, Vector
from svm_core.stored.matrices import Matrix


def columns_and_index(X: Any, inputs: Sequence[Input]) -> tuple[dict[str, Column], Any]:
    """Reads a table. A model of one vector column also takes that column as a sparse matrix."""
    if issparse(X) and len(inputs) == 1 and isinstance(vector := inputs[0], Vector):
        return {vector.name: vector.resized(canonical(X.tocsr().astype(np.float64)))}, pd.RangeIndex(X.shape[0])
    frame = as_pandas(X, [spec.name for spec in inputs])
    return columns_of(frame, inputs), frame.index


def has_columns(X: Any) -> bool:
    """Tells a table with named columns from an array."""
    return hasattr(type(X), "columns") or hasattr(X, "__arrow_c_stream__")


def sparse_column(X: Matrix) -> Any:
    """Returns the rows of a CSR matrix as a pandas column of sparse vectors."""
    rows, starts = X.shape[0], X.indptr.astype(np.int32)
    lists = (pa.ListArray.from_arrays(starts, each) for each in (X.indices.astype(np.int32), X.data.astype(np.float64)))
    parts = [np.zeros(rows, np.int8), np.full(rows, X.shape[1], np.int32), *lists]
    return pd.arrays.ArrowExtensionArray(pa.StructArray.from_arrays(parts, fields=list(SPARK_VECTOR)))


def as_pandas(X: Any, wanted: Sequence[str] = ()) -> Any:
    """Returns a frame with X's own column names. Only if X has none are its columns taken to be `wanted`, in order."""
    if dask.is_dask_collection(X):
        X = X.compute()
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series):
        raise ValueError("a model takes a frame, not a series: for one row, use frame.iloc[[0]]")
    if hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__"):
        return _from_arrow(X, wanted)
    if hasattr(type(X), "collect"):
        raise ValueError(f"this {type(X).__name__} is lazy: collect it into a pandas, polars or Arrow table first")
    if hasattr(X, "columns"):
        return pd.DataFrame(np.asarray(X), columns=list(X.columns))
    frame = pd.DataFrame(X)
    return frame.set_axis(wanted, axis=1) if isinstance(frame.columns, pd.RangeIndex) else frame


def _from_arrow(X: Any, wanted: Sequence[str]) -> Any:
    try:
        table = pa.table(X)
    except (pa.ArrowException, TypeError) as error:
        raise ValueError(f"a model takes a table of named columns, not this {type(X).__name__} ({error})") from None
    table = table.select(places_of(wanted, table.column_names)) if wanted else table
    # Without `integer_object_nulls`, one null would round a whole column of long codes to floats.
    return table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
