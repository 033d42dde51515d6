"""Rows times a constant matrix, which stays sparse where zeros would fill the file."""

import numpy as np

from pipeline.export.onnx.graph import Graph, Value
from svm_core.stored.matrices import Matrix, is_sparse, to_dense

SMALL_VALUES = 1 << 20
DENSE_SHARE = 0.03  # of entries that are not zero, above which MatMul is worth its zeros
MOST_DENSE_VALUES = 32 << 20


def packed(matrix: Matrix) -> Matrix:
    """The matrix in the form that the graph will hold."""
    values = matrix.shape[0] * matrix.shape[1]
    if not is_sparse(matrix):
        return to_dense(matrix)
    worth_its_zeros = values <= max(SMALL_VALUES, matrix.nnz / DENSE_SHARE)
    return to_dense(matrix) if worth_its_zeros and values <= MOST_DENSE_VALUES else matrix


def values_per_row(matrix: Matrix) -> int:
    """The size of the largest intermediate value of `product`."""
    return int(max(matrix.shape[0], matrix.nnz if is_sparse(matrix) else 0))


def product(g: Graph, X: Value, matrix: Matrix) -> Value:
    """X @ matrix.T"""
    if not is_sparse(matrix):
        return g("MatMul", X, matrix.T)
    return sums_by_row(g, g("Mul", at_entries(g, X, matrix), matrix.data), matrix)


def at_entries(g: Graph, X: Value, matrix: Matrix) -> Value:
    """(rows, entries): X in the column of each entry of a sparse matrix."""
    return g("Gather", X, matrix.indices, axis=1)


def sums_by_row(g: Graph, terms: Value, matrix: Matrix) -> Value:
    """Terms (rows, entries), added up for each row of a sparse matrix."""
    owners = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
    places = g("Expand", owners, g("Shape", terms))
    return g("ScatterElements", g.zeros(terms, matrix.shape[0]), places, terms, axis=1, reduction="add")
