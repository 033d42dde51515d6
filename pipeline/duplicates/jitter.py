"""Near-duplicates whose numbers differ a little, by noise or by rounding.

Each row is a point. In a real table, the number of pairs of points within a distance grows steadily with that
distance, however close its rows are. Near-duplicates show as a *gap*: many pairs lie within some small distance, and
hardly any more within several times that. They are then hashed by the cells of a grid that is as wide as the gap.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from pipeline.cluster.partitioning import mix
from pipeline.columns.hashing import column_hashes, count_distinct, text_hash
from pipeline.duplicates.near_duplicates import BANDS, NearHash
from svm_core.stored.columns import Column
from svm_core.stored.matrices import Array, is_sparse, squared_norms, to_sparse

DIMENSIONS = 8  # more numbers than this are projected at random, which roughly keeps their distances
RADII = 2.0 ** np.arange(-30, -0.4, 0.5)  # in standard deviations: from under float32's rounding to 0.7
# A gap is three steps of `RADII`, a factor of 2.8. Over it, the pairs of points on a line grow by that factor, and
# those of points that fill more dimensions by more.
GAP_STEPS, MOST_GROWTH = 3, 1.25
ROWS_FOR_NARROW_GAP = 200  # with so many close rows, a gap of one step less is no accident either
WIDEST_CELL = 0.5  # in standard deviations. Wider cells chain a thousand unrelated rows of six columns together
NEIGHBOURS = 16  # a row with so many close ones lies in a crowd, and not among its duplicates
OTHER_SCALE = 8  # a column whose outliers stretch it by more than this is worth a second search
_NULL, _LARGEST = -1e6 * np.pi, 1e15  # as coordinates: one that no value has, and one that float64 counts up to


@dataclass(frozen=True)
class GridHash(NearHash):
    """Each band is a grid with another offset, so that a cell's edge parts two close rows in only some of them."""

    widths: Array  # of a cell, in each column's own unit

    kind, difference = "grid", "a small change in their numbers"

    def bands(self, columns: Mapping[str, Column]) -> Array:
        points = _points({name: columns[name] for name in self.columns.tolist()}, self.widths)
        bands = np.zeros((len(points), BANDS), np.uint64)
        for axis, coordinates in enumerate(points.T):
            offsets = mix(np.arange(BANDS), axis) / 2.0**64
            bands = mix(bands + np.floor(coordinates[:, None] + offsets).astype(np.int64).view(np.uint64))
        return bands


def find_jitter(columns: Mapping[str, Column], others: Array, least_pairs: float) -> tuple[GridHash, Array] | None:
    """Returns a hash for the near-duplicates among these distinct rows and (pairs, 2) of them, or None.

    `columns` are numbers or vectors. `others` is each row's hash in the other columns, in which duplicates are equal.
    """
    columns = dict(sorted(columns.items()))
    apart = np.unique(others, return_inverse=True)[1] * 100.0  # a further axis, on which unequal rows are far apart
    robust, plain = np.array([_scales(column) for column in columns.values()]).T
    # Outliers would hide all other differences in their column. But without them, only jitter is left of a rare flag.
    found = _find_at_scales(columns, robust, apart, least_pairs)
    if found is None and (plain > OTHER_SCALE * robust).any():
        return _find_at_scales(columns, plain, apart, least_pairs)
    return found


def _find_at_scales(
    columns: Mapping[str, Column], scales: Array, apart: Array, least_pairs: float
) -> tuple[GridHash, Array] | None:
    """Does the search of `find_jitter`, with each column measured in one of the `scales`."""
    points = np.column_stack([_points(columns, scales), apart])
    tree = KDTree(points, balanced_tree=False)  # which is searched faster where columns have few values
    distances, neighbours = tree.query(points, NEIGHBOURS + 1, distance_upper_bound=RADII[-1])
    distances, neighbours = distances[:, 1:], neighbours[:, 1:]  # the nearest is the row itself

    gap = _last_gap(distances, GAP_STEPS, least_pairs)
    gap = gap or _last_gap(distances, GAP_STEPS - 1, max(least_pairs, ROWS_FOR_NARROW_GAP))
    if gap is None:
        return None
    start, end = gap
    rows = np.flatnonzero((distances[:, 0] <= start) & (distances[:, -1] > start))
    pairs = np.unique(np.sort(np.column_stack([rows, neighbours[rows, 0]]), axis=1), axis=0)
    if _steps_recur(columns, pairs):
        return None
    width = min(_power_of_two(2 * np.sqrt(start * end)), WIDEST_CELL)
    return GridHash(np.array(list(columns)), width * scales), pairs


