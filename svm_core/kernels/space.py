"""Compiled loops on the geometry of dense, prepared rows: a tree of regions, boxes, and products that use those.

A *set* is a vector's worth of boxes, shaped (2, features, lanes): the lower ends, then the upper ones. So one pass over
a column's features measures its distance to them all.
"""

from typing import NamedTuple

import numpy as np

from svm_core.jit import compiled, compiled_sums
from svm_core.kernels import tiles
from svm_core.kernels.rows import Rows
from svm_core.kernels.simd import fma, item, lanes, load, maximum, minimum, splat, store
from svm_core.kernels.tiles import Formula, Scratch
from svm_core.stored.matrices import Array


class Splits(NamedTuple):
    """A binary tree, numbered depth first: a node's lower child is the next node."""

    features: Array  # -1 for a leaf
    thresholds: Array
    uppers: Array  # the child of the rows above the threshold


class Boxes(NamedTuple):
    """Runs of `height` rows have an inner box each, and each set of those has an outer box.

    Within an outer box, `values` and `inner` leave out the features that are the same in all its rows.
    """

    outer: Array  # (sets, 2, features, lanes)
    inner: Array  # a set for each outer box
    varying: Array  # (outer boxes, features): the numbers of those that are left in
    widths: Array  # how many those are
    fixed: Array  # (outer boxes, 2, features): 1 for a feature that is left out, and its value
    values: Array  # the rows
    starts: Array  # where each outer box begins in `values`
    positions: Array  # of each row, among the rows as they were given
    height: int


class Memory(NamedTuple):
    """For one thread. `distances` and `inner_distances` have a vector for each column."""

    distances: Array
    inner_distances: Array
    near: Rows  # the columns within reach of an outer box, with its features
    near_weights: Array
    chosen: Array  # those of them within reach of an inner box
    weights: Array
    numbers: Array  # 0, 1, 2 and so on, for each row of an outer box and for each column
    zeros: Array  # one for each row of an outer box
    sums: Array  # float64, for the rows of an inner box


@compiled
def grow(points: Rows, most: int, order: Array, pending: Array, ends: Array, out: Splits) -> int:
    """Halve the widest side of each box that holds over `most` points, and return the number of nodes.

    `order` numbers the points, and is shuffled. `pending` and `ends` are working memory.
    """
    pending[0, 0], pending[0, 1], pending[0, 2] = 0, len(order), -1
    waiting, node = 1, 0
    while waiting:
        waiting -= 1
        first, stop, parent = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
        if parent >= 0:
            out.uppers[parent] = node
        out.features[node] = -1
        if stop - first > most:
            _extent(points.values, order[first:stop], ends[0], ends[1])
            feature = 0
            for k in range(points.width):
                if ends[1, k] - ends[0, k] > ends[1, feature] - ends[0, feature]:
                    feature = k
            threshold, middle = ends[0, feature] / 2 + ends[1, feature] / 2, first
            for at in range(first, stop):
                row = order[at]
                order[at], order[middle] = order[middle], row
                middle += item(points.values, row * points.width + feature) <= threshold
            if first < middle < stop:
                out.features[node], out.thresholds[node] = feature, threshold
                pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = middle, stop, node
                pending[waiting + 1, 0], pending[waiting + 1, 1], pending[waiting + 1, 2] = first, middle, -1
                waiting += 2
        node += 1
    return node


@compiled
def _extent(values: Array, members: Array, low: Array, high: Array) -> None:
    """The box around some rows of a row-major array, a vector of features at a time where there are enough."""
    width, step = len(low), lanes(low)
    for k in range(width if width < step else 0):
        least = most = item(values, item(members, 0) * width + k)
        for row in members:
            least, most = min(least, item(values, row * width + k)), max(most, item(values, row * width + k))
        low[k], high[k] = least, most
    for first in range(0, 0 if width < step else width, step):
        k = min(first, width - step)
        lower = upper = load(values, item(members, 0) * width + k)
        for row in members:
            lower, upper = minimum(lower, load(values, row * width + k)), maximum(upper, load(values, row * width + k))
        store(low, k, lower)
        store(high, k, upper)


