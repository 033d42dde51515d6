"""A vector type for compiled code, so that hot loops do not depend on the auto-vectoriser.

A `SimdVector` spans several machine registers, and LLVM splits it for whichever CPU it compiles for. Its
width is such that six of them, the accumulators of a kernel tile, nearly fill the register file.
Offsets count elements from the start of a C-contiguous array, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
VECTOR_BYTES = 256 if "+avx512f" in _FEATURES else 64
HAS_BYTE_DOTS = "+avx512vnni" in _FEATURES  # one instruction for `add_byte_dots`
RUN = 8  # lanes of a short vector, on any processor

Builder = Any
Value = Any


class SimdVector(types.Type):
    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"SimdVector({dtype} x {self.lanes})")


@register_model(SimdVector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: SimdVector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _pointer(context: Any, builder: Builder, array_type: Any, array: Value, offset: Value) -> Value:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _broadcast(context: Any, builder: Builder, value: Value, given: Any, vector: SimdVector) -> Value:
    if isinstance(given, SimdVector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None))


def _call(builder: Builder, name: str, *values: Value, result: Any = None) -> Value:
    kind = values[0].type
    suffix = f"v{kind.count}f{32 if kind.element == ir.FloatType() else 64}"
    signature = ir.FunctionType(result or kind, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values, fastmath=("nnan", "nsz") if result else ())


def _lanewise(emit: Callable[..., Value], *operands: Any) -> Any:
    """Signature and code of an operation on vectors, in which scalars stand for every lane."""
    vector = next(operand for operand in operands if isinstance(operand, SimdVector))

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, value, given, vector) for value, given in pairs))

    return vector(*operands), code


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """Elements of this array in one vector: a compile-time constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, SimdVector(array.dtype).lanes)


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index."""

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        return builder.load(_pointer(context, builder, array, *values))

    return array.dtype(array, types.intp), code


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.intp(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """Of two float64 numbers. Unlike with `max`, a loop over it vectorises. After a NaN, the result is undefined."""

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.maxnum.f64")
        return builder.call(function, values, fastmath=("nnan", "nsz"))

    return types.float64(types.float64, types.float64), code


@intrinsic
def as_rows(_: Any, array: Any, offset: Any, height: Any, width: Any) -> Any:
    """Part of a flat array as a matrix. Numba's own `reshape` needs its runtime."""
    matrix = types.Array(array.dtype, 2, "C")

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        place = cgutils.alloca_once(builder, context.get_value_type(matrix), zfill=True)
        made, size = (
            context.make_array(matrix)(context, builder, ref=place),
            context.get_constant(types.intp, array.dtype.bitwidth // 8),
        )
        data, strides = _pointer(context, builder, array, *values[:2]), [builder.mul(values[3], size), size]
        context.populate_array(made, data=data, shape=list(values[2:]), strides=strides, itemsize=size, meminfo=None)
        return builder.load(place)

    return matrix(array, types.intp, types.intp, types.intp), code


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for an element's cache line ahead of its use."""

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> None:
        pointer, number = builder.bitcast(_pointer(context, builder, array, *values), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, number(0), number(3), number(1)])  # for reading, every level, data

    return types.void(array, types.intp), code


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    vector = SimdVector(array.dtype)

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        pointer = _pointer(context, builder, array, *values)
        return builder.load(builder.bitcast(pointer, context.get_value_type(vector).as_pointer()), align=1)

    return vector(array, types.intp), code


def _load_widened(array: Any, vector: SimdVector) -> Callable[..., Value]:
    """Code whose first two arguments are an array and an offset. The array may be less precise than the vector."""

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        stored = ir.VectorType(context.get_value_type(array.dtype), vector.lanes)
        pointer = _pointer(context, builder, array, *values[:2])
        value = builder.load(builder.bitcast(pointer, stored.as_pointer()), align=1)
        return value if array.dtype == vector.dtype else builder.fpext(value, context.get_value_type(vector))

    return code


@intrinsic
def load_float64(_: Any, array: Any, offset: Any) -> Any:
    """As many elements as a float64 vector holds, from an array of either precision."""
    vector = SimdVector(types.float64)
    return vector(array, types.intp), _load_widened(array, vector)


