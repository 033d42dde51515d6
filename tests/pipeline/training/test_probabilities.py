"""Probabilities of a trained model."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from pipeline import AutoSVC, load_model
from pipeline.config.loading import load_config
from pipeline.training import fitting
from pipeline.training.in_memory import train_in_memory
from tests.outputs import artifacts, predictions
from tests.samples import frame_of, noisy, payments, rare, write

CURVE = "model.calibration=curve"


def fitted(frame, folder, *settings):
    config = load_config([f"data.train={write(frame, folder / 'a.parquet')}", "data.holdout=0", *settings])
    return train_in_memory(config, None, 1).model


def true_chances(X, share=0.04):
    """Of `rare`, by Bayes' rule."""
    return expit(X @ [1.5, 0.7, 0] - (1.5**2 + 0.7**2) / 2 + np.log(share / (1 - share)))


@pytest.mark.parametrize("kind", ["svm", "logistic", "lda", "perceptron"])
def test_class_weights_and_probabilities_work_together(train, cli, fraud, tmp_path, kind):
    named = "model.kernel=linear" if kind == "svm" else f"model.type={kind}"
    outcome = train(*fraud, named, "model.class_weight=balanced", "model.probability=true")
    scores, _ = predictions(cli, outcome, fraud[1].partition("=")[2], tmp_path)
    share = (pd.read_parquet(fraud[0])["label"] == "fraud").mean()
    assert outcome.metrics["test_recall"] > 0.7
    assert scores["probability_fraud"].mean() == pytest.approx(share, rel=0.2)
    assert ((scores["probability_fraud"] > share) == (scores["prediction"] == "fraud")).all()
    assert scores["score"].corr(scores["probability_fraud"], method="spearman") > 0.999


def test_probabilities_never_invert_a_model_of_two_rows(train, cli, tmp_path):
    rows = write({"x": [0.0, 1.0], "label": [0, 1]}, tmp_path / "a.parquet")
    scores, truth = predictions(cli, train(rows, "data.holdout=0", "model.probability=true"), rows, tmp_path)
    assert scores["prediction"].tolist() == truth.tolist()


@pytest.mark.parametrize(("classes", "settings"), [(2, []), (2, ["model.class_weight=balanced"]), (4, [])])
def test_default_probabilities_change_no_prediction_and_the_config_repeats_them(
    train, tracking, tmp_path, classes, settings
):
    frame, new = (frame_of(*noisy(300, classes=classes, seed=seed)) for seed in (0, 1))
    outcome = train(write(frame, tmp_path / "all.parquet"), "data.holdout=0", *settings, automatic=True)
    found = load_model(outcome.result["model_uri"]).outputs(new)
    assert list(found) == ["prediction", "score", *(f"probability_{each}" for each in range(classes))]
    rival = LogisticRegression().fit(frame.iloc[:, :-1], frame["label"]).predict_proba(new.iloc[:, :-1])
    assert log_loss(new["label"], found.iloc[:, 2:]) < log_loss(new["label"], rival)

    named = str(artifacts(tracking, outcome) / "config.yaml")
    again, without = (
        train_in_memory(load_config([named, *more]), None, 1).model for more in ([], ["model.probability=false"])
    )
    pd.testing.assert_frame_equal(again.predict(new), found, check_exact=True)
    pd.testing.assert_frame_equal(without.predict(new), found[["prediction", "score"]], check_exact=True)


@pytest.mark.parametrize(
    "settings",
    [
        ["model.class_weight=balanced"],  # on a sample with too many positives
        ["model.class_weight=balanced", "model.C=1e-5"],  # whose fold has a quarter of the final model's scale
        ["model.class_weight=balanced", "threshold.maximize=f1", "data.positive=0"],
    ],
)
def test_a_curve_gives_the_true_probabilities(tmp_path, settings):
    model = fitted(frame_of(*rare(40_000)), tmp_path, "model.kernel=linear", CURVE, "model.probability=true", *settings)
    X, y = rare(2000, seed=1)
    assert np.abs(model.predict(frame_of(X, y))["probability_1"] - true_chances(X)).mean() < 0.005


@pytest.mark.parametrize("settings", [[], ["threshold.maximize=f1"]])
def test_a_curve_counts_rows_by_their_weight(tmp_path, settings):
    X, y = rare(16_000, share=0.5)
    frame, named = frame_of(X, y).assign(w=np.where(y, 0.1, 0.9)), ("model.kernel=linear", "model.probability=true")
    found = fitted(frame, tmp_path, *named, CURVE, "data.weight=w", "model.loss=squared_hinge", *settings).predict(
        frame
    )
    assert np.abs(found["probability_1"] - true_chances(X, 0.1)).mean() < 0.02


@pytest.mark.parametrize("y", [[0, 1], [0, 1, 2], [0] * 99 + [1], [0] * 50 + [1] * 49 + [2]])
def test_classes_too_small_for_folds_get_probabilities_near_their_shares(y):
    X = np.array(y)[:, None] + np.random.default_rng(0).normal(0, 0.3, (len(y), 2))
    found = AutoSVC(settings={"model.C": 1, "model.gamma": 1}).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(found.mean(axis=0), np.bincount(y) / len(y), atol=0.05)


def test_very_many_classes_get_probabilities_only_on_request(train, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_CLASSES", 2)
    job = (write(frame_of(*noisy(200, classes=3)), tmp_path / "a.parquet"), "model.kernel=rbf", CURVE)
    assert "test_log_loss" not in train(*job).metrics
    assert "test_log_loss" in train(*job, "model.probability=true").metrics


@pytest.mark.parametrize("positive", ["fraud", "ok"])
@pytest.mark.parametrize("model", ["model.kernel=linear", f"model.kernel=linear {CURVE}", "model.type=logistic"])
def test_a_probability_threshold_agrees_with_its_column_and_with_the_score(tmp_path, model, positive):
    settings = ("model.class_weight=balanced", f"data.positive={positive}", *model.split())
    cut = 0.1 if positive == "fraud" else 0.9
    model = fitted(payments(1500, 0), tmp_path, f"threshold.probability={cut}", *settings)
    found = model.predict(payments(3000, 1))
    flagged = found["prediction"] == positive
    assert 0.02 < flagged.mean() < 0.98
    assert (flagged == (found[f"probability_{positive}"] > cut)).all()
    assert (flagged == (found["score"] > model.classifier.threshold)).all()


def test_the_automatic_model_keeps_a_probability_threshold_in_service(train, tmp_path):
    frame = frame_of(*noisy(300))
    uri = train(write(frame, tmp_path / "a.parquet"), "threshold.probability=0.1", automatic=True).result["model_uri"]
    found = mlflow.pyfunc.load_model(uri).predict(frame)
    assert ((found["prediction"] == 1) == (found["probability_1"] > 0.1)).all()
    assert found["probability_1"].between(0.1, 0.5).any()
