"""The few operations in which dense and sparse rows differ. SciPy is imported only for sparse ones."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray
Matrix: TypeAlias = Any  # a 2-D array, or a scipy.sparse CSR matrix


def is_sparse(X: Matrix) -> bool:
    return hasattr(X, "indptr")


def to_dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if is_sparse(X) else X)


def to_sparse(X: Any, shape: tuple[int, int] | None = None) -> Matrix:
    """A CSR matrix from a matrix, or from (values, indices, row starts)."""
    from scipy.sparse import csr_array

    return csr_array(X, shape=shape)


def stack(blocks: Sequence[Matrix]) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if not any(map(is_sparse, blocks)):
        return np.concatenate(blocks)
    from scipy.sparse import vstack

    return vstack([to_sparse(block) for block in blocks], format="csr")


def squared_norms(X: Matrix) -> Array:
    if is_sparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.asarray(np.einsum("ij,ij->i", X, X))


def size_in_bytes(X: Matrix) -> int:
    return int(X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if is_sparse(X) else X.nbytes)
