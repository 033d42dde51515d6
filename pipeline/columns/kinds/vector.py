"""A column with a list of numbers in each row, dense or sparse. Its drift is that of the vectors' lengths."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.columns.kinds.base import ColumnKind, Encoding
from pipeline.config.schema import Preprocess
from pipeline.data.chunks import WINDOW, Batch, Chunk, Span
from pipeline.data.columns import vectors
from pipeline.data.dataset import ColumnInfo, Dataset
from pipeline.data.types import kind_of
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Input, Vector
from svm_core.stored.matrices import Array, is_sparse, size_in_bytes


class VectorKind(ColumnKind):
    input = Vector
    is_wide = True
    near_duplicates = "jitter"
    export_formats = ("onnx", "libsvm")

    def propose(self, column: ColumnInfo, settings: Preprocess) -> Input:
        size = max(column.growable_size, column.least_size())
        return Vector(column.name, size or 1, growable=bool(size))

    def inspect(self, spec: Vector, dataset: Dataset, field: Any, training: bool) -> tuple[Input, float, bool]:
        size, row_bytes, sparse = _peek(dataset, field, spec.growable, 0 if training else spec.size)
        return replace(spec, size=max(size, 1)) if training and not spec.growable else spec, row_bytes, sparse

    def read(self, array: Any, spec: Vector) -> Column:
        return spec.resized(vectors(array, spec.name, spec.growable, spec.size))

    def factor_beside_text(self, encoding: Encoding, summary: Any, longest_text: int, clips: bool) -> Array:
        return np.asarray(encoding.factor * encoding.spec.width**-0.5)

    def duplicates_agree(self, column: Column, settings: Preprocess) -> bool:
        return True

    def sort_keys(self, spec: Input, column: Column) -> None:
        return None

    def libraries(self, spec: Vector) -> list[str]:
        return ["scipy"]

    def values_per_null(self, spec: Vector) -> int:
        return spec.size

    def breaking_change(self, old: Input, new: Vector, was_sparse: bool) -> str | None:
        """A growable vector takes sparse rows of any size, which are what the callers of a sparse model send."""
        if not isinstance(old, Vector):
            return super().breaking_change(old, new, was_sparse)
        same_size = new.size == old.size
        fits = (was_sparse or same_size) if new.growable else (same_size and not old.growable)
        return None if fits else f"had {_size(old)} and now has {_size(new)}"


def _size(spec: Vector) -> str:
    return f"{spec.size} values or more" if spec.growable else f"{spec.size} values"


def _peek(dataset: Dataset, field: Any, growable: bool, size: int) -> tuple[int, float, bool]:
    """A vector column's size, its bytes for each row and whether it is sparse, from its first rows that have any."""

    def look(batch: Batch) -> tuple[int, float, bool]:
        X = vectors(batch.table[field.name], field.name, growable, size)
        return X.shape[1], 2 * size_in_bytes(X) / len(batch) if is_sparse(X) else 8.0 * X.shape[1], is_sparse(X)

    for file in dataset.files if kind_of(field.type) == "vector" else ():
        for batch in Chunk((Span(file, 0, file.rows),), WINDOW).batches(pa.schema([field])):
            if (found := batch.apply(look))[0]:
                return found
    return 0, 0.0, False
