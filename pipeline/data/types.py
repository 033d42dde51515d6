"""What each Arrow type is to a model, and the one type in which a column is read from files that disagree."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

ANY_INTEGER = pa.decimal128(20, 0)  # 2**64 has 20 digits
SPARK_VECTOR = pa.struct(
    [("type", pa.int8()), ("size", pa.int32()), ("indices", pa.list_(pa.int32())), ("values", pa.list_(pa.float64()))]
)
# Field metadata of a sparse vector whose size is only the largest index seen, as in LIBSVM text.
GROWABLE_SIZE = b"svm-pipeline.size"
# Field metadata of a column that names things, in which rounding a large integer would name another.
EXACT = b"svm-pipeline.exact"
# Null in a column of numbers, booleans or dates. Among other text they are text: NA is also Namibia.
MISSING = [
    *("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "nil", "missing", "\\n"),
    *("?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
]


def plain(kind: Any) -> Any:
    """Without a dictionary or an extension around it."""
    if isinstance(kind, pa.BaseExtensionType):
        return plain(kind.storage_type)
    return plain(kind.value_type) if types.is_dictionary(kind) else kind


def is_number(kind: Any) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_boolean(kind))


def is_text(kind: Any) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_bytes(kind: Any) -> bool:
    return bool(types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind))


def is_time(kind: Any) -> bool:
    return bool(types.is_timestamp(plain(kind)) or types.is_date(plain(kind)))


def is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_spark_vector(kind: Any) -> bool:
    return bool(types.is_struct(kind)) and {field.name for field in kind} == set(SPARK_VECTOR.names)


def is_sparse_vector(kind: Any) -> bool:
    """Spark's form, or that without its `type` and perhaps its `size`."""
    fields = {field.name: field.type for field in kind} if types.is_struct(kind) else {}
    if fields.keys() - {"size"} != {"indices", "values"}:
        return is_spark_vector(kind)
    indices, values = fields["indices"], fields["values"]
    return (
        is_list(indices) and is_list(values) and types.is_integer(indices.value_type) and is_number(values.value_type)
    )


def kind_of(arrow_type: Any) -> str:
    """One of number, category, vector, null, or unusable."""
    kind = plain(arrow_type)
    if types.is_null(kind) or (is_list(kind) and types.is_null(kind.value_type)):
        return "null"
    if is_number(kind):
        return "number"
    if is_text(kind) or is_bytes(kind):  # older writers store strings as bytes
        return "category"
    return "vector" if is_sparse_vector(kind) or (is_list(kind) and is_number(kind.value_type)) else "unusable"


def common_type(kinds: Collection[Any]) -> Any | None:
    """A type that holds the values of all these, or None if they are of different kinds.

    It holds them exactly, unless some are floats: those round long integers and decimals.
    """
    kinds = {plain(kind) for kind in kinds if kind_of(kind) != "null"}
    if len(kinds) <= 1:
        kind = next(iter(kinds), pa.null())
        if is_sparse_vector(kind) and not is_spark_vector(kind):
            return SPARK_VECTOR
        return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)
    if all(is_text(kind) or is_bytes(kind) for kind in kinds):
        return pa.large_string() if all(map(is_text, kinds)) else pa.large_binary()
    if all(map(is_number, kinds)):
        return _common_number(kinds)
    if all(kind_of(kind) == "vector" for kind in kinds):
        return SPARK_VECTOR if any(map(is_sparse_vector, kinds)) else pa.large_list(pa.float64())
    if all(map(types.is_timestamp, kinds)) and {kind.tz for kind in kinds} == {None, "UTC"}:
        kinds = {pa.timestamp(kind.unit, "UTC") for kind in kinds}  # `convert` of 0.1.0 wrote UTC without saying so
    try:
        return pa.unify_schemas([pa.schema([("x", kind)]) for kind in kinds], promote_options="permissive")[0].type
    except pa.ArrowException:
        return None


def _common_number(kinds: Collection[Any]) -> Any:
    has_floats = any(map(types.is_floating, kinds))
    if not any(map(types.is_decimal, kinds)):
        common = np.result_type(*(kind.to_pandas_dtype() for kind in kinds))
        if has_floats or common.kind != "f":  # NumPy takes a float for uint64 with a signed integer
            return pa.from_numpy_dtype(common)
    if has_floats:
        return pa.float64()
    decimals = [kind if types.is_decimal(kind) else ANY_INTEGER for kind in kinds]
    scale = max(kind.scale for kind in decimals)
    precision = scale + max(kind.precision - kind.scale for kind in decimals)
    # These are Arrow's limits. A value that does not fit in 76 digits is refused when it is read.
    return pa.decimal128(precision, scale) if precision <= 38 else pa.decimal256(min(precision, 76), scale)


def cast(array: Any, target: Any, exact: bool = False) -> Any:
    """A file's array in its column's common type. If `exact`, a value that would be rounded raises ArrowInvalid."""
    if array.type == target:
        return array
    if isinstance(array.type, pa.BaseExtensionType):
        return cast(array.storage, target, exact)
    if types.is_dictionary(array.type):
        return cast(array.dictionary_decode(), target, exact)
    if kind_of(array.type) == "null" or array.null_count == len(array):
        return pa.nulls(len(array), target)
    if types.is_decimal(array.type) and types.is_floating(target):
        floats = array.cast(pa.string()).cast(target)  # a direct cast can be one ulp off
        if exact:
            _require_unrounded(array, floats)
        return floats
    if types.is_decimal(target) and (types.is_integer(array.type) or types.is_boolean(array.type)):
        return array.cast(pa.int8() if types.is_boolean(array.type) else array.type).cast(ANY_INTEGER).cast(target)
    if is_spark_vector(target):
        if is_list(array.type):
            dense = [pa.repeat(1, len(array)), pa.nulls(len(array)), pa.nulls(len(array)), array]
        else:
            absent = {"type": pa.repeat(0, len(array)), "size": pa.nulls(len(array))}
            dense = [array.field(name) if name in array.type.names else absent[name] for name in target.names]
        children = [child.cast(field.type) for child, field in zip(dense, target, strict=True)]
        return pa.StructArray.from_arrays(children, fields=list(target), mask=array.is_null())
    if types.is_boolean(array.type) and types.is_float16(target):
        array = array.cast(pa.float32())
    if types.is_timestamp(target) and types.is_timestamp(array.type) and target.unit == "us" and not exact:
        return array.cast(options=pc.CastOptions(target, allow_time_truncate=True))  # Delta has no nanoseconds
    converted = array.cast(target, safe=exact or not types.is_floating(target))
    if exact and types.is_float64(array.type) and types.is_float32(target):
        _require_unrounded(array, converted)
    return converted


def _require_unrounded(values: Any, floats: Any) -> None:
    """Each float must print as its value, and be small enough that the next whole number is another float."""
    too_long = pc.greater(pc.abs(floats), 2.0 ** (np.finfo(floats.type.to_pandas_dtype()).nmant + 1))
    if not pc.any(too_long).as_py():
        printed = floats.cast(pa.string()).cast(values.type, safe=False)
        too_long = pc.or_(pc.less(printed, values), pc.greater(printed, values))  # neither holds for NaN
    if pc.any(too_long).as_py():
        raise pa.ArrowInvalid(f"that would round {values.filter(too_long)[0]}")
