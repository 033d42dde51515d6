from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import r2_score

from pipeline import load_model
from tests.samples import curved, frame_of, noisy, shared, write

RBF = "model.kernel=rbf"  # a search might choose a linear model, which has nothing to compact


@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        (2, ["threshold.value=0.4", "model.probability=true", "data.positive=0"]),
        (4, ["model.kernel=poly", "model.coef0=1"]),
        (None, ["model.type=svr"]),
        (None, ["model.type=one_class", "model.nu=0.3", "data.features=x0,x1,x2", "data.label=none"]),
    ],
)
def test_the_small_model_agrees_with_the_exact_one_on_new_rows(train, tracking, name, tmp_path, classes, settings):
    def rows(count, seed):
        frame = frame_of(*(noisy(count, 3, classes, seed) if classes else curved(count, 3, seed)))
        return frame.assign(none=0) if "data.label=none" in settings else frame

    outcome = train(write(rows(5000, 0), tmp_path / "rows.parquet"), "compact.agreement=0.99", *settings)
    small, exact = (
        load_model(outcome.result["model_uri"]),
        load_model(Path(outcome.result["plots"]).parent / "exact_model"),
    )
    ours, theirs = (model.predict(rows(5000, 1)) for model in (small, exact))
    assert (r2_score(theirs, ours) if "model.type=svr" in settings else np.mean(ours == theirs)) > 0.98
    assert outcome.metrics["test_agreement"] >= 0.99
    assert len(small.model.machine.vectors) == outcome.metrics["n_vectors"] < outcome.metrics["n_support"] / 5
    version = tracking.get_model_version(name, "1")
    assert outcome.result["approximation"] == version.tags["approximation"]
    assert "an approximation with" in version.description


def test_the_gate_judges_the_small_model_and_the_exact_one_stands_in_if_none_agrees(train, cli, tmp_path):
    rows, test = (write(frame_of(*noisy(900, 30, seed=seed)), tmp_path / f"{seed}.parquet") for seed in (0, 1))
    rough = train(rows, f"data.test={test}", RBF, "compact.agreement=0.7")
    assert rough.metrics["test_accuracy"] == cli("evaluate", rough.result["model_uri"], test).metrics["accuracy"]
    whole = train(rows, f"data.test={test}", RBF, "compact.agreement=1")
    assert "the exact one is registered" in whole.log
    assert (whole.result["approximation"], whole.metrics["n_vectors"]) == (False, whole.metrics["n_support"])


def test_a_class_rarer_than_the_allowed_difference_survives(train, tmp_path):
    def rows(seed):
        X = np.random.default_rng(seed).normal(size=(12_000, 4))
        return frame_of(X, (np.abs(X[:, 0] * X[:, 1]) + 0.3 * X[:, 2] > 3.6).astype(int))

    result = train(write(rows(0), tmp_path / "rows.parquet"), RBF, "compact.agreement=0.98").result
    exact = load_model(Path(result["plots"]).parent / "exact_model").predict(rows(1))
    small = load_model(result["model_uri"]).predict(rows(1))
    assert 0 < exact.mean() < 0.02
    assert np.sum(small & exact) >= 0.7 * max(exact.sum(), small.sum())


@pytest.mark.parametrize("rows", [2, 60])
def test_a_few_rows_cannot_show_an_agreement(train, tmp_path, rows):
    frame = frame_of(np.arange(rows, dtype=float)[:, None], np.arange(rows) * 2 // rows)
    outcome = train(write(frame, tmp_path / "rows.parquet"), RBF, "compact.agreement=0.99", "data.holdout=0")
    assert "too few to show" in outcome.log
    assert outcome.result["approximation"] is False


@pytest.mark.long
def test_a9a_needs_an_eighth_of_its_vectors(train):
    files = shared("data/a9a/train.parquet"), f"data.test={shared('data/a9a/test.parquet')}"
    found = train(*files, "preprocess.scale=none", "model.gamma=0.05", "compact.agreement=0.995").metrics
    assert 8 * found["n_vectors"] <= found["n_support"]
    assert found["test_agreement"] >= 0.995