@intrinsic
def load_run(_: Any, array: Any, offset: Any, like: Any) -> Any:
    """A short vector of `RUN` elements, with the precision of the array `like`."""
    vector = SimdVector(like.dtype, RUN)
    return vector(array, types.intp, like), _load_widened(array, vector)


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def code(context: Any, builder: Builder, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(pointer, values[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, SimdVector(array.dtype, vector.lanes)), code


@intrinsic
def store_transposed(_: Any, array: Any, offset: Any, stride: Any, runs: Any) -> Any:
    """array[offset + k * stride + i] = runs[i][k], for a tuple of `RUN` short vectors."""

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> None:
        lines, half = cgutils.unpack_tuple(builder, values[3]), RUN // 2
        masks = [
            ir.Constant(ir.VectorType(ir.IntType(32), RUN), [first + at // 2 + at % 2 * RUN for at in range(RUN)])
            for first in (0, half)
        ]
        for _ in range(RUN.bit_length() - 1):  # log2(RUN) perfect shuffles are a transposition
            lines = [builder.shuffle_vector(lines[i], lines[i + half], mask) for i in range(half) for mask in masks]
        at = values[1]
        for line in lines:
            pointer = _pointer(context, builder, array, values[0], at)
            builder.store(line, builder.bitcast(pointer, line.type.as_pointer()), align=1)
            at = builder.add(at, values[2])

    return types.void(array, types.intp, types.intp, types.UniTuple(SimdVector(array.dtype, RUN), RUN)), code


@intrinsic
def splat(_: Any, like: Any, scalar: Any) -> Any:
    """A scalar in every lane, with the element type of the array `like`."""
    vector = SimdVector(like.dtype)
    return vector(like, scalar), lambda context, builder, _, v: _broadcast(context, builder, v[1], scalar, vector)


@intrinsic
def lane_numbers(_: Any, like: Any) -> Any:
    vector = SimdVector(like.dtype)
    numbers = [float(lane) for lane in range(vector.lanes)]
    return vector(like), lambda context, *_: ir.Constant(context.get_value_type(vector), numbers)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _lanewise(lambda builder, *values: _call(builder, "fmuladd", *values), a, b, c)


def _on_words(emit: Callable[..., Value], *operands: Any) -> Any:
    """As `_lanewise`, for float lanes whose bits hold integers. An `emit` that returns integers leaves them so."""

    def with_integers(builder: Builder, *values: Value) -> Value:
        floats = values[0].type
        integers = ir.VectorType(ir.IntType(32 if floats.element == ir.FloatType() else 64), floats.count)
        return builder.bitcast(emit(builder, floats, *(builder.bitcast(value, integers) for value in values)), floats)

    return _lanewise(with_integers, *operands)


@intrinsic
def add_words(_: Any, a: Any, b: Any) -> Any:
    """a + b, where the bits of both are integers, as those of the result are."""
    return _on_words(lambda builder, floats, a, b: builder.add(a, b), a, b)


@intrinsic
def word_values(_: Any, a: Any) -> Any:
    """The integers whose bits are in `a`, as ordinary floats."""
    return _on_words(lambda builder, floats, a: builder.sitofp(a, floats), a)


@intrinsic
def add_byte_dots(_: Any, a: Any, b: Any, total: Any) -> Any:
    """total + (a + 128) . b in each lane, where `a` and `b` hold four signed bytes and `total` holds an integer."""

    def emit(builder: Builder, floats: Any, a: Value, b: Value, total: Value) -> Value:
        kind, bits = a.type, a.type.element.width

        def constant(value: int) -> Value:
            return ir.Constant(kind, [value] * kind.count)

        unsigned = builder.xor(a, constant(0x80808080))
        if HAS_BYTE_DOTS and bits == 32:
            return _vnni(builder, total, unsigned, b)
        for shift in range(0, 32, 8):
            left = builder.and_(builder.lshr(unsigned, constant(shift)), constant(255))
            right = builder.ashr(builder.shl(b, constant(bits - 8 - shift)), constant(bits - 8))
            total = builder.add(total, builder.mul(left, right))
        return total

    return _on_words(emit, a, b, total)


def _vnni(builder: Builder, *operands: Value) -> Value:
    """The instruction VPDPBUSD on each register's worth of lanes. LLVM does not split it, as it does the others."""

    def shuffled(first: Value, second: Value, places: range) -> Value:
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), list(places))
        return builder.shuffle_vector(first, second, mask)

    register = ir.VectorType(ir.IntType(32), 16)
    signature = ir.FunctionType(register, [register] * 3)
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx512.vpdpbusd.512")
    parts = [
        builder.call(function, [shuffled(each, each, range(first, first + 16)) for each in operands])
        for first in range(0, operands[0].type.count, 16)
    ]
    while len(parts) > 1:
        parts = [shuffled(parts[at], parts[at + 1], range(2 * parts[0].type.count)) for at in range(0, len(parts), 2)]
    return parts[0]


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, value: _call(builder, "fabs", value), a)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _lanewise(lambda ir, a, b, x, y: ir.select(ir.fcmp_ordered(">", a, b), x, y), a, b, then, otherwise)


@intrinsic
def add_if_greater(_: Any, total: Any, a: Any, b: Any, amount: Any) -> Any:
    """`total + amount` in the lanes where a > b. `total` holds integers as wide as the numbers in `a`."""

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        is_greater = builder.fcmp_ordered(">", values[1], _broadcast(context, builder, values[2], b, a))
        more = builder.add(values[0], _broadcast(context, builder, values[3], amount, total))
        return builder.select(is_greater, more, values[0])

    return total(total, a, b, amount), code


@intrinsic
def store_masked_bits(_: Any, array: Any, offset: Any, vector: Any, mask: Any) -> Any:
    """Store `vector & mask` in an array of narrower integers."""

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> None:
        bits = builder.and_(values[2], _broadcast(context, builder, values[3], mask, vector))
        narrow = builder.trunc(bits, ir.VectorType(context.get_value_type(array.dtype), vector.lanes))
        pointer = _pointer(context, builder, array, *values[:2])
        builder.store(narrow, builder.bitcast(pointer, narrow.type.as_pointer()), align=1)

    return types.void(array, types.intp, vector, mask), code


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), a, b)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The maximum over the lanes, none of which may be NaN."""

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        return _call(builder, "vector.reduce.fmax", values[0], result=values[0].type.element)

    return vector.dtype(vector), code


@intrinsic
def summed(_: Any, vector: Any) -> Any:
    """The sum of the lanes, by halves."""

    def code(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        (value,), number = values, ir.IntType(32)
        while half := value.type.count // 2:
            masks = (ir.Constant(ir.VectorType(number, half), list(range(at, at + half))) for at in (0, half))
            value = builder.fadd(*(builder.shuffle_vector(value, value, mask) for mask in masks))
        return builder.extract_element(value, number(0))

    return vector.dtype(vector), code


def _exp2_coefficients(degree: int) -> list[float]:
    """A near-minimax polynomial for 2**f on [-1/2, 1/2] that is exactly 1 at 0, highest power first."""
    series = np.polynomial.Polynomial(np.cumprod(np.log(2) / np.arange(1, 21)))  # (2**f - 1) / f
    economised = series.convert(kind=np.polynomial.Chebyshev, domain=[-0.5, 0.5]).truncate(degree)
    return [*map(float, economised.convert(kind=np.polynomial.Polynomial).coef[::-1]), 1.0]


@intrinsic
def exp2(_: Any, vector: Any) -> Any:
    """2**t to about one unit in the last place, for t below 60.

    Results stop at a tiny positive floor, so that no later product is a slow denormal.
    """
    bits = vector.dtype.bitwidth
    mantissa, degree, floor = (23, 5, -60.0) if bits == 32 else (52, 11, -900.0)

    def emit(builder: Builder, t: Value) -> Value:
        def constant(value: float, kind: Any = t.type) -> Value:
            return ir.Constant(kind, [value] * vector.lanes)

        integers = ir.VectorType(ir.IntType(bits), vector.lanes)
        t = builder.select(builder.fcmp_ordered(">", t, constant(floor)), t, constant(floor))
        # Adding 1.5 * 2**mantissa rounds t to a whole number, and leaves that number in the low bits.
        magic = constant(1.5 * 2.0**mantissa)
        shifted = builder.fadd(t, magic)
        fraction = builder.fsub(t, builder.fsub(shifted, magic))
        power, *rest = map(constant, _exp2_coefficients(degree))
        for coefficient in rest:
            power = _call(builder, "fmuladd", power, fraction, coefficient)
        exponent = builder.shl(builder.bitcast(shifted, integers), constant(mantissa, integers))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), t.type)

    return _lanewise(emit, vector)


def _define_operator(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), a, b)

    @overload(symbol)
    def _(a: Any, b: Any) -> Any:
        if not (isinstance(a, SimdVector) or isinstance(b, SimdVector)):
            return None

        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """A flat array that starts on a cache line, so that no vector load straddles two."""
    return _aligned(np.zeros(size + 16, dtype))


def aligned_empty(size: int, dtype: Any) -> np.ndarray:
    return _aligned(np.empty(size + 16, dtype))


def _aligned(raw: np.ndarray) -> np.ndarray:
    start = -raw.__array_interface__["data"][0] % 64 // raw.itemsize
    return raw[start : start + len(raw) - 16]
