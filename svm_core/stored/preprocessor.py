"""From named columns to the model's features. Training, batch scoring and serving all come through here."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from .matrices import Array, Matrix, is_sparse, to_dense, to_sparse
from .scaling import Scaling

Kind = Literal["number", "category", "vector"]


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


@dataclass(frozen=True)
class Input:
    """One column of the user's table.

    A category has an indicator for each of `categories`, then one for all other values if `other`, then one
    for null if `null`. A value with no indicator is all zeros.
    """

    name: str
    kind: Kind
    size: int = 1  # of a vector
    categories: tuple[str, ...] = ()
    other: bool = False
    null: bool = False
    growable: bool = False  # a sparse vector, whose positions past `size` are features that training never saw

    @property
    def width(self) -> int:
        return len(self.categories) + self.other + self.null if self.kind == "category" else self.size

    def spelling(self, value: Any) -> str:
        """Readers of text turn the category "01" into 1, and "True" into a boolean: find it again."""
        name = category_name(value)
        matches = [] if isinstance(value, str | bytes) else self._as_parsed.get(name, [])
        if not matches or name in matches:
            return name
        if len(matches) > 1:
            raise ColumnError(self.name, f"has the value {name}, which could be any of {matches}: give it as a string")
        return matches[0]

    @cached_property
    def _as_parsed(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for known in self.categories:
            name = known.lower()
            with suppress(ValueError):
                name = category_name(int(known) if known.lstrip("+-").isdigit() else float(known))
            found.setdefault(name, []).append(known)
        return found

    def indicators(self, column: Categories) -> Array:
        """Each row's indicator, or -1."""
        known = {name: at for at, name in enumerate(self.categories)}
        unknown = len(known) if self.other else -1
        table = [*(known.get(name, unknown) for name in column.names), self.width - 1 if self.null else -1]
        return np.asarray(np.array(table)[column.codes])


@dataclass(frozen=True)
class Preprocessor:
    inputs: tuple[Input, ...]
    fill: Array | None  # for each feature, what stands in for a null; None refuses nulls
    scaling: Scaling | None
    sparse: bool

    @property
    def width(self) -> int:
        return sum(each.width for each in self.inputs)

    def transform(self, columns: Mapping[str, Column]) -> Matrix:
        X = self.encode(columns)
        return self.scaling.apply(X) if self.scaling else X

    def encode(self, columns: Mapping[str, Column]) -> Matrix:
        """Unscaled features: float32 where that holds every value exactly, else float64."""
        blocks, start = [], 0
        for each in self.inputs:
            blocks.append(self._block(each, columns[each.name], start))
            start += each.width
        if self.sparse:
            from scipy.sparse import hstack

            return hstack([to_sparse(block) for block in blocks], format="csr", dtype=np.float64)
        out = np.empty((blocks[0].shape[0], start), np.result_type(*{block.dtype for block in blocks}))
        for top in range(0, len(out), height := max(256, (1 << 16) // start)):  # transposing in cache-sized pieces
            np.concatenate(
                [to_dense(block[top : top + height]) for block in blocks], axis=1, out=out[top : top + height]
            )
        return out

    def _block(self, spec: Input, column: Column, start: int) -> Matrix:
        if spec.kind == "category":
            if self.fill is None and (column.codes < 0).any():
                raise ColumnError(spec.name, "has a missing value, and preprocess.missing is 'error'")
            return (spec.indicators(column)[:, None] == np.arange(spec.width)).astype(np.float32)
        column = fit_width(spec, column)
        values = column.data if is_sparse(column) else column
        if np.isfinite(values).all():
            return column
        if np.isinf(values).any():
            raise ColumnError(spec.name, "has an infinite value")
        if self.fill is None:
            raise ColumnError(spec.name, "has a missing value, and preprocess.missing is 'error'")
        fill = self.fill[start : start + spec.width]
        if not is_sparse(column):
            return np.where(np.isnan(values), fill, values)
        values = np.where(np.isnan(values), fill[column.indices], values)
        return to_sparse((values, column.indices, column.indptr), column.shape)


def fit_width(spec: Input, column: Matrix) -> Matrix:
    """The column at the model's width, or an error."""
    rows, width = column.shape
    if width == spec.size:
        return column
    if width == 0 and not is_sparse(column):  # every row is null, so no row told the width
        return np.full((rows, spec.size), np.nan)
    if not (spec.growable and is_sparse(column)):
        raise ColumnError(spec.name, f"has {width} values in a row, where {spec.size} are expected")
    column = column.copy()
    column.resize((rows, spec.size))
    return column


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
