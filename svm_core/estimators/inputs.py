"""Arrays from the user, checked."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import check_array

from svm_core.stored.matrices import Array, Matrix, is_sparse, to_dense, to_sparse


def canonical(X: Matrix) -> Matrix:
    """Sparse rows with checked, sorted, unique indices, leaving the caller's matrix as it is."""
    if not is_sparse(X):
        return X
    X = to_sparse(X)
    X.check_format(full_check=True)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def row_weights(given: Any, rows: int) -> Array | None:
    """As in LIBSVM, a row of negative weight is dropped."""
    if given is None:
        return None
    given = np.full(rows, given) if np.isscalar(given) else given
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, and there are {rows} rows")
    if negative := np.count_nonzero(weights < 0):
        warnings.warn(f"{negative} row(s) have a negative sample_weight, and are left out", stacklevel=2)
    return np.asarray(np.maximum(weights, 0))


def kernel_values(given: Any, shape: tuple[int, int], source: str) -> Array:
    """`source` says where they come from."""
    values = check_array(to_dense(given.tocsr()) if hasattr(given, "tocsr") else given, input_name="kernel")
    if values.shape != shape:
        raise ValueError(
            f"{source} has the shape {values.shape}, and must have {shape}: "
            "one row for each row of X, and one column for each training row"
        )
    return np.asarray(values, np.float64)


def require_symmetric(values: Array, source: str) -> None:
    limit = 1e-5 * max(values.max(), -values.min())
    for top in range(0, len(values), 256):
        if np.abs(values[top : top + 256, top:] - values[top:, top : top + 256].T).max() > limit:
            raise ValueError(f"{source} is not symmetric, so it is no kernel of the training rows with themselves")
