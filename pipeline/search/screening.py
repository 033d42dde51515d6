"""Univariate screening of a table with too many columns to learn transforms on."""

from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from pipeline.columns.kinds import kind_for
from pipeline.columns.statistics import Moments
from pipeline.duplicates.rule import VALUES
from pipeline.features.initial import can_learn_transforms
from pipeline.features.target_encoding import ValueCells, sums_by_fold
from pipeline.search import imbalance, regression
from pipeline.search.candidate import Candidate
from pipeline.search.context import SearchContext
from pipeline.search.cross_validation import CrossValidator
from pipeline.search.plan import Step
from pipeline.search.transforms import table_sums
from pipeline.search.trials import Trial
from svm_core.stored.matrices import Array

MOST_KEPT = 128  # about `ORDINARY_FEATURES`, so that the search gets its whole budget of rows
FALSE_DISCOVERY_RATE = 0.05  # the customary level, and the default of scikit-learn's SelectFdr
MARGIN = 0.03  # of the validation error, that the plain model may lose by the screening


def screened_out(context: SearchContext) -> list[str]:
    """Returns the numbers that go least with the target, if the plain RBF model can do without them.

    It cannot where the signal is spread over all the columns, as over pixels.
    """
    data, plan = context.data, context.plan
    preprocessor = data.default_preprocessor
    is_open = context.takes(Step.SCREENING) and context.takes(Step.LEARNED_TRANSFORMS)
    if not is_open or preprocessor.sparse or can_learn_transforms(preprocessor):
        return []
    numbers = [spec for spec in preprocessor.inputs if kind_for(spec).is_scalar]
    if len(numbers) <= MOST_KEPT:
        return []
    context, sample = context.first_sample(plan.transform_budget)
    cells = [
        ValueCells(spec, _low_middle_high(data.rows.statistics.columns[spec.name]), np.zeros(4, int))
        for spec in numbers
    ]
    validator = context.validator("screening", sample, plan.transform_budget)
    if validator is None:
        return []
    names = np.array([spec.name for spec in numbers])
    sums = np.sum(table_sums(context.data, sample, cells), axis=2)
    # Duplicates and unequal weights make the rows count for fewer. The divisor is Kish's design effect.
    rows = min(len(data), data.rows.seen.row_hashes[VALUES].count) / np.mean(sample.labelled.relative_weights**2)
    if not len(kept := _discoveries(_p_values(sums, rows))):
        return []

    shared = regression.default_aim(plan, data) | imbalance.class_weights(plan, data)
    plain, scores = Candidate(kernel="rbf", scale="auto") | shared, []
    for number, fold in enumerate(validator.data.folds):  # each chooses its columns without its validation rows
        theirs = sample[np.unique(fold.validation)].labelled
        p_values = _p_values(sums - np.sum(sums_by_fold(cells, theirs), axis=2), rows * (1 - len(theirs) / len(data)))
        others = np.delete(names, np.append(_discoveries(p_values), p_values.argmin()))
        (trial,) = _on_one_fold(validator, number).evaluate(plan.recipe, [replace(plain, drop=others.tolist())])
        scores += trial.scores
    (whole,) = validator.evaluate(plan.recipe, [plain])
    needs_all = context.scorer(validator, plan.recipe).beats(whole, Trial(plain, scores), MARGIN)
    return [] if needs_all else sorted(np.delete(names, kept).tolist())


def _p_values(sums: Array, rows: float) -> Array:
    """Returns each column's p-value in a one-way analysis of variance, with Bonferroni's correction over the targets.

    `sums` is (columns, terms, cells), as in a target encoding.
    """
    weights, (totals, squares) = sums[:, :1], np.split(sums[:, 1:], 2, axis=1)
    filled = weights > 1e-9 * weights.max()
    of_the_mean = totals.sum(axis=2) ** 2 / weights.sum(axis=2)
    between = np.sum(filled * totals**2 / np.where(filled, weights, 1), axis=2) - of_the_mean
    explained = np.clip(between / np.maximum(squares.sum(axis=2) - of_the_mean, 1e-9 * weights.max()), 0, 1 - 1e-12)
    cells = filled.sum(axis=2)
    among, within = np.maximum(cells - 1, 1), np.maximum(rows - cells, 1)
    tails = fdtrc(among, within, explained / among / ((1 - explained) / within))
    return np.asarray(tails.min(axis=1) * tails.shape[1])


def _discoveries(p_values: Array) -> Array:
    """Returns the positions of the best columns that pass the Benjamini-Hochberg procedure."""
    order = np.argsort(p_values, kind="stable")
    ranks = np.arange(1, len(order) + 1)
    passed = ranks[p_values[order] <= FALSE_DISCOVERY_RATE * ranks / len(order)].max(initial=0)
    return order[: min(passed, MOST_KEPT)]


def _on_one_fold(validator: CrossValidator, number: int) -> CrossValidator:
    data, one = validator.data, slice(number, number + 1)
    data = replace(data, folds=data.folds[one], own_columns=data.own_columns[one])
    return replace(validator, name=f"{validator.name}, fold {number}", data=data)


def _low_middle_high(moments: Moments) -> Array:
    """Three cells also show an effect that falls and rises again. A rare flag's two values lie in two of them."""
    spread = np.sqrt(moments.squares[0] / moments.count[0]) or 1.0
    return np.asarray(moments.mean[0] + spread * np.array([-1, 0, 1]))
