"""Target encoding: the target's mean at each value of a column, shrunk towards a prior by empirical Bayes.

It puts a category's many values in an order, and finds spikes at single values of a number. The rows that share a mean
form a *cell*. A cell's prior is the mean of its *block*: all cells for a category, and the neighbouring values for a
number.

The functions take *sums*, an array (terms, ..., cells). The terms are the rows' weights, then each weighted target,
then each weighted target's square. Sums add up across chunks of rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pipeline.features.quantiles import MOST_KNOTS, constant_feature, knots_of
from pipeline.features.rows import LabelledRows
from pipeline.features.transforms import ENCODING_FOLDS, Feature
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Category, Input
from svm_core.stored.matrices import Array
from svm_core.stored.transforms import PiecewiseLinear, nearest

# In standard errors. Under a normal law, chance passes 4 in one test of 30,000, and 3 in one of 700.
LEAST_EFFECT_Z, LEAST_STABILITY_Z = 4.0, 3.0
FEW_CATEGORIES = 8  # one-hot columns are enough for so few. Set by hand on the quality suite
LEAST_REPEATS = 2  # rows for each value of a number, so that most have another row to learn from
MOST_STRETCH = (
    4.0  # a fold takes at most half of a class away, which halves the means and shrinks them about as much again
)


class Cells(Protocol):
    """A way to put rows into cells."""

    @property
    def spec(self) -> Input:
        """The column that the encoding is a feature of."""

    @property
    def blocks(self) -> Array:
        """Each cell's block."""

    def of(self, columns: Mapping[str, Column]) -> Array:
        """Returns each row's cell."""

    def means(self, sums: Array) -> tuple[Array, float]:
        """Returns what `shrunk_means` does, for one target's sums."""

    def source(self, means: Array, null_places: Mapping[str, int]) -> PiecewiseLinear:
        """Returns the map from values to means. `null_places` has the category that each column's null counts as."""


@dataclass(frozen=True)
class ValueCells:
    """A cell for each value of one column, and a last one for null."""

    spec: Input
    values: Array  # rising. Any other value counts as the nearest
    blocks: Array

    def of(self, columns: Mapping[str, Column]) -> Array:
        return nearest(self.values, self.spec.readings(columns[self.spec.name])[:, 0])

    def means(self, sums: Array) -> tuple[Array, float]:
        return shrunk_means(sums, self.blocks)

    def source(self, means: Array, null_places: Mapping[str, int]) -> PiecewiseLinear:
        return PiecewiseLinear(0, self.values, means[:-1], float(means[null_places.get(self.spec.name, -1)]))


def category_cells(spec: Category) -> ValueCells | None:
    """Returns a cell for each category and one for unknown ones, or None if there are few."""
    count = len(spec.categories)
    return ValueCells(spec, np.arange(count + 1.0), np.zeros(count + 2, int)) if count > FEW_CATEGORIES else None


def number_cells(spec: Input, values: Array) -> ValueCells | None:
    """Returns a cell for each value, or None unless the values repeat and are too many to have a knot each."""
    knots, distinct = knots_of(values), np.unique(values[~np.isnan(values)]).astype(np.float64)
    if not MOST_KNOTS < len(distinct) < np.sum(~np.isnan(values)) / LEAST_REPEATS or len(knots) < 2:
        return None
    return ValueCells(spec, distinct, np.append(knots.searchsorted(distinct), len(knots) + 1))


def sums_by_fold(cells: Sequence[Cells], rows: LabelledRows) -> list[Array]:
    """Returns the sums (terms, folds, cells) for each of `cells`."""
    terms = np.column_stack([np.ones(len(rows)), rows.targets, rows.targets**2]).T
    terms = terms * (1.0 if rows.weights is None else rows.weights)
    folds, found = (rows.groups % ENCODING_FOLDS).astype(int), []
    for each in cells:
        places, size = folds * len(each.blocks) + each.of(rows.columns), ENCODING_FOLDS * len(each.blocks)
        found.append(np.array([np.bincount(places, term, size).reshape(ENCODING_FOLDS, -1) for term in terms]))
    return found


@dataclass(frozen=True)
class TargetEncoder:
    """One target's means in the cells of one column or cross."""

    cells: Cells
    target: int
    by_fold: Array  # the sums (3, folds, cells) of all the training rows
    mean_weight: float  # of a training row. The sums are divided by it, so that their first term counts rows
    null_places: Mapping[str, int]

    @classmethod
    def of(cls, cells: Cells, target: int, sums: Array, rows: int, null_places: Mapping[str, int]) -> "TargetEncoder":
        mean_weight = float(sums[0].sum()) / rows
        return cls(cells, target, _of_target(sums, target) / mean_weight, mean_weight, null_places)

    def feature(self, sample: LabelledRows) -> Feature | None:
        """Returns None unless the means pass two tests: they differ by more than chance, and they predict other folds.

        The feature's knots are the quantiles of the means over `sample`.
        """
        means, significance = self.cells.means(self.by_fold.sum(axis=1))
        if significance <= LEAST_EFFECT_Z or _out_of_fold_gain(self.by_fold, self.cells.blocks) <= 0:
            return None
        knots, name = knots_of(means[self.cells.of(sample.columns)]), self.cells.spec.name
        if len(knots) < 2:
            return constant_feature(name)
        source, *out_of_fold = self._sources(self._means(self.by_fold))
        feature = Feature.evenly_weighted(name, source, knots)
        return replace(feature, out_of_fold=tuple(out_of_fold), sources_without=self.sources_without)

    def sources_without(self, rows: LabelledRows) -> list[PiecewiseLinear]:
        """The means keep their centre and spread, so that they still suit the feature's knots.

        Those would otherwise move where `rows` hold much of a rare class.
        """
        theirs = _of_target(sums_by_fold([self.cells], rows)[0], self.target) / self.mean_weight
        means, counts = self._means(self.by_fold - theirs), self.by_fold[0].sum(axis=0)
        centre, spread = _centre_and_spread(means[0], counts)
        old_centre, old_spread = _centre_and_spread(self.cells.means(self.by_fold.sum(axis=1))[0], counts)
        stretch = min(old_spread / spread, MOST_STRETCH) if spread else 1.0
        return self._sources(old_centre + (means - centre) * stretch)

    def _means(self, by_fold: Array) -> Array:
        """Returns the cells' means over all the folds, and then without each fold."""
        whole = by_fold.sum(axis=1)
        parts = [whole, *(whole - by_fold[:, fold] for fold in range(ENCODING_FOLDS))]
        return np.array([self.cells.means(sums)[0] for sums in parts])

    def _sources(self, means: Array) -> list[PiecewiseLinear]:
        return [self.cells.source(each, self.null_places) for each in means]


