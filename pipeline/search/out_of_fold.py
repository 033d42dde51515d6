"""A recipe's out-of-fold scores, from rough fits on a bounded sample, as the search makes them.

They depend on the recipe and the training rows alone, and not on the search that led there. So a config that names the
model gets the same ones.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.config.schema import Recipe
from pipeline.errors import DataError
from pipeline.learners.binning import grids_of
from pipeline.learners.training_set import TrainingSet
from pipeline.search import linear_time
from pipeline.search.context import ORDINARY_FEATURES, RARE_CLASS_ROWS
from pipeline.search.cross_validation import (
    KERNEL_OVERHEAD,
    CrossValidator,
    FoldData,
    fit_fold,
    roughly,
)
from pipeline.search.folds import Fold, make_folds
from pipeline.search.plan import TRAIN_BUDGET
from pipeline.search.sample import Sample, draw_sample
from pipeline.search.trials import Score, TrialLog
from pipeline.tasks import task_of
from pipeline.tasks.out_of_fold import FittedFold, FoldRows
from svm_core.monitor import Monitor
from svm_core.partitions.partition import FOLDS
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model
from svm_core.threads import single_threaded_blas

SHARE = 0.25  # of many rows, that a fold is fitted on. An exact kernel then takes a sixteenth of the last fit's time
VALIDATION_ROWS = 5000  # folds are added until they validate on so many, as in the search
MOST_BYTES = 64 << 20  # of the sample, as for the search's largest


class _Sizes(NamedTuple):
    sample_rows: int
    fit_rows: int


def calibrated(model: Model, recipe: Recipe, data: TrainingSet) -> Model:
    """Returns the recipe's fitted model, calibrated by its task. That fits no fold unless it needs one."""
    found: Model = task_of(model).calibrated(model, recipe, partial(out_of_fold, recipe, data))
    return found


def out_of_fold(recipe: Recipe, data: TrainingSet) -> Iterator[FittedFold]:
    """Yields up to five folds. One that cannot be fitted is left out."""
    data = _without_dropped(data, recipe)
    sizes = _sizes(recipe, data)
    least = min(RARE_CLASS_ROWS, sizes.sample_rows // 10) if len(data.target.classes) == 2 else 0
    sample = draw_sample(data, sizes.sample_rows, recipe.seed, least)
    stands_for = data.target.stratum_rows(data.rows.statistics.labels)[: sample.codes.max() + 1]
    stands_for = stands_for / np.maximum(np.bincount(sample.codes), 1)
    for fold in _folds(sample, sizes.fit_rows, recipe.seed):
        train, validation = _sides(recipe, data, sample, fold)
        unseen = _rows(validation, stands_for)
        if found := _fit_and_score(recipe, train, unseen):
            on_fewer = partial(_scores_on_fewer, recipe, train, unseen)
            yield FittedFold(found[0], _rows(train, stands_for), unseen, found[1], len(train) / len(data), on_fewer)


def _fit_and_score(recipe: Recipe, train: Sample, unseen: FoldRows) -> tuple[Model, Any] | None:
    with single_threaded_blas():
        model = fit_fold(_rough(recipe), train)
        try:
            return None if isinstance(model, Score) else (model, unseen.scored_by(model))
        except OverflowError:
            return None


def _scores_on_fewer(recipe: Recipe, train: Sample, unseen: FoldRows, share: float) -> Any:
    found = _fit_and_score(recipe, train.head(int(share * len(train))), unseen)
    return found[1] if found else None


def _without_dropped(data: TrainingSet, recipe: Recipe) -> TrainingSet:
    """A search and a config that names its winner leave different columns in `data`. The model's own are the same."""
    drop, default = recipe.preprocess.drop, data.default_preprocessor
    kept = replace(default, inputs=tuple(spec for spec in default.inputs if spec.name not in drop))
    features = data.features if recipe.preprocess.scale == "learned" else None
    features = features and features.only([each.columns.isdisjoint(drop) for each in features.features])
    rows = replace(data.rows, examples=replace(data.rows.examples, preprocessor=kept))
    return replace(data, rows=rows, features=features)


def _sizes(recipe: Recipe, data: TrainingSet) -> _Sizes:
    """A fit gets the rows of one of the search's, or a share of all if that is more."""
    row_bytes = data.rows.bytes_of(data.preprocessor(recipe.preprocess))
    features = 0 if recipe.model.kernel == "linear" else row_bytes / 8
    narrowness = min(1, np.sqrt((ORDINARY_FEATURES + KERNEL_OVERHEAD) / (features + KERNEL_OVERHEAD)))
    fit_rows = min(max(TRAIN_BUDGET.fit_rows * narrowness, SHARE * len(data)), linear_time.SAMPLE.fit_rows)
    raw_bytes = data.rows.bytes_of(data.default_preprocessor) if data.default_preprocessor.texts else row_bytes
    sample_rows = min(max(fit_rows * FOLDS / (FOLDS - 1), fit_rows + 2 * VALIDATION_ROWS), MOST_BYTES / raw_bytes)
    return _Sizes(max(1000, int(sample_rows)), int(fit_rows))


def _folds(sample: Sample, fit_rows: int, seed: int) -> Iterator[Fold]:
    """Where the sample has more rows than a fit takes, fewer folds validate on more of them."""
    count = int(np.clip(np.ceil(len(sample) / max(len(sample) - fit_rows, 1)), 2, FOLDS))
    try:
        folds = make_folds(sample, count, seed)
    except DataError:
        return
    counts, validated = np.ones(len(sample), bool) if sample.weights is None else sample.weights > 0, 0
    for fold in folds:
        train, validation = (side[counts[side]] for side in fold)
        if len(train) and len(validation) and validated < VALIDATION_ROWS:
            validated += len(validation)
            yield Fold(train[sample[train].first(fit_rows)], validation)


def _sides(recipe: Recipe, data: TrainingSet, sample: Sample, fold: Fold) -> tuple[Sample, Sample]:
    """Returns the fold's rows. No validation row's target shapes a target encoding or a text's scores."""
    own = FoldData(sample, [fold])
    if recipe.preprocess.scale == "learned" and any(kind_for(spec).is_free_text for spec in sample.inputs):
        own = own.with_text_scores()
    features = CrossValidator("out of fold", data.engine, TrialLog(Monitor()), own).by_fold(data.features)
    return replace(own, features=features).sides(0)


def _rough(recipe: Recipe) -> Recipe:
    """It keeps its own limit on the steps. A candidate's would leave a slow named model without a fold."""
    grids = grids_of(recipe.model)
    return roughly(recipe, grids=min(grids, linear_time.TRIAL_GRIDS)) if grids else roughly(recipe)


def _rows(sample: Sample, stands_for: Array) -> FoldRows:
    weights = stands_for[sample.codes] * (1.0 if sample.weights is None else sample.weights)
    return FoldRows(sample.columns, sample.truth, weights, sample.times)