def _steps_recur(columns: Mapping[str, Column], pairs: Array) -> bool:
    """Tells whether the pairs differ by the same few values again and again, as on a grid. Noise is new each time."""
    steps = np.zeros(len(pairs), np.uint64)
    for name, column in columns.items():
        first, second = column_hashes(column, name, rounded=False)[pairs.T]
        steps += (first + second) * (first != second)
    return 2 * count_distinct(steps) < len(pairs)


def _last_gap(distances: Array, gap_steps: int, least_pairs: float) -> tuple[float, float] | None:
    """Returns the radii at which the last gap starts and ends. `distances` is (rows, NEIGHBOURS), nearest first."""
    steps = RADII.searchsorted(distances)  # the first radius that holds each neighbour
    pairs = np.cumsum(np.bincount(steps.ravel(), minlength=len(RADII)))  # within each radius, counted from both rows
    for start in reversed(range(len(RADII) - gap_steps)):
        end = start + gap_steps
        close = steps[:, 0] <= start
        uncrowded = np.count_nonzero(close & (steps[:, -1] > end))
        if uncrowded >= max(least_pairs, np.count_nonzero(close) / 2) and pairs[end] <= MOST_GROWTH * pairs[start]:
            nearest = steps[close, 0]
            return RADII[int(np.quantile(nearest, 0.98, method="higher"))], RADII[end]
    return None


def _scales(column: Column) -> tuple[float, float]:
    """Returns roughly the column's standard deviation, with and without clipping 1% on each side."""
    with np.errstate(over="ignore", invalid="ignore"):
        rows = column[np.isfinite(squared_norms(column))].astype(np.float64)
        if not rows.shape[0]:
            return 1.0, 1.0
        if is_sparse(rows) or rows.shape[1] > 1:
            mean = np.asarray(rows.mean(axis=0)).ravel()
            plain = robust = np.sqrt(squared_norms(rows).mean() - mean @ mean)
        else:
            plain, robust = rows.std(), np.clip(rows, *np.quantile(rows, [0.01, 0.99])).std()
    return _power_of_two(robust or plain), _power_of_two(plain)


def _power_of_two(size: float) -> float:
    """Rounds to a power of two, so that a few new rows seldom change the grid, and with it the split."""
    return float(2.0 ** np.round(np.log2(size))) if 0 < size < np.inf else 1.0


def _points(columns: Mapping[str, Column], units: Array) -> Array:
    """Returns the rows as points, (rows, up to DIMENSIONS), with each column measured in its unit."""
    few = sum(column.shape[1] for column in columns.values()) <= DIMENSIONS
    parts = ((name, _scaled(column, unit)) for (name, column), unit in zip(columns.items(), units, strict=True))
    if few:
        return np.hstack([part.toarray() if is_sparse(part) else part for _, part in parts])
    return np.asarray(sum(_projected(part, name) for name, part in parts))


def _scaled(column: Column, unit: float) -> Column:
    """Divides the column by its unit, and puts its nulls far from all values."""
    with np.errstate(over="ignore"):
        values = (column.data if is_sparse(column) else column).astype(np.float64) / unit
    values = np.where(np.isnan(values), _NULL, values.clip(-_LARGEST, _LARGEST))
    return to_sparse((values, column.indices, column.indptr), column.shape) if is_sparse(column) else values


def _projected(column: Column, name: str) -> Array:
    """Projects the column to `DIMENSIONS`. The Gaussian weights are hashes, and so need not be stored."""
    positions = np.arange(column.shape[1]) if not is_sparse(column) else np.unique(column.indices)
    bits = mix(positions[:, None].astype(np.int64) * DIMENSIONS + np.arange(DIMENSIONS), text_hash(name))
    weights = ndtri(((bits >> np.uint64(12)) + 0.5) / 2.0**52) / np.sqrt(DIMENSIONS)
    return np.asarray((column[:, positions] if is_sparse(column) else column) @ weights)
