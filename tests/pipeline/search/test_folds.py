"""The folds of a search: stratified, with the rows of one id in one fold."""

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold

from pipeline.columns.targets import Classes
from pipeline.search.folds import make_folds
from pipeline.search.sample import Sample
from tests.samples import frame_of, noisy, payments, write


@pytest.mark.parametrize("count", [2, 5])
def test_without_groups_the_folds_are_those_of_scikit_learn(count):
    codes = np.random.default_rng(0).choice(3, 101, p=[0.1, 0.6, 0.3])
    ours = make_folds(Sample((), Classes("label", (0, 1, 2)), {}, codes, None), count, seed=4)
    theirs = StratifiedKFold(count, shuffle=True, random_state=4).split(codes, codes)
    assert [[list(side) for side in fold] for fold in ours] == [[list(side) for side in fold] for fold in theirs]


def customers(count, visits=8):
    """Each customer's rows are nearly equal, so a flexible model learns them by heart."""
    X, y = (np.repeat(each, visits, axis=0) for each in noisy(count, noise=1.5))
    X = X + np.random.default_rng(0).normal(0, 0.01, X.shape)
    return frame_of(X, y).assign(customer=np.repeat(np.arange(count), visits))


def test_a_threshold_and_probabilities_come_from_other_customers(train, tmp_path):
    path, by_heart = write(customers(1000, 4), tmp_path / "a.parquet"), ("model.gamma=0.5", "model.C=100")
    found = train(path, "data.id=customer", *by_heart, "threshold.min_recall=0.8", "model.probability=true").metrics
    assert found["test_recall"] == pytest.approx(0.8, abs=0.13)
    assert found["test_log_loss"] < np.log(2)


def test_a_search_keeps_a_customer_in_one_fold(train, tmp_path):
    path = write(customers(800, 4), tmp_path / "a.parquet")
    outcome = train(path, "data.id=customer", "tune.grid={C: [10], gamma: [0.02, 4]}", command="tune")
    assert outcome.result["best_params"]["gamma"] == 0.02
    assert outcome.result["best_score"] == pytest.approx(outcome.metrics["test_roc_auc"], abs=0.12)


def test_positives_of_one_id_cannot_be_cross_validated(train, fraud, tmp_path):
    frame = payments(1000, 0).assign(who=lambda frame: np.where(frame["label"] == "fraud", -1, frame.index))
    job = (write(frame, tmp_path / "a.parquet"), *fraud[1:], "data.id=who", "model.type=lda")
    assert "too few values of data.id" in train(*job, "threshold.min_recall=0.8", code=5).error
    assert "two values of data.id" in train(*job, "tune.folds=3", command="check", code=3).error
