import re
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics, svm
from sklearn.preprocessing import StandardScaler

from pipeline import load_model
from tests.samples import curved, frame_of, noisy, write

SVR = "model.type=svr"


def prices(rows=600, seed=0):
    X, y = curved(rows, 3, seed)
    days = pd.date_range("2025-01-01", "2025-03-01", periods=rows)
    return frame_of(X, 5000 + 800 * y).assign(shop=np.arange(rows) % 2, day=days, key=np.arange(rows) + rows * seed)


@pytest.fixture
def files(tmp_path):
    roles = ("data.id=key", "data.exclude=day,shop", f"data.test={write(prices(seed=1), tmp_path / 'test.parquet')}")
    return write(prices(), tmp_path / "train.parquet"), SVR, *roles


@pytest.mark.parametrize(
    ("setting", "peer"), [("model.epsilon=0.2", svm.SVR(epsilon=0.2)), ("model.nu=0.4", svm.NuSVR(nu=0.4))]
)
@pytest.mark.pictures
def test_every_way_of_scoring_gives_libsvms_values_in_the_targets_unit(train, cli, files, tmp_path, setting, peer):
    outcome = train(*files, setting, "evaluate.by=shop", "cascade.partitions=3", "cascade.max_rows=100")
    uri, rows, test, names = outcome.result["model_uri"], prices(), prices(seed=1), ["x0", "x1", "x2"]
    scaler, (mean, spread) = StandardScaler().fit(rows[names]), (rows["label"].mean(), rows["label"].std(ddof=0))
    peer.fit(scaler.transform(rows[names]), (rows["label"] - mean) / spread)
    cli("predict", uri, tmp_path / "test.parquet", tmp_path / "out.parquet", "predict.reasons=1")
    found = pd.read_parquet(tmp_path / "out.parquet")
    assert list(found) == ["prediction", "baseline", "reasons", "key"]
    np.testing.assert_allclose(found["prediction"], mean + spread * peer.predict(scaler.transform(test[names])), atol=5)
    np.testing.assert_allclose(mlflow.pyfunc.load_model(uri).predict(test)["prediction"], found["prediction"])
    assert found["reasons"].map(lambda reasons: reasons[0]["column"]).mode()[0] == "x0"

    pair, evaluated = (test["label"], found["prediction"]), cli("evaluate", uri, tmp_path / "test.parquet")
    expected = {"r2": metrics.r2_score(*pair), "rmse": metrics.root_mean_squared_error(*pair), "rows": 600}
    expected |= {"mae": metrics.mean_absolute_error(*pair), "baseline_rmse": test["label"].std(ddof=0)}
    expected["baseline_mae"] = (test["label"] - test["label"].median()).abs().mean()
    expected["bias"] = found["prediction"].mean() - test["label"].mean()
    ends = load_model(uri).outputs(test, interval=0.9)
    expected["interval_coverage"] = test["label"].between(ends["prediction_low"], ends["prediction_high"]).mean()
    assert evaluated.metrics == pytest.approx(expected | {"repeated_test_rows": 0})
    assert {name: outcome.metrics[f"test_{name}"] for name in expected} == pytest.approx(expected)
    assert outcome.result["slices"][1]["metrics"]["r2"] == pytest.approx(
        metrics.r2_score(*(each[1::2] for each in pair))
    )
    assert evaluated.result["drift"] == []
    assert {"predicted_vs_true.png", "residuals.png"} < {path.name for path in Path(outcome.result["plots"]).iterdir()}


