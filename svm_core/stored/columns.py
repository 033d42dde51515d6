"""A column of the user's table as the encoders take it, whether it came from pandas or from Arrow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .matrices import Array, Matrix, to_sparse


class ColumnError(ValueError):
    def __init__(self, column: str, problem: str) -> None:
        super().__init__(column, problem)

    def __str__(self) -> str:
        return f"column {self.args[0]!r} {self.args[1]}"


class Categories(NamedTuple):
    codes: Array  # into `names`; -1 is null
    names: Sequence[str]


# A column is Categories, or a Matrix (rows, width) of floats in which NaN is null.
Column = Any


def category_name(value: Any) -> str:
    """One spelling for a value, whichever type it arrives in: 3, 3.0 and "3" are the same category."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)


def sparse_vectors(name: str, values: Array, indices: Array, starts: Array, size: int) -> Matrix:
    """A checked CSR matrix. Compiled code trusts its indices."""
    if len(indices) and not 0 <= indices.min() <= indices.max() < size:
        raise ColumnError(name, f"has a sparse index outside its vector's size of {size}")
    matrix = to_sparse((values, indices, starts), (len(starts) - 1, size))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
        if matrix.nnz != len(values):
            raise ColumnError(name, "has a sparse vector that repeats an index")
    return matrix
