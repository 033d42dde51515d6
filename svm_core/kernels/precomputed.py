"""Kernel values that the user has computed."""

import numpy as np

from svm_core.jit import compiled, read_only
from svm_core.kernels.gram import Gram
from svm_core.stored.matrices import Array


class MatrixGram(Gram):
    """`matrix` is symmetric, so a column is read as a row."""

    def __init__(self, matrix: Array) -> None:
        super().__init__(np.float64)
        self.matrix = read_only(matrix, np.float64)

    def distinct_product(self, rows: Array, columns: Array, weights: Array) -> Array:
        out = np.zeros(len(rows))
        add_columns(self.matrix, rows, columns, weights, out)
        return out

    def fill(self, rows: Array, columns: Array, out: Array) -> None:
        gather(self.matrix, rows, columns, out)


@compiled
def add_columns(matrix: Array, rows: Array, columns: Array, weights: Array, out: Array) -> None:
    for j in range(len(columns)):
        line, weight = matrix[columns[j]], weights[j]
        for i in range(len(rows)):
            out[i] += weight * line[np.uint64(rows[i])]


@compiled
def gather(matrix: Array, rows: Array, columns: Array, out: Array) -> None:
    for j in range(len(columns)):
        line = matrix[columns[j]]
        for i in range(len(rows)):
            out[j, i] = line[np.uint64(rows[i])]
        for i in range(len(rows), out.shape[1]):
            out[j, i] = 0.0
