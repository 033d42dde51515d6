"""A recipe's out-of-fold scores."""

import numpy as np
import pandas as pd
import pytest

from pipeline.search.out_of_fold import out_of_fold
from pipeline.search.running import run_search
from tests.pipeline.searched import context_of


def folds_of(frame, folder, *settings):
    with context_of(frame, folder, *settings) as context:
        result = run_search(context.data, context.plan, context.log)
        return list(out_of_fold(result.recipe(context.plan.recipe), result.data))


def noise(rows):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)), columns=["a", "b", "label"])


def test_each_row_of_a_small_table_is_scored_once_by_a_model_that_did_not_fit_it(tmp_path):
    frame = noise(200)
    folds = folds_of(frame, tmp_path, "model.type=svr", "model.gamma=100", "model.C=100")
    truth = np.concatenate([fold.validation.truth for fold in folds])
    np.testing.assert_array_equal(np.sort(truth), np.sort(frame["label"]))
    assert abs(np.corrcoef(truth, np.concatenate([fold.scores.score for fold in folds]))[0, 1]) < 0.2
    assert np.corrcoef(folds[0].train.truth, folds[0].train.scored_by(folds[0].model).score)[0, 1] > 0.9


def test_an_oversampled_class_is_weighted_back(tmp_path):
    frame = noise(40_000).assign(label=lambda rows: rows["a"] + rows["label"] > 2.8)
    (fold,) = folds_of(frame, tmp_path, "model.kernel=linear")
    assert fold.validation.truth.mean() > 1.5 * frame["label"].mean()  # half of the negatives, and every positive
    share = np.average(fold.validation.truth, weights=fold.validation.weights)
    assert share == pytest.approx(frame["label"].mean(), rel=0.01)


def test_folds_in_time_train_on_earlier_rows_and_the_latest_comes_first(tmp_path):
    frame = noise(400).assign(day=pd.date_range("2024-01-01", periods=400))
    folds = folds_of(frame, tmp_path, "model.type=svr", "model.kernel=rbf", "data.time=day", "data.test_last=10d")
    assert all(fold.train.times.max() < fold.validation.times.min() for fold in folds)
    starts = [fold.validation.times.min() for fold in folds]
    assert len(starts) == 5
    assert starts == sorted(starts, reverse=True)


def test_too_few_rows_give_no_fold(tmp_path):
    assert folds_of(noise(3), tmp_path, "model.type=svr", "model.kernel=rbf") == []
