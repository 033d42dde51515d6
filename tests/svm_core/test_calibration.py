import numpy as np
import pytest
from sklearn import linear_model

from svm_core import SVC, LogisticRegression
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
