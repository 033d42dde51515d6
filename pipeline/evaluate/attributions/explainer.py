"""A model's attributions: which margins make its score, and which method gives their Shapley values."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pipeline.evaluate.attributions.background import marginals_of, offsets_of, typical_row
from pipeline.evaluate.attributions.expansions import Margins, expansion_of
from pipeline.evaluate.attributions.permutations import DRAWS, Permutations
from pipeline.evaluate.crosses import CrossedRows, cross_features
from svm_core.stored.class_model import ClassModel
from svm_core.stored.columns import Column
from svm_core.stored.matrices import Array, Matrix, to_sparse
from svm_core.stored.model import Model
from svm_core.stored.regression_model import RegressionModel
from svm_core.threads import run_each

BLOCK_VALUES = 1 << 20  # of the largest array that a thread holds for a block of rows, unless one row needs more
ROUNDING = 1e-13  # an attribution under this share of the baseline is rounding, and has no sign
# For `row_work`. A kernel value costs about 20 multiply-adds, most of them in `exp2`. A hyperplane's steps are taken in
# NumPy, where one costs as much as some 32 kernel values.
STEP_COST, LEAST_SIZE = 20, 32


class Attributions(NamedTuple):
    baseline: Array  # for each row, the mean score in the background
    values: Array  # (rows, columns). With the baseline they add up to the score


class Explainer:
    """Works out the background once, and then gives the attributions of any rows."""

    def __init__(self, model: Model) -> None:
        self.model, self._expansion, self._offsets = model, expansion_of(model), offsets_of(model)
        marginals = marginals_of(model)
        self.typical_row = typical_row(model, marginals)
        self._margin_count = len(model.classes) - 1 if isinstance(model, ClassModel) else 1
        nonlinear = self._margin_count > 1 or (isinstance(model, RegressionModel) and model.logarithm is not None)
        self.is_exact = self._expansion.has_closed_form and not nonlinear and not cross_features(model.preprocessor)
        if self.is_exact:
            self._means = self._expansion.background_means(marginals)
        else:
            self._permutations = Permutations(model.preprocessor, self._expansion, marginals)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker builds its own, because the arrays are laid out for one processor's SIMD width."""
        return Explainer, (self.model,)

    @property
    def row_work(self) -> float:
        """About the multiply-adds of one row's attributions, if it shares nothing with other rows."""
        walk = 2 * (len(self._offsets) + 1) * max(self._expansion.size, LEAST_SIZE) * (STEP_COST + self._margin_count)
        return float((walk + self._expansion.term_work) * (1 if self.is_exact else DRAWS))

    def attributions(self, columns: Mapping[str, Column], X: Matrix, scores: Any, threads: int = 1) -> Attributions:
        """Of prepared rows `X`, which come from `columns` and have the model's `scores`."""
        baseline, values = np.empty(X.shape[0]), np.empty((X.shape[0], len(self._offsets)))
        readings = CrossedRows(self.model.preprocessor, columns).readings
        row_values = (len(self._offsets) + 1) * max(self._expansion.size, 2 * self._margin_count, 2 * len(readings))
        most_rows = max(1, BLOCK_VALUES // row_values)

        def explain(margins: Margins, rows: Array) -> None:
            if self.is_exact:
                baseline[rows], values[rows] = self._exact(X[rows], margins)
            else:
                own = {name: each[rows] for name, each in readings.items()}
                baseline[rows], values[rows] = self._permutations.shapley(X[rows], own, margins, self._score, most_rows)

        predicted = scores.codes if self._margin_count > 1 else np.zeros(X.shape[0], int)
        for code in np.unique(predicted):
            rows = np.flatnonzero(predicted == code)
            blocks = np.array_split(rows, min(len(rows), max(threads, -(-len(rows) // most_rows))))
            run_each(partial(explain, self._margins_for(code)), blocks, threads)
        if not np.isfinite(values).all():
            raise OverflowError("a reason's effect overflows: a row is far outside the range of the training data")
        values[np.abs(values) <= ROUNDING * np.abs(baseline)[:, None]] = 0
        return Attributions(baseline, values)

    def _margins_for(self, predicted: int) -> Margins:
        contrast = self._contrast(predicted)
        intercepts = contrast @ self.model.machine.intercepts
        return Margins(self._expansion.weights(contrast), intercepts, self._offsets @ contrast.T)

    def _contrast(self, predicted: int) -> Matrix:
        """(margins, outputs). Beyond two classes, there is a margin of the predicted class over each of the others."""
        if not isinstance(self.model, ClassModel):
            return to_sparse(np.ones((1, 1)))
        rule = self.model.classifier
        if rule.n_classes == 2:
            return to_sparse(np.array([[1.0 if rule.positive else -1.0]]))
        if rule.pairwise:
            outputs, is_second = np.nonzero(rule.pairs == predicted)
            entries = (2.0 * is_second - 1, outputs, np.arange(len(outputs) + 1))
            return to_sparse(entries, (len(outputs), len(rule.pairs)))
        each = np.eye(rule.n_classes)
        return to_sparse(each[predicted] - np.delete(each, predicted, axis=0))

    def _score(self, margins: Array) -> Array:
        """From margins on the last axis, with their intercepts."""
        if isinstance(self.model, RegressionModel):
            return self.model.scores_of(margins.reshape(-1, 1)).score.reshape(margins.shape[:-1])
        return np.asarray(margins.min(axis=-1))

    def _exact(self, X: Matrix, margins: Margins) -> Attributions:
        mean, values = self._expansion.exact(self._expansion.terms(X), self._means, margins.weights)
        mean, values = mean + margins.offsets.sum() + margins.intercepts, values - margins.offsets[:, 0]
        baseline = self._score(mean)
        if isinstance(self.model, RegressionModel):
            values = _in_targets_unit(self.model, float(mean.item()), values)
        return Attributions(np.full(len(values), baseline), values)


def _in_targets_unit(model: RegressionModel, mean: float, values: Array) -> Array:
    """Where the lower limit has cut a prediction off, its row's attributions all shrink by one factor."""
    values, baseline = model.scale * values, model.scale * mean + model.shift
    if not model.non_negative:
        return values
    totals = values.sum(axis=1)
    cut = (np.minimum(baseline + totals, baseline) < 0) & (totals != 0)
    values[cut] *= ((np.maximum(baseline + totals[cut], 0) - max(baseline, 0)) / totals[cut])[:, None]
    return values
