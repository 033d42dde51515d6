"""Compiled kernel tiles.

One side of a tile is a *panel*: a vector's worth of rows, transposed so that each feature is one vector.
The other side, the *columns*, is read in place and broadcast. A block of `BLOCK` columns against one panel
fits in the first-level cache, where it is turned into kernel values and consumed at once. No BLAS is
involved, and each output is summed by one thread in a fixed order, so threads never change a result.
"""

from typing import Any, NamedTuple

import numpy as np

from svm_core.jit import compiled, inlined
from svm_core.kernels.rows import Rows
from svm_core.kernels.simd import (
    RUN,
    absolute,
    add_byte_dots,
    add_words,
    exp2,
    fma,
    if_greater,
    item,
    lanes,
    load,
    load_float64,
    load_run,
    maximum,
    minimum,
    splat,
    store,
    store_transposed,
    summed,
    word_values,
)

Array = np.ndarray
GROUP = 6  # columns whose sums stay in registers together
BLOCK = 8 * GROUP
# A longer dense dot product is taken in chunks that each start from zero, so that few additions round at the size
# of the whole. At about a thousand features, the rounding within chunks of this length equals that between them.
CHUNK = 128

# What is summed over the features, and the function then applied to offset + offset + sum.
# OVERLAP sums min(x, z). As |x - z| = x + z - 2 min(x, z), it is to the L1 distance what DOT is to the squared one.
DOT, SQUARED_DISTANCE, ABSOLUTE_DISTANCE, OVERLAP, GROUPED_DOT, BYTE_DOT = range(6)
IDENTITY, EXP2, POWER, TANH = range(4)


class Formula(NamedTuple):
    measure: int
    function: int
    degree: int
    unit: float = 1.0  # what one of the integer sum of BYTE_DOT is worth


class Scratch(NamedTuple):
    """One thread's working memory. `slots`, and with CSR rows `panel`, are zero between panels."""

    panel: Array  # vector 0: zeros; vector 1: the rows' offsets; then one vector for each feature in use
    block: Array  # BLOCK vectors of kernel values
    sums: Array  # one vector for each output
    slots: Array  # int32: where in `panel` each sparse feature is


@compiled
def _pack_squares(rows: Rows, index: Array, first: int, panel: Array, at: int) -> None:
    """Transpose `RUN` dense rows in registers, `RUN` features at a time. Any last features are left to the caller."""
    values, width, step = rows.values, rows.width, lanes(panel)
    a, b, c, d = index[first], index[first + 1], index[first + 2], index[first + 3]
    e, f, g, h = index[first + 4], index[first + 5], index[first + 6], index[first + 7]
    for k in range(0, width - RUN + 1, RUN):
        runs = (
            load_run(values, a * width + k, panel),
            load_run(values, b * width + k, panel),
            load_run(values, c * width + k, panel),
            load_run(values, d * width + k, panel),
            load_run(values, e * width + k, panel),
            load_run(values, f * width + k, panel),
            load_run(values, g * width + k, panel),
            load_run(values, h * width + k, panel),
        )
        store_transposed(panel, at + k * step, step, runs)


