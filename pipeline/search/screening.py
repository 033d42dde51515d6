"""Univariate screening of a table with too many columns to learn transforms on."""

from dataclasses import replace

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.columns.statistics import Moments
from pipeline.features.initial import can_learn_transforms
from pipeline.features.target_encoding import ValueCells, significance_of
from pipeline.search import imbalance, regression
from pipeline.search.candidate import Candidate
from pipeline.search.context import SearchContext
from pipeline.search.plan import Step
from pipeline.search.transforms import table_sums
from svm_core.stored.matrices import Array

MOST_KEPT = 128  # about `ORDINARY_FEATURES`, so that the search gets its whole budget of rows
LEAST_SIGNIFICANCE = 3.0  # standard errors of an F-test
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
    significance = np.array(list(map(significance_of, cells, table_sums(context.data, sample, cells))))
    kept = np.argsort(-significance, kind="stable")[: min(MOST_KEPT, np.sum(significance > LEAST_SIGNIFICANCE))]
    unwanted = sorted(numbers[at].name for at in np.delete(np.arange(len(numbers)), kept))
    validator = context.validator("screening", sample, plan.transform_budget)
    if validator is None or not len(kept):
        return []
    shared = regression.default_aim(plan, data) | imbalance.class_weights(plan, data)
    plain = Candidate(kernel="rbf", scale="auto") | shared
    whole, narrow = validator.evaluate(plan.recipe, [plain, replace(plain, drop=unwanted)])
    return [] if context.scorer(validator, plan.recipe).beats(whole, narrow, MARGIN) else unwanted


def _low_middle_high(moments: Moments) -> Array:
    """Three cells also show an effect that falls and rises again. A rare flag's two values lie in two of them."""
    spread = np.sqrt(moments.squares[0] / moments.count[0]) or 1.0
    return np.asarray(moments.mean[0] + spread * np.array([-1, 0, 1]))
