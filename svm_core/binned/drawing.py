"""Draws the grids: where each cuts the features, and how many cells it gets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svm_core.binned.cells import BATCH, Layout, find_cells, lines, load_columns
from svm_core.binned.survey import Survey
from svm_core.errors import CannotBinError
from svm_core.jit import compiled, read_only
from svm_core.stored.grids import Grids
from svm_core.stored.matrices import Array

MOST_CELLS = 1_200_000  # 4.8 MB for one output
# With several outputs a cell is 8 or more weights, and a fit waits on memory. On covtype's seven classes, this many
# cells took 0.6 of the time of MOST_CELLS, for 0.002 of accuracy.
MOST_WIDE_CELLS = 500_000
MOST_WEIGHTS = 16_000_000  # cells x outputs: 64 MB
MOST_CUTS = 512  # in a grid, on average
LARGEST_GRID = 1 << 16  # a cell's number has 16 bits
SMALLEST_HASH = 16  # cells. Two rows share one by chance once in so many grids
ROOM = 4.0  # a hashed grid has up to twice this many cells for each box that rows occupy
TAIL = 0.001  # the share of the rows, at each end of a feature, that may be outliers
REACH = 3.0  # cuts go on for REACH / gamma into a tail, by when the kernel with the other rows has fallen to 0.05


class Drawn(NamedTuple):
    grids: Grids
    gamma: float
    low: Array  # float32. The kernel is that of features which are clipped to low..high
    high: Array
    collisions: float  # the chance that two rows in different boxes share a cell


def cell_limit(outputs: int) -> int:
    return MOST_CELLS if outputs == 1 else min(MOST_WIDE_CELLS, MOST_WEIGHTS // outputs)


def draw(survey: Survey, gamma: float, count: int, outputs: int, seed: int) -> Drawn:
    most_cells = cell_limit(outputs)
    if count * SMALLEST_HASH > most_cells:
        raise CannotBinError(
            f"{count:,} grids need more than the {most_cells:,} cells that a binned model with {outputs:,} "
            f"output(s) may have. Use at most {most_cells // SMALLEST_HASH:,} grids"
        )
    rng = np.random.default_rng(seed)
    tails = np.quantile(survey.sample.X.astype(np.float64), [TAIL, 1 - TAIL], axis=0, method="nearest")
    low = np.maximum(survey.low, tails[0] - REACH / gamma).astype(np.float32)
    high = np.minimum(survey.high, tails[1] + REACH / gamma).astype(np.float32)
    owners, features, cuts = _cuts(low, high, survey.has_between, gamma, count, rng)

    starts, random_keys = np.searchsorted(owners, np.arange(count + 1)), rng.integers(LARGEST_GRID, size=len(cuts))
    place_values, boxes = np.zeros(len(cuts), np.int64), np.ones(count, np.int64)
    _number_boxes(features, starts, place_values, boxes)
    hashed = Grids(features, cuts, random_keys.astype(np.uint16), starts, np.full(count, LARGEST_GRID))
    sizes = _sizes(boxes, _occupied(hashed, survey), most_cells)
    is_exact = boxes <= sizes
    keys = np.where(is_exact[owners], place_values, random_keys).astype(np.uint16)
    return Drawn(replace(hashed, keys=keys, sizes=sizes), gamma, low, high, float(np.mean(~is_exact / sizes)))


def _cuts(
    low: Array, high: Array, has_between: Array, gamma: float, count: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Each cut's grid, feature and value, in that order.

    The cuts lie evenly along the features, and each goes to a random grid. So a grid's own cuts are close to a Poisson
    process of rate gamma, and no stretch of a feature is left with too few by chance.
    """
    spans = high.astype(np.float64) - low
    if (depth := gamma * spans.sum()) > MOST_CUTS:
        raise CannotBinError(
            f"with gamma={gamma:g} each grid would have {depth:,.0f} cuts, and the limit is {MOST_CUTS}: "
            "hardly any two rows would share a cell. Scale the features, or lower gamma"
        )
    ends = np.cumsum(spans)
    places = np.arange(rng.random(), depth * count) / (gamma * count)
    features = np.minimum(np.searchsorted(ends, places, side="right"), len(ends) - 1)
    cuts = (low[features] + (places - (ends - spans)[features])).astype(np.float32)
    cuts = np.clip(cuts, low[features], np.nextafter(high, -np.inf)[features])
    owners = rng.integers(count, size=len(cuts))
    order = np.argsort(owners, kind="stable")
    owners, features, cuts = owners[order], features[order], cuts[order]
    # A second cut between a feature's only two values divides nothing more.
    kept = has_between[features] | (np.diff(owners * len(spans) + features, prepend=-1) > 0)
    return owners[kept], features[kept].astype(np.int32), cuts[kept]


@compiled
def _number_boxes(features: Array, starts: Array, place_values: Array, boxes: Array) -> None:
    """A box's number has a digit for each feature. The count of a grid's boxes stops soon after `LARGEST_GRID`."""
    for grid in range(len(boxes)):
        value = 1
        for at in range(starts[grid], starts[grid + 1]):
            if at > starts[grid] and features[at] != features[at - 1]:
                value = boxes[grid]
            place_values[at] = value
            boxes[grid] = min(boxes[grid] + value, LARGEST_GRID + 1)


def _occupied(hashed: Grids, survey: Survey) -> Array:
    """About how many boxes of each grid hold a row.

    The count grows as a power of the rows. The exponent is the share of the sample's boxes that hold just one row.
    """
    X = read_only(survey.sample.X)
    found, alone = np.zeros((2, len(hashed)), np.int64)
    columns = [lines(X.shape[1], np.float32) for _ in range(0, len(X), BATCH)]
    for number, batch in enumerate(columns):
        load_columns(X, np.arange(number * BATCH, min((number + 1) * BATCH, len(X))), batch)
    workspace = lines(len(columns), np.uint16), np.zeros(LARGEST_GRID, np.int32)
    _count_boxes(Layout.of(hashed), np.array(columns), len(X), *workspace, found, alone)
    return np.asarray(found * (survey.counts.sum() / len(X)) ** (alone / found))


@compiled
def _count_boxes(
    layout: Layout, columns: Array, rows: int, cells: Array, counts: Array, found: Array, alone: Array
) -> None:
    for grid in range(len(found)):
        for batch in range(len(columns)):
            find_cells(layout, grid, grid + 1, columns[batch], min(BATCH, rows - batch * BATCH), cells[batch * BATCH :])
        for cell in cells[:rows]:
            counts[cell] += 1
        boxes = singles = 0
        for cell in cells[:rows]:
            boxes += counts[cell] > 0
            singles += counts[cell] == 1
            counts[cell] = 0
        found[grid], alone[grid] = boxes, singles


def _sizes(boxes: Array, occupied: Array, most_cells: int) -> Array:
    """Powers of two, in proportion to the occupied boxes as far as the limit allows."""
    room = ROOM
    while True:
        wanted = np.minimum(boxes, np.clip(room * occupied, SMALLEST_HASH, LARGEST_GRID))
        sizes = 1 << np.ceil(np.log2(wanted)).astype(np.int64)
        if sizes.sum() <= most_cells:
            return np.asarray(sizes)
        room *= 0.95