@compiled
def pack(rows: Rows, index: Array, first: int, count: int, scratch: Scratch) -> int:
    """Transpose rows into the panel, and return how many of its elements are in use."""
    panel, slots, step = scratch.panel, scratch.slots, lanes(scratch.panel)
    used = 2 * step
    if count < step and not len(rows.starts):  # spare lanes may hold bytes, which as floats can be slow denormals
        for k in range(rows.width):
            store(panel, (k + 2) * step, splat(panel, 0.0))
    squared_lanes = 0 if len(rows.starts) else count // RUN * RUN
    for lane in range(0, squared_lanes, RUN):
        _pack_squares(rows, index, first + lane, panel, 2 * step + lane)
    for lane in range(count):
        row = index[first + lane]
        panel[step + lane] = rows.offsets[row]
        if len(rows.starts) == 0:
            for k in range(rows.width // RUN * RUN if lane < squared_lanes else 0, rows.width):
                panel[np.uint64((k + 2) * step + lane)] = item(rows.values, row * rows.width + k)
            continue
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            feature = np.uint64(item(rows.features, entry))
            if slots[feature] == 0:
                slots[feature] = used
                used += step
            panel[np.uint64(slots[feature] + lane)] = item(rows.values, entry)
    return used


@compiled
def unpack(rows: Rows, index: Array, first: int, count: int, used: int, scratch: Scratch) -> None:
    if len(rows.starts) == 0:
        return
    for offset in range(0, used, lanes(scratch.panel)):
        store(scratch.panel, offset, splat(scratch.panel, 0.0))
    if rows.width < used:
        for feature in range(rows.width):
            scratch.slots[feature] = 0
        return
    for lane in range(count):
        row = index[first + lane]
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            scratch.slots[np.uint64(item(rows.features, entry))] = 0


@compiled
def add_term(measure: int, x: Any, z: float, total: Any) -> Any:
    if measure == DOT:
        return fma(x, z, total)
    if measure == OVERLAP:
        return total + minimum(x, z)
    if measure == SQUARED_DISTANCE:
        return fma(x - z, x - z, total)
    return total + absolute(x - z)


@inlined
def _store_group(block: Array, at: int, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> None:
    step = lanes(block)
    store(block, at, a)
    store(block, at + step, b)
    store(block, at + 2 * step, c)
    store(block, at + 3 * step, d)
    store(block, at + 4 * step, e)
    store(block, at + 5 * step, f)


def _dense_sums(measure: int, chunked: bool = False) -> Any:
    """The register-blocked loop, compiled once for each measure so that it holds no branch."""

    def sums(columns: Rows, index: Array, first: int, count: int, scratch: Scratch) -> None:
        panel, block, step = scratch.panel, scratch.block, lanes(scratch.panel)
        values, offsets, width, last = columns.values, columns.offsets, columns.width, first + count - 1
        for j in range(first, first + count, GROUP):
            a, b, c = item(index, j), item(index, min(j + 1, last)), item(index, min(j + 2, last))
            d, e, f = item(index, min(j + 3, last)), item(index, min(j + 4, last)), item(index, min(j + 5, last))
            base = load(panel, step)
            sa, sb, sc = base + item(offsets, a), base + item(offsets, b), base + item(offsets, c)
            sd, se, sf = base + item(offsets, d), base + item(offsets, e), base + item(offsets, f)
            at = (j - first) * step
            for chunk in range(-(-width // CHUNK) if chunked else 1):
                if chunked:
                    _store_group(block, at, sa, sb, sc, sd, se, sf)
                    sa = sb = sc = sd = se = sf = splat(block, 0.0)
                for k in range(chunk * CHUNK, min((chunk + 1) * CHUNK, width) if chunked else width):
                    x = load(panel, (k + 2) * step)
                    sa = add_term(measure, x, item(values, a * width + k), sa)
                    sb = add_term(measure, x, item(values, b * width + k), sb)
                    sc = add_term(measure, x, item(values, c * width + k), sc)
                    sd = add_term(measure, x, item(values, d * width + k), sd)
                    se = add_term(measure, x, item(values, e * width + k), se)
                    sf = add_term(measure, x, item(values, f * width + k), sf)
                if chunked:
                    sa, sb = sa + load(block, at), sb + load(block, at + step)
                    sc, sd = sc + load(block, at + 2 * step), sd + load(block, at + 3 * step)
                    se, sf = se + load(block, at + 4 * step), sf + load(block, at + 5 * step)
            _store_group(block, at, sa, sb, sc, sd, se, sf)

    sums.__qualname__ = f"dense_sums_{measure}_{chunked}"
    return compiled(sums, forceinline=not chunked)  # on rows of a few features, a call costs a tenth of the block


_dense_dots, _dense_overlaps = map(_dense_sums, (DOT, OVERLAP))
_dense_squares, _dense_absolutes = map(_dense_sums, (SQUARED_DISTANCE, ABSOLUTE_DISTANCE))
_long_dots = _dense_sums(DOT, chunked=True)


def _sparse_sums(measure: int) -> Any:
    """Only a column's non-zeros are visited. A feature that the panel lacks reads its zero vector."""

    def sums(columns: Rows, index: Array, first: int, count: int, scratch: Scratch) -> None:
        panel, slots, step = scratch.panel, scratch.slots, lanes(scratch.panel)
        values, features = columns.values, columns.features
        for j in range(count):
            column = item(index, first + j)
            start, stop = item(columns.starts, column), item(columns.starts, column + 1)
            even, odd = load(panel, step), splat(panel, item(columns.offsets, column))
            for at in range(start, stop - 1, 2):  # two chains hide the latency of a sum
                even = add_term(measure, load(panel, item(slots, item(features, at))), item(values, at), even)
                odd = add_term(measure, load(panel, item(slots, item(features, at + 1))), item(values, at + 1), odd)
            if (stop - start) & 1:
                at = stop - 1
                even = add_term(measure, load(panel, item(slots, item(features, at))), item(values, at), even)
            store(scratch.block, j * step, even + odd)

    sums.__qualname__ = f"sparse_sums_{measure}"
    return compiled(sums)


_sparse_dots, _sparse_overlaps = map(_sparse_sums, (DOT, OVERLAP))


@compiled
def _grouped_dots(groups: Rows, first: int, count: int, scratch: Scratch) -> None:
    """Register blocking for sparse columns: see `groups.regroup`."""
    panel, block, slots, step = scratch.panel, scratch.block, scratch.slots, lanes(scratch.panel)
    values, offsets = groups.values, groups.offsets
    for j in range(first, first + count, GROUP):
        base = load(panel, step)
        sa, sb, sc = base + item(offsets, j), base + item(offsets, j + 1), base + item(offsets, j + 2)
        sd, se, sf = base + item(offsets, j + 3), base + item(offsets, j + 4), base + item(offsets, j + 5)
        for entry in range(item(groups.starts, j // GROUP), item(groups.starts, j // GROUP + 1)):
            x, at = load(panel, item(slots, item(groups.features, entry))), entry * GROUP
            sa, sb = fma(x, item(values, at), sa), fma(x, item(values, at + 1), sb)
            sc, sd = fma(x, item(values, at + 2), sc), fma(x, item(values, at + 3), sd)
            se, sf = fma(x, item(values, at + 4), se), fma(x, item(values, at + 5), sf)
        _store_group(block, (j - first) * step, sa, sb, sc, sd, se, sf)


@compiled
def _byte_dots(unit: float, columns: Rows, index: Array, first: int, count: int, scratch: Scratch) -> None:
    """Exact integer sums over rows of bytes: see `quantised.QuantisedForm.rows`."""
    panel, block, step = scratch.panel, scratch.block, lanes(scratch.panel)
    values, width, last = columns.values, columns.width, first + count - 1
    for j in range(first, first + count, GROUP):
        a, b, c = item(index, j), item(index, min(j + 1, last)), item(index, min(j + 2, last))
        d, e, f = item(index, min(j + 3, last)), item(index, min(j + 4, last)), item(index, min(j + 5, last))
        sa = sb = sc = sd = se = sf = load(panel, 2 * step)
        for k in range(2, width):
            x = load(panel, (k + 2) * step)
            sa = add_byte_dots(x, item(values, a * width + k), sa)
            sb = add_byte_dots(x, item(values, b * width + k), sb)
            sc = add_byte_dots(x, item(values, c * width + k), sc)
            sd = add_byte_dots(x, item(values, d * width + k), sd)
            se = add_byte_dots(x, item(values, e * width + k), se)
            sf = add_byte_dots(x, item(values, f * width + k), sf)
        _store_group(block, (j - first) * step, sa, sb, sc, sd, se, sf)
    for j in range(count):
        column = item(index, first + j)
        total = word_values(add_words(load(block, j * step), item(values, column * width + 1)))
        store(block, j * step, fma(total, unit, load(panel, step) + item(columns.offsets, column)))


@compiled
def _fill_block(formula: Formula, columns: Rows, index: Array, first: int, count: int, scratch: Scratch) -> None:
    """scratch.block[j] = K(panel, columns[index[first + j]])"""
    if formula.measure == GROUPED_DOT:
        _grouped_dots(columns, first, count, scratch)
    elif formula.measure == BYTE_DOT:
        _byte_dots(formula.unit, columns, index, first, count, scratch)
    elif len(columns.starts) and formula.measure == DOT:
        _sparse_dots(columns, index, first, count, scratch)
    elif len(columns.starts):
        _sparse_overlaps(columns, index, first, count, scratch)
    elif formula.measure == OVERLAP:
        _dense_overlaps(columns, index, first, count, scratch)
    elif formula.measure == DOT and columns.width > CHUNK:
        _long_dots(columns, index, first, count, scratch)
    elif formula.measure == DOT:
        _dense_dots(columns, index, first, count, scratch)
    elif formula.measure == SQUARED_DISTANCE:
        _dense_squares(columns, index, first, count, scratch)
    else:
        _dense_absolutes(columns, index, first, count, scratch)
    apply_function(formula, scratch.block, count)


@compiled
def apply_function(formula: Formula, block: Array, count: int) -> None:
    """Turn `count` vectors of sums into kernel values."""
    step = lanes(block)
    if formula.function == EXP2 and formula.measure not in (SQUARED_DISTANCE, ABSOLUTE_DISTANCE):
        for at in range(0, count * step, step):
            store(block, at, exp2(minimum(0.0, load(block, at))))  # in this order, inf - inf counts as far
    elif formula.function == EXP2:
        for at in range(0, count * step, step):
            store(block, at, exp2(0.0 - absolute(load(block, at))))
    elif formula.function == POWER:
        for at in range(0, count * step, step):
            base, power = load(block, at), splat(block, 1.0)
            for _ in range(formula.degree):
                power = power * base
            store(block, at, power)
    elif formula.function == TANH:
        for at in range(0, count * step, step):
            decay = exp2(maximum(load(block, at), -20.0) * (-2.0 / np.log(2.0)))
            store(block, at, (1.0 - decay) / (1.0 + decay))


@compiled
def product(
    formula: Formula,
    rows: Rows,
    row_index: Array,
    columns: Rows,
    column_index: Array,
    weights: Array,
    out: Array,
    scratch: Scratch,
) -> None:
    """out[i] += sum_j K(i, j) * weights[j]. Sums across blocks are float64."""
    step = lanes(scratch.panel)
    for top in range(0, len(row_index), step):
        height = min(step, len(row_index) - top)
        used = pack(rows, row_index, top, height, scratch)
        for first in range(0, len(column_index), BLOCK):
            count = min(BLOCK, len(column_index) - first)
            _fill_block(formula, columns, column_index, first, count, scratch)
            total = splat(scratch.block, 0.0)
            for j in range(count):
                total = fma(load(scratch.block, j * step), item(weights, first + j), total)
            store(scratch.sums, 0, total)
            for lane in range(height):
                out[np.uint64(top + lane)] += item(scratch.sums, lane)
        unpack(rows, row_index, top, height, used, scratch)


@compiled
def mutual(
    formula: Formula,
    rows: Rows,
    row_index: Array,
    columns: Rows,
    column_index: Array,
    weights: tuple[Array, Array],
    out: tuple[Array, Array],
    scratch: Scratch,
) -> None:
    """`product` both ways from one evaluation. `weights` and `out` are the rows', then the columns'.

    The rows' weights are padded with zeros to whole vectors, which hide whatever the spare lanes hold.
    """
    (row_weights, column_weights), (row_out, column_out), step = weights, out, lanes(scratch.panel)
    for top in range(0, len(row_index), step):
        height, own = min(step, len(row_index) - top), load(row_weights, top)
        used = pack(rows, row_index, top, height, scratch)
        for first in range(0, len(column_index), BLOCK):
            count = min(BLOCK, len(column_index) - first)
            _fill_block(formula, columns, column_index, first, count, scratch)
            total = splat(scratch.block, 0.0)
            for j in range(count):
                kernel = load(scratch.block, j * step)
                total = fma(kernel, item(column_weights, first + j), total)
                column_out[np.uint64(first + j)] += summed(if_greater(absolute(own), 0.0, kernel * own, 0.0))
            store(scratch.sums, 0, total)
            for lane in range(height):
                row_out[np.uint64(top + lane)] += item(scratch.sums, lane)
        unpack(rows, row_index, top, height, used, scratch)


@compiled
def products(
    formula: Formula,
    rows: Rows,
    row_index: Array,
    columns: Rows,
    column_index: Array,
    weights: tuple[Array, Array, Array],
    out: Array,
    sums: Array,
    scratch: Scratch,
) -> None:
    """out[i, t] = sum_j K(i, j) * W[j, t], for W in CSR form: each kernel value serves many outputs.

    `sums` has a panel's height for each output. It is float64: where the weights of one sign come first, a sum grows to
    thousands of times its final size.
    """
    values, targets, starts = weights
    step = lanes(scratch.panel)
    for top in range(0, len(row_index), step):
        height = min(step, len(row_index) - top)
        used = pack(rows, row_index, top, height, scratch)
        for at in range(0, out.shape[1] * step, lanes(sums)):
            store(sums, at, splat(sums, 0.0))
        for first in range(0, len(column_index), BLOCK):
            count = min(BLOCK, len(column_index) - first)
            _fill_block(formula, columns, column_index, first, count, scratch)
            for j in range(count):
                low = load_float64(scratch.block, j * step)
                high = load_float64(scratch.block, (j + 1) * step - lanes(sums))
                for entry in range(item(starts, first + j), item(starts, first + j + 1)):
                    at, weight = item(targets, entry) * step, item(values, entry)
                    store(sums, at, fma(low, weight, load(sums, at)))
                    if step > lanes(sums):
                        store(sums, at + lanes(sums), fma(high, weight, load(sums, at + lanes(sums))))
        for lane in range(height):
            for target in range(out.shape[1]):
                out[top + lane, target] = item(sums, target * step + lane)
        unpack(rows, row_index, top, height, used, scratch)


@compiled
def matrix(
    formula: Formula,
    rows: Rows,
    row_index: Array,
    columns: Rows,
    column_index: Array,
    out: Array,
    lines: Array,
    shift: int,
    scratch: Scratch,
) -> None:
    """out[lines[j], shift + i] = K(i, j). Whole vectors are written, so `out` is padded to a multiple of them."""
    step = lanes(scratch.panel)
    for top in range(0, len(row_index), step):
        height = min(step, len(row_index) - top)
        used = pack(rows, row_index, top, height, scratch)
        for first in range(0, len(column_index), BLOCK):
            count = min(BLOCK, len(column_index) - first)
            _fill_block(formula, columns, column_index, first, count, scratch)
            for j in range(count):
                store(out, item(lines, first + j) * out.shape[1] + shift + top, load(scratch.block, j * step))
        unpack(rows, row_index, top, height, used, scratch)