@compiled
def locate(rows: Rows, splits: Splits, out: Array) -> None:
    """The leaf of each row."""
    for row in range(len(out)):
        node = 0
        while item(splits.features, node) >= 0:
            above = item(rows.values, row * rows.width + item(splits.features, node)) > item(splits.thresholds, node)
            node = item(splits.uppers, node) if above else node + 1
        out[row] = node


@compiled
def enclose(rows: Rows, index: Array, ends: Array, out: Boxes) -> None:
    """Fill `out` for the rows in this order. `ends` is (lanes, 2, features) of working memory."""
    step, width, entry = lanes(out.values), rows.width, 0
    for box in range(len(out.widths)):
        own, kept = index[box * step * out.height : (box + 1) * step * out.height], 0
        for lane in range(step):  # a spare lane repeats the last row
            first = min(lane * out.height, len(own) - 1)
            _extent(rows.values, own[first : first + out.height], ends[lane, 0], ends[lane, 1])
        for k in range(width):
            low, high = ends[0, 0, k], ends[0, 1, k]
            for lane in range(step):
                low, high = min(low, ends[lane, 0, k]), max(high, ends[lane, 1, k])
                out.inner[box, 0, kept, lane], out.inner[box, 1, kept, lane] = ends[lane, 0, k], ends[lane, 1, k]
            out.outer[box // step, 0, k, box % step], out.outer[box // step, 1, k, box % step] = low, high
            fixed = low == high and np.isfinite(low)
            out.fixed[box, 0, k], out.fixed[box, 1, k], out.varying[box, kept] = fixed, low if fixed else 0, k
            kept += not fixed
        out.widths[box], out.starts[box] = kept, entry
        for row in own:
            for k in range(kept):
                out.values[np.uint64(entry + k)] = item(rows.values, row * width + item(out.varying, box * width + k))
            entry += kept


@compiled
def measure(boxes: Array, columns: Rows, index: Array, squared: bool, out: Array) -> None:
    """One vector for each column: its offset, plus its squared L2 or its L1 distance to each box of a set."""
    step = lanes(boxes)
    for at in range(len(index)):
        column = item(index, at)
        total = splat(boxes, item(columns.offsets, column))
        for k in range(columns.width):
            value = item(columns.values, column * columns.width + k)
            low, high = load(boxes, k * step), load(boxes, (boxes.shape[1] + k) * step)
            gap = maximum(maximum(low - value, value - high), 0.0)
            total = fma(gap, gap, total) if squared else total + gap
        store(out, at * step, total)


@compiled_sums
def _fixed_distance(fixed: Array, columns: Rows, column: int, squared: bool) -> float:
    total = fixed[0, 0] - fixed[0, 0]  # a zero of the rows' own precision
    for k in range(columns.width):
        gap = abs(item(columns.values, column * columns.width + k) - item(fixed, columns.width + k)) * item(fixed, k)
        total += gap * gap if squared else gap
    return float(total)


@compiled
def _gather(
    boxes: Boxes, box: int, columns: Rows, index: Array, weights: Array, squared: bool, reach: float, memory: Memory
) -> int:
    """Copy the columns that are within reach of an outer box. What its fixed features add becomes their offset."""
    step, width, varying, near, count = lanes(boxes.values), boxes.widths[box], boxes.varying[box], memory.near, 0
    for at in range(len(index)):
        if item(memory.distances, at * step + box % step) > reach:
            continue
        column, fixed = item(index, at), width < columns.width
        near.offsets[count] = _fixed_distance(boxes.fixed[box], columns, column, squared) if fixed else 0.0
        for k in range(width):
            near.values[np.uint64(count * width + k)] = item(columns.values, column * columns.width + item(varying, k))
        memory.near_weights[count] = item(weights, at)
        count += 1
    return count


@compiled
def _shortlist(count: int, lane: int, reach: float, memory: Memory) -> int:
    """Those of the gathered columns that are within reach of one inner box."""
    step, kept = lanes(memory.weights), 0
    for at in range(count):  # branch-free: a far column is written, then overwritten
        memory.chosen[np.uint64(kept)], memory.weights[np.uint64(kept)] = at, item(memory.near_weights, at)
        kept += not item(memory.inner_distances, at * step + lane) > reach
    return kept


@compiled
def product(
    formula: Formula,
    boxes: Boxes,
    span: tuple[int, int],
    columns: Rows,
    index: Array,
    weights: Array,
    reach: float,
    out: Array,
    memory: Memory,
    scratch: Scratch,
) -> int:
    """`tiles.product` for a span of the outer boxes, without the columns that are farther than `reach` from a box.

    The formula's measure is a distance. Returns the number of kernel values that were computed.
    """
    step, squared, computed = lanes(boxes.values), formula.measure == tiles.SQUARED_DISTANCE, 0
    for box in range(*span):
        if box == span[0] or box % step == 0:
            measure(boxes.outer[box // step], columns, index, squared, memory.distances)
        count, width = _gather(boxes, box, columns, index, weights, squared, reach, memory), boxes.widths[box]
        if count == 0:
            continue
        near = Rows(memory.near.values, columns.features, columns.starts, memory.near.offsets, width)
        rows = Rows(boxes.values[boxes.starts[box] :], columns.features, columns.starts, memory.zeros, width)
        measure(boxes.inner[box], near, memory.numbers[:count], squared, memory.inner_distances)
        positions = boxes.positions[box * step * boxes.height : (box + 1) * step * boxes.height]
        for first in range(0, len(positions), boxes.height):
            own = memory.numbers[first : min(first + boxes.height, len(positions))]
            kept = _shortlist(count, first // boxes.height, reach, memory)
            if kept == 0:
                continue
            for at in range(len(own)):
                memory.sums[at] = 0
            tiles.product(formula, rows, own, near, memory.chosen[:kept], memory.weights, memory.sums, scratch)
            for at in range(len(own)):
                out[np.uint64(item(positions, first + at))] += item(memory.sums, at)
            computed += len(own) * kept
    return computed


@compiled_sums
def _distance(values: Array, row: int, point: Rows, squared: bool) -> float:
    total = item(point.offsets, 0)
    for k in range(point.width):
        gap = abs(item(values, row * point.width + k) - item(point.values, k))
        total += gap * gap if squared else gap
    return float(total)


@compiled
def around(
    boxes: Boxes, columns: Rows, index: Array, squared: bool, reach: float, memory: Memory, out: tuple[Array, Array]
) -> int:
    """List the positions and distances of the rows within reach of the one column in `index`, and count them."""
    (found, distances), step, count = out, lanes(boxes.values), 0
    for box in range(len(boxes.widths)):
        if box % step == 0:
            measure(boxes.outer[box // step], columns, index, squared, memory.distances)
        if not _gather(boxes, box, columns, index, memory.zeros, squared, reach, memory):
            continue
        point = Rows(memory.near.values, columns.features, columns.starts, memory.near.offsets, boxes.widths[box])
        measure(boxes.inner[box], point, memory.numbers[:1], squared, memory.inner_distances)
        positions = boxes.positions[box * step * boxes.height : (box + 1) * step * boxes.height]
        values = boxes.values[boxes.starts[box] :]
        for first in range(0, len(positions), boxes.height):
            if item(memory.inner_distances, first // boxes.height) > reach:
                continue
            for row in range(first, min(first + boxes.height, len(positions))):  # a far row is overwritten
                distance = _distance(values, row, point, squared)
                found[np.uint64(count)], distances[np.uint64(count)] = item(positions, row), distance
                count += distance <= reach
    return count
