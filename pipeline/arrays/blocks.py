"""Dask arrays as the rows of partitions."""

import math
from collections.abc import Iterator
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from distributed import Future
from sklearn.utils import check_array

from pipeline.cluster.partitioning import Block
from svm_core.estimators.base import checked_target
from svm_core.estimators.inputs import canonical, row_weights
from svm_core.stored.matrices import Array, Matrix, is_sparse, size_in_bytes, to_sparse
from svm_core.weights import MOST_CLASSES


def as_dask(values: Any) -> Any:
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    if not isinstance(values, da.Array):
        if hasattr(values, "tocsr"):
            return da.from_array(to_sparse(values), (1 << 16, -1), asarray=False)
        values = np.asarray(values)
        return da.from_array(values, {0: 1 << 16} | dict.fromkeys(range(1, values.ndim), -1), name=False)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values


def column_names(X: Any) -> list[Any]:
    """Those of a frame or an Arrow table; none for an array."""
    return list(X.column_names if hasattr(X, "column_names") else getattr(X, "columns", ()))


def row_blocks(X: Any) -> Any:
    """A 2-D Dask array whose chunks are whole rows."""
    if (X := as_dask(X)).ndim != 2:
        raise ValueError(f"expected a 2-D array of rows, and got {X.ndim} dimension(s)")
    return X.rechunk({1: -1})


def lies_in_driver(X: Any, sources: list[Any]) -> bool:
    """Whether its graph holds its rows, as after `from_array`. Dask would send those through the scheduler."""
    held = [getattr(task, "value", task) for task in HighLevelGraph.merge(*(each.dask for each in sources)).values()]
    cells = sum(math.prod(each.shape) for each in held if isinstance(each, np.ndarray) or is_sparse(each))
    return bool(2 * cells >= X.size) and not any(isinstance(each, Future) for each in held)


def aligned_sources(X: Any, y: Any, weights: Any) -> tuple[list[Any], list[Any], list[int]]:
    """For each chunk that has rows: a delayed (first row, X, y, weights), its delayed labels, and its size."""
    columns = []
    for name, values in (("y", y), ("sample_weight", weights)):
        if values is not None and (values := as_dask(values)).shape != X.shape[:1]:
            raise ValueError(f"X has {X.shape[0]} rows, and {name} has the shape {values.shape}")
        columns.append([None] * X.numblocks[0] if values is None else values.rechunk(X.chunks[:1]).to_delayed(False))
    heights, starts = X.chunks[0], np.cumsum([0, *X.chunks[0]]).tolist()
    parts = list(zip(starts, X.to_delayed(False).ravel(), *columns, strict=False))
    kept = [at for at, rows in enumerate(heights) if rows]
    if not kept:
        raise ValueError("X has no rows")
    sources = [dask.delayed(tuple)(list(parts[at])) for at in kept]
    return sources, [columns[0][at] for at in kept], [heights[at] for at in kept]


def distinct_labels(y: Array) -> Array:
    return np.unique(checked_target(y, "classes"))[: MOST_CLASSES + 1]


def bytes_per_row(source: tuple[int, Matrix, Array, Array | None]) -> float:
    X = canonical(source[1])
    return size_in_bytes(X) / X.shape[0] if is_sparse(X) else 8.0 * X.shape[1]


def is_sparse_source(source: tuple[int, Matrix, Array, Array | None]) -> bool:
    return is_sparse(source[1])


def checked_rows(X: Matrix) -> Matrix:
    return canonical(check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_min_samples=0))


def read_source(classes: Array | None, source: tuple[int, Matrix, Array | None, Array | None]) -> Iterator[Block]:
    """Without `classes`, a y is a regression's."""
    first, X, y, weights = source
    rows = X.shape[0]
    block = {"X": checked_rows(X), "codes": np.zeros(rows, np.int16), "row_ids": first + np.arange(rows)}
    if y is not None and classes is not None:
        block["codes"] = np.searchsorted(classes, y).astype(np.int16)
    elif y is not None:
        block["targets"] = checked_target(y, "values")
    yield block if weights is None else block | {"weights": row_weights(weights, rows)}