def test_the_squared_loss_without_a_tube_is_kernel_ridge_regression(train, files):
    named = ("model.loss=squared_epsilon_insensitive", "model.epsilon=0", "model.C=2", "model.gamma=0.3")
    outcome = train(*files, *named, "model.tol=1e-6", "cascade.partitions=3", "cascade.max_rows=300")
    rows, test, names = prices(), prices(seed=1), ["x0", "x1", "x2"]
    X, other = map(StandardScaler().fit(rows[names]).transform, (rows[names], test[names]))
    ones = np.ones((len(X), 1))
    system = np.block([[metrics.pairwise.rbf_kernel(X, gamma=0.3) + np.eye(len(X)) / 4, ones], [ones.T, 0]])
    *beta, intercept = np.linalg.solve(system, np.append(rows["label"], 0))
    found = mlflow.pyfunc.load_model(outcome.result["model_uri"]).predict(test)["prediction"]
    np.testing.assert_allclose(found, metrics.pairwise.rbf_kernel(other, X, gamma=0.3) @ beta + intercept, atol=0.05)


def test_a_lower_rmse_wins_and_a_ceiling_holds(train, files, tmp_path):
    job = (*files, "promotion.metric=rmse")
    assert train(*job, "model.C=0.02").result["promoted"]
    assert train(*job).result["promoted"]
    assert "worse than version 2" in train(*job, "model.C=0.03").result["promotion_reason"]
    assert "over promotion.max_mae=1" in train(*job, "promotion.max_mae=1", code=5).error
    assert "one value" in train(*job, "model.epsilon=9").result["promotion_reason"]
    classes = write(frame_of(*noisy(300)), tmp_path / "classes.parquet")
    assert "is for regression" in train(classes, "model.type=lda").result["promotion_reason"]


def test_tuning_on_an_error_takes_the_least_within_a_window(train, files):
    window = ("data.time=day", "data.test_last=1w", "data.exclude=shop", "data.id=key")
    outcome = train(*files[:2], *window, "tune.metric=mae", "tune.grid.C=0.01,3", command="tune")
    assert outcome.result["best_params"] == {"C": 3}
    assert outcome.result["best_score"] == pytest.approx(outcome.metrics["test_mae"], rel=0.3)


def test_moved_predictions_are_drift(train, cli, files, tmp_path):
    moved = write(prices(seed=2).eval("x0 = x0 + 1.5"), tmp_path / "moved.parquet")
    found = cli("predict", train(*files).result["model_uri"], moved, tmp_path / "out.parquet").result["drift"]
    assert [each["column"] for each in found] == ["x0", "prediction"]


@pytest.mark.parametrize(
    ("label", "settings", "code", "message"),
    [
        (["a", "b"] * 50, [SVR], 3, "'label' is text, and the target .* must be a number"),
        ([2.5] * 100, [SVR], 3, "is constant, 2.5"),
        ([*range(99), None], [SVR], 3, "has a null"),
        ([*range(99), np.inf], [SVR], 3, "has an infinite value"),
        (np.arange(100) / 7, [], 3, "model.type=svr"),
        (np.arange(100), [], 3, "model.type=svr"),
        (np.arange(100), [SVR, "model.epsilon=-1"], 2, "model.epsilon: .* not negative"),
        (np.arange(100), [SVR, "model.nu=1.2"], 2, "model.nu: .* at most 1"),
        (np.arange(100), [SVR, "promotion.metric=f1"], 2, "does not suit svr, which has r2"),
        (np.arange(100) < 10, ["model.nu=0.6"], 3, "nu=0.6 is over"),
    ],
)
def test_check_names_what_is_wrong(train, tmp_path, label, settings, code, message):
    rows = write({"x": np.arange(100.0), "label": label}, tmp_path / "rows.parquet")
    assert re.search(message, train(rows, *settings, code=code, command="check").error)


def test_keys_for_classes_only_warn(train, files):
    keys = ("model.probability=true", "threshold.min_recall=0.8", "data.positive=1", "promotion.min_f1=0.9")
    log = train(*files, *keys).log
    assert all(f"{key.partition('=')[0]} has no effect" in log for key in keys)


def test_a_target_that_is_constant_but_for_rounding_is_refused(train, tmp_path):
    rows = write({"x": range(40), "label": [0.3, 0.1 + 0.2] * 20}, tmp_path / "a.parquet")
    assert "is constant" in train(rows, "model.type=svr", code=3).error
