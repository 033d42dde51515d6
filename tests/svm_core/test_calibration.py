import numpy as np
import pytest
from sklearn import linear_model

from svm_core import SVC, LogisticRegression, training
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Partition, Weighting
from svm_core.problems.kinds import classification
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from tests.samples import rare


def test_class_weights_move_the_labels_and_not_the_probabilities():
    (X, y), (new, truth) = rare(4000), rare(20_000, seed=1)
    plain, weighted = (SVC(class_weight="balanced", probability=each).fit(X, y) for each in (False, True))
    chances, labels = weighted.predict_proba(new), weighted.predict(new)
    assert chances[:, 1].mean() == pytest.approx(truth.mean(), rel=0.2)
    np.testing.assert_array_equal(labels, (chances * weighted.class_weight_).argmax(axis=1))
    assert labels[truth == 1].mean() >= plain.predict(new)[truth == 1].mean() - 0.05 > 0.5


@pytest.mark.parametrize("y", [[0, 1], [1, 0], [0, 1, 2], [0, 0, 1, 1]])
def test_probabilities_do_not_invert_a_model_of_few_rows(y):
    X = np.arange(len(y), dtype=float)[:, None]
    assert SVC(C=100, probability=True).fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize("seed", range(6))
def test_on_noise_probabilities_keep_the_order_and_stay_near_the_share(seed):
    draw = np.random.default_rng(seed)
    X, y = draw.normal(size=(400, 4)), np.arange(400) % 4 == 0
    model = SVC(probability=True, random_state=0).fit(X, y)
    chances = model.predict_proba(X)[np.argsort(model.decision_function(X)), 1]
    assert (np.diff(chances) >= 0).all()
    assert np.median(chances) == pytest.approx(0.25, abs=0.05)


def test_the_logistic_estimator_keeps_the_probabilities_of_scikit_learn():
    X, y = rare(1000)
    ours, theirs = (
        kind(class_weight="balanced", tol=1e-8) for kind in (LogisticRegression, linear_model.LogisticRegression)
    )
    np.testing.assert_allclose(ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_folds_in_time_give_useful_probabilities_though_the_class_shares_drift(kernel):
    """With a small C, each fold's intercept jumps to the class that was larger until then."""
    draw, periods = np.random.default_rng(0), np.repeat(np.arange(6)[::-1], 200)
    y = (draw.random(1200) < np.repeat([0.2, 0.8, 0.8, 0.1, 0.7, 0.7], 200)).astype(int)
    X = draw.normal(size=(1200, 2)) + y[:, None]
    arrays = {"X": X, "codes": y, "row_ids": np.arange(1200), "periods": periods}
    halves = [Partition(at, {name: np.split(each, 2)[at] for name, each in arrays.items()}) for at in (0, 1)]
    settings = SvmSettings(Kernel(kernel, 0.5), classification(1e-4))
    classifier, _ = training.train(InMemory(halves), settings, Weighting(np.ones(2)), True, Monitor(), lambda _: None)
    chances = classifier.score(X).probabilities[np.arange(1200), y]
    assert -np.log(chances).mean() < 0.6  # a constant has 0.69, and the true probabilities 0.5
