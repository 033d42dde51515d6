"""What the steps of the automatic search share: the rows, the plan and the log, and validators made of them."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.columns.targets import Classes, Values
from pipeline.config.schema import Recipe
from pipeline.errors import DataError
from pipeline.learners import learner_of
from pipeline.learners.training_set import TrainingSet
from pipeline.search.cross_validation import KERNEL_OVERHEAD, CrossValidator, FoldData
from pipeline.search.folds import Fold, make_folds, trimmed
from pipeline.search.plan import Budget, SearchPlan, Step
from pipeline.search.sample import Sample, draw_sample
from pipeline.search.trials import Scorer, TrialLog

LEAST_ROWS, LEAST_CLASS_ROWS = 60, 10  # to search on: five folds then validate on 12 rows, and on 2 of each class
TABLE_ROW_BYTES = 2000  # the width that a budget's `sample_rows` are meant for, which makes `train`'s sample 32 MB
ORDINARY_FEATURES = 100  # the width that its `fit_rows` are meant for. A wider fit gets the same work, in fewer rows
RARE_CLASS_ROWS = 1200  # that a sample takes of the rarer of two classes: a ROC AUC on half is good to about 0.01


@dataclass(frozen=True)
class SearchContext:
    data: TrainingSet
    plan: SearchPlan
    log: TrialLog

    @property
    def time_input(self) -> str | None:
        """The column of `data.time`, if it may be a feature too."""
        window, inputs = self.data.rows.examples.split.window, self.data.default_preprocessor.inputs
        return next((spec.name for spec in inputs if window and spec.name == window.column), None)

    @property
    def scores_texts(self) -> bool:
        """Whether the table has texts that the model reads as the scores of a linear SVM."""
        return self.plan.requires_transforms and bool(self.data.default_preprocessor.texts)

    def takes(self, step: Step) -> bool:
        return step in self.plan.steps

    def sample_rows(self, budget: Budget, row_bytes: int) -> int:
        """Returns the size of the budget's sample. Rows that are wider than `row_bytes` give a smaller one."""
        affordable = max(1000, int(budget.sample_rows * row_bytes / self.data.rows.row_bytes))
        return min(budget.max_rows or budget.sample_rows, affordable)

    def sample(self, budget: Budget, row_bytes: int = TABLE_ROW_BYTES) -> Sample:
        rows = self.sample_rows(budget, row_bytes)
        oversample = budget.oversample and len(self.data.target.classes) == 2
        least = min(RARE_CLASS_ROWS, rows // 10) if oversample else 0
        return draw_sample(self.data, rows, self.plan.recipe.seed, least)

    def first_sample(self, budget: Budget, row_bytes: int = TABLE_ROW_BYTES) -> tuple["SearchContext", Sample]:
        """Draws a sample, and fits a regression's log transform on it. Both results know that transform."""
        sample = self.sample(budget, row_bytes)
        if not isinstance(sample.target, Values):
            return self, sample
        target = sample.target.with_logarithm(sample.truth, self.data.rows.statistics.labels)
        return replace(self, data=self.data.with_target(target)), replace(sample, target=target)

    def validator(self, name: str, sample: Sample, budget: Budget, linear: bool = False) -> CrossValidator | None:
        """Returns None if the rows are too few to search on. The width of the rows does not limit a `linear` fit."""
        sizes = np.sort(np.bincount(sample.codes))
        if len(sample) < LEAST_ROWS or (isinstance(sample.target, Classes) and sizes[-2] < LEAST_CLASS_ROWS):
            return None
        features = 0 if linear else self.data.rows.row_bytes / 8
        share = np.sqrt((ORDINARY_FEATURES + KERNEL_OVERHEAD) / (features + KERNEL_OVERHEAD))
        try:
            folds = _folds_within(budget, sample, int(budget.fit_rows * min(1, share)), self.plan.recipe.seed)
        except DataError:
            return None
        data = FoldData(sample, folds)
        if self.scores_texts:
            name, data = f"{name} with text scores", data.with_text_scores()
        return CrossValidator(name, self.data.engine, self.log, data) if folds else None

    def scorer(self, validator: CrossValidator, base: Recipe, metric: str | None = None) -> Scorer:
        metric = metric or self._default_metric(base)
        return Scorer(metric, learner_of(base.model).task.directions[metric], validator.validation_rows)

    def _default_metric(self, recipe: Recipe) -> str:
        if not isinstance(self.data.target, Classes):
            return "r2"
        if len(self.data.target.classes) == 2:
            return "roc_auc"
        return "balanced_accuracy" if recipe.model.class_weight else "accuracy"


def _folds_within(budget: Budget, sample: Sample, fit_rows: int, seed: int) -> list[Fold]:
    """A large sample can spare half of its rows for validation. A small one needs more folds, to train on enough."""
    count = budget.folds or (2 if len(sample) >= 2 * fit_rows else 3 if 2 * len(sample) > fit_rows else 5)
    enough = np.inf if budget.folds else min(budget.validation_rows, 2 * fit_rows)
    folds: list[Fold] = []
    for whole in make_folds(sample, count, seed):
        if fold := trimmed(whole, sample, fit_rows):
            folds.append(fold)
        if sum(len(each.validation) for each in folds) >= enough:
            break
    return folds
