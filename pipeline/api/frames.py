"""Any table that a caller gives to a loaded model, as a pandas frame."""

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from svm_core.stored.columns import places_of


def as_pandas(X: Any, wanted: Sequence[str]) -> Any:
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
    table = table.select(places_of(wanted, table.column_names))
    # Without `integer_object_nulls`, one null would round a whole column of long codes to floats.
    return table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
