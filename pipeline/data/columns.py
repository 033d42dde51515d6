"""Arrow columns as NumPy and SciPy arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from pipeline.data.types import cast, is_spark_vector
from svm_core.stored.columns import ColumnError, sparse_vectors
from svm_core.stored.matrices import Array, Matrix, stack, to_sparse


def numbers(column: Any) -> Array:
    """Floats, with NaN for null: float32 if the type always fits in it."""
    if types.is_decimal(column.type) or types.is_null(column.type):
        column = cast(_whole(column), pa.float64())
    target = pa.float32() if column.type.bit_width <= 16 or types.is_float32(column.type) else pa.float64()
    return np.asarray(column.cast(target, safe=False).to_numpy(zero_copy_only=False))


def distinct(column: Any) -> tuple[Array, list[Any]]:
    """Each row's position among the distinct values, or -1 for null and NaN; and those values."""
    column = _whole(column)
    if types.is_null(column.type):
        return np.full(len(column), -1), []
    if types.is_floating(column.type) or types.is_decimal(column.type):
        column = pa.array(numbers(column) + 0.0, from_pandas=True)  # adding zero makes -0.0 the same as 0.0
    encoded = pc.dictionary_encode(column)
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()


def vectors(array: Any, name: str, growable: bool = False, usual_size: int = 0) -> Matrix:
    """A null row is NaN if the others are dense, and has no entries if they are sparse.

    A sparse vector without a size has `usual_size`, or if `growable` whatever its indices need.
    """
    array = _whole(array)
    if not is_spark_vector(array.type):
        return _dense(array, name)
    kind, size, indices, values = (pc.struct_field(array, field) for field in ("type", "size", "indices", "values"))
    sparse = pc.equal(kind, 0).fill_null(False).to_numpy(zero_copy_only=False)
    if not sparse.any():
        return _dense(values, name)
    if growable and size.null_count:
        usual_size = max(usual_size, (pc.max(indices.flatten()).as_py() or 0) + 1)
    sizes, lengths = size.fill_null(usual_size).to_numpy()[sparse], _lengths(values.filter(sparse))
    if sizes.min() != sizes.max() and not growable:
        raise ColumnError(name, f"has vectors of different sizes, {sizes.min()} and {sizes.max()}")
    if (lengths != _lengths(indices.filter(sparse))).any() or sizes.min() < 1:
        raise ColumnError(name, "has a sparse vector without a size, or without one index for each value")
    entries = numbers(values.filter(sparse).flatten()), indices.filter(sparse).flatten().fill_null(-1).to_numpy()
    matrix = sparse_vectors(name, *entries, np.append(0, np.cumsum(lengths)), int(sizes.max()))
    if sparse.all():
        return matrix
    rest = _dense(values.filter(~sparse), name)
    if rest.shape[1] not in (0, matrix.shape[1]):
        raise ColumnError(name, f"has vectors of different sizes, {rest.shape[1]} and {matrix.shape[1]}")
    if not rest.shape[1]:
        rest = to_sparse(((), (), np.zeros(len(rest) + 1, int)), (len(rest), matrix.shape[1]))
    return stack([matrix, rest])[np.argsort(np.argsort(~sparse, kind="stable"))]


def _dense(lists: Any, name: str) -> Array:
    present = lists.is_valid().to_numpy(zero_copy_only=False)
    lengths = _lengths(lists)[present]
    if len(lengths) and not 0 < lengths.min() == lengths.max():
        raise ColumnError(
            name, f"has lists of different lengths, or empty ones: from {lengths.min()} to {lengths.max()}"
        )
    values = numbers(lists.flatten()).reshape(len(lengths), lengths.max(initial=0))
    if present.all():
        return values
    out = np.full((len(lists), values.shape[1]), np.nan, values.dtype)
    out[present] = values
    return out


def _lengths(lists: Any) -> Array:
    return np.asarray(pc.list_value_length(lists).fill_null(0).to_numpy())


def _whole(column: Any) -> Any:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
