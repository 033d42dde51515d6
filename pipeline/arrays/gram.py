"""The Gram matrix as a lazy Dask array."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.utils import parse_bytes

from pipeline.arrays.blocks import column_names, row_blocks
from svm_core import rules
from svm_core.estimators.inputs import canonical
from svm_core.kernels.sources import kernel_matrix
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import Array, Matrix, is_sparse


def gram(
    X: Any,
    Y: Any = None,
    *,
    kernel: str = "rbf",
    gamma: float | None = None,
    sigma: float | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    chunk_bytes: int | str = "32MiB",
) -> Any:
    """K(X, Y), or K(X, X), in float64 chunks of at most `chunk_bytes`. Nothing is computed until it is asked for.

    ``gamma`` defaults to 1 / features; ``sigma`` sets it to 1 / sigma**2.
    """
    whole = int(degree) if isinstance(degree, float) and degree % 1 == 0 else degree
    given = {"kernel": kernel, "sigma": sigma, "degree": whole, "coef0": coef0}
    if gamma is not None:
        given["gamma"] = gamma
    rules.check(given, "gram", rules.RULES | {"gamma": rules.POSITIVE})
    if column_names(X) and column_names(Y) and column_names(X) != column_names(Y):
        raise ValueError("X and Y must have the same columns, in the same order")
    side = max(1, math.isqrt(parse_bytes(chunk_bytes) // 8))
    X = _cut(row_blocks(X), side)
    Y = X if Y is None else _cut(row_blocks(Y), side)
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, and Y has {Y.shape[1]}")
    formula = Kernel(kernel, sigma**-2 if sigma else gamma or 1 / X.shape[1], int(degree), coef0)
    return da.blockwise(partial(_tile, formula), "ij", X, "ik", Y, "jk", concatenate=True, meta=np.zeros((0, 0)))


def _cut(X: Any, side: int) -> Any:
    """Split tall chunks evenly, without joining any: a task then needs one block of each input."""
    counts = [max(1, -(-rows // side)) for rows in X.chunks[0]]
    heights = [
        (rows + piece) // count for rows, count in zip(X.chunks[0], counts, strict=True) for piece in range(count)
    ]
    return X.rechunk({0: tuple(heights)})


def _tile(kernel: Kernel, X: Matrix, Y: Matrix) -> Array:
    X, Y = canonical(X), canonical(Y)
    if not all(np.isfinite(each.data if is_sparse(each) else each).all() for each in (X, Y)):
        raise ValueError("the rows have a NaN or an infinite value")
    return kernel_matrix(kernel, X, Y)