def _centre_and_spread(means: Array, counts: Array) -> tuple[float, float]:
    centre = np.average(means, weights=counts)
    return float(centre), float(np.sqrt(np.average((means - centre) ** 2, weights=counts)))


def significance_of(cells: Cells, sums: Array) -> float:
    """Returns how clearly some target's means differ between the cells, in standard errors. `sums` are by fold."""
    return max(cells.means(_of_target(sums, target).sum(axis=1))[1] for target in range(len(sums) // 2))


def usable_targets(cells: Cells, sample: LabelledRows) -> list[int]:
    """Returns all the targets, or for rows in time only those whose means are stable.

    Cross-validation could not tell, because a validation row's encoding comes partly from its own period.
    """
    halves = sample.halves_in_time()
    if halves is None:
        return list(range(sample.targets.shape[1]))
    (sums,) = sums_by_fold([cells], replace(sample, weights=sample.relative_weights, groups=halves))
    return stable_targets(sums[:, 0], sums[:, 1], cells.blocks)


def stable_targets(earlier: Array, later: Array, blocks: Array) -> list[int]:
    """Returns the targets whose earlier means predict the later rows. Both are sums with a mean weight of one.

    The means must lower the later squared error, and the two periods must agree in significantly many cells. That test
    counts cells and not rows, because all the rows of a cell share its passing luck.
    """
    found = []
    for target in range(len(earlier) // 2):
        first, second = _of_target(earlier, target), _of_target(later, target)
        before, after = (shrunk_means(each, blocks)[0] - _block_means(each, blocks) for each in (first, second))
        agreement = before * after
        if _gain(first, second, blocks) > 0 and agreement.sum() > LEAST_STABILITY_Z * np.linalg.norm(agreement):
            found.append(target)
    return found


def shrunk_means(sums: Array, blocks: Array) -> tuple[Array, float]:
    """Returns the cells' empirical Bayes means, and the F-test of their differences within blocks, in standard errors.

    `sums` is (3, cells), for one target.
    """
    count, total, squares = sums
    block_count, filled = np.bincount(blocks, count), count > 1e-9
    prior = _block_means(sums, blocks)
    excess, freedom = total - prior * count, filled.sum() - np.sum(block_count > 1e-9)
    if freedom < 1:
        return prior, 0.0
    within = (squares.sum() - np.sum(total[filled] ** 2 / count[filled])) / max(count.sum() - filled.sum(), 1)
    ratio = np.sum(excess[filled] ** 2 / count[filled]) / freedom / max(within, 1e-12)
    prior_rows = max(count.sum() / filled.sum() / max(ratio - 1, 1e-6), 1)
    return prior + excess / (count + prior_rows), float((ratio - 1) * np.sqrt(freedom / 2))


def _out_of_fold_gain(by_fold: Array, blocks: Array) -> float:
    """Returns how much the cells' means lower the squared error of rows in other folds, beside their blocks' means.

    The F-test takes the rows to be independent, so it passes any column that is constant within a customer. Such an
    encoding would leak: a block's mean without a row's fold falls as that row's own target rises.
    """
    whole = by_fold.sum(axis=1)
    return sum(_gain(whole - by_fold[:, fold], by_fold[:, fold], blocks) for fold in range(ENCODING_FOLDS))


def _gain(fitted: Array, validated: Array, blocks: Array) -> float:
    """Returns how much the cell effects of some rows lower the squared error of others, around their own blocks."""
    effects = shrunk_means(fitted, blocks)[0] - _block_means(fitted, blocks)
    count, excess = validated[0], validated[1] - validated[0] * _block_means(validated, blocks)
    return float(np.sum(2 * effects * excess - count * effects**2))


def _of_target(sums: Array, target: int) -> Array:
    return sums[[0, 1 + target, 1 + len(sums) // 2 + target]]


def _block_means(sums: Array, blocks: Array) -> Array:
    """Returns the mean of each cell's block. A block without rows has the mean of all."""
    count, total, _ = sums
    totals = np.bincount(blocks, total) + total.sum() / max(count.sum(), 1) * 1e-6
    return np.asarray((totals / (np.bincount(blocks, count) + 1e-6))[blocks])
