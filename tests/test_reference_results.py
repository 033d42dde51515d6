"""Published and LIBSVM-reproduced results on public data. They skip where that data is absent."""

import re

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.datasets import load_svmlight_file

from tests.ports import free_port
from tests.processes import ask, listening, wait_until
from tests.samples import shared

pytestmark = pytest.mark.slow
long = pytest.mark.long
SVR = ("model.type=svr", "model.C=10", "model.gamma=0.2")


@pytest.fixture
def default_kernel():
    """The references are those of LIBSVM's default kernel."""
    return "rbf"


def official(name):
    return shared(f"data/{name}/train.parquet"), f"data.test={shared(f'data/{name}/test.parquet')}"


@pytest.mark.parametrize(
    ("data", "scale", "C", "gamma", "objective", "accuracy"),
    [
        ("svmguide1", "minmax", 1, 0.25, 507.307, 96.15),
        ("svmguide1", "minmax", 2, 2, 595.596, 96.875),
        ("ijcnn1", "none", 32, 2, 33139.94, 98.70),
        pytest.param("w8a", "none", 16, 0.03125, 15885.84, None, marks=long),
        ("a9a", "none", 1, 0.05, 10725.85, 85.09),
        ("cod_rna", "standard", 8, 0.5, 32767.30, 96.02),
        pytest.param("letter", "minmax", 16, 4, None, 97.725, marks=long),
    ],
)
def test_reference_results(train, data, scale, C, gamma, objective, accuracy):
    source = official(data) if accuracy else (shared(f"data/{data}"), "data.holdout=0")
    found = train(
        *source, f"preprocess.scale={scale}", f"model.C={C}", f"model.gamma={gamma}", "cascade.partitions=4"
    ).metrics
    assert found["kkt_gap"] <= 1e-3
    if objective:
        assert found["dual_objective"] == pytest.approx(objective, rel=1e-5)
    if accuracy:
        assert 100 * found["test_accuracy"] == pytest.approx(accuracy, abs=0.05)


def test_svmguide3_whose_published_test_rows_are_its_last_training_rows(train, cli):
    rows, test = official("svmguide3")
    settings = ("preprocess.scale=minmax", "model.C=128", "model.gamma=0.125", "cascade.partitions=4")
    assert "all 41 test rows repeat" in train(rows, test, *settings, code=3).error
    outcome = train(rows, "data.holdout=0", *settings)
    assert outcome.metrics["kkt_gap"] <= 1e-3
    assert outcome.metrics["dual_objective"] == pytest.approx(36408.79, rel=1e-5)
    found = cli("evaluate", outcome.result["model_uri"], test.partition("=")[2]).metrics
    assert (100 * found["accuracy"], found["repeated_test_rows"]) == (pytest.approx(87.805, abs=0.05), 41)


@pytest.mark.parametrize(
    ("data", "settings", "objective", "metric", "value"),
    [
        pytest.param("california", SVR, 31481.07, "r2", 0.7921, marks=long),
        pytest.param("bike", SVR, 26809.89, "r2", 0.7157, marks=long),
        ("abalone", SVR, 10790.90, "r2", 0.5251),
        ("mammography", ("model.type=one_class", "model.gamma=0.1"), -10429.08, "roc_auc", 0.7082),
    ],
)
def test_regression_and_one_class_with_a_root_smaller_than_the_model(train, data, settings, objective, metric, value):
    most = 400 if data == "mammography" else 2000
    found = train(*official(data), *settings, "cascade.partitions=4", f"cascade.max_rows={most}").metrics
    assert found["n_support"] > most
    assert found["dual_objective"] == pytest.approx(objective, rel=1e-5)
    assert found[f"test_{metric}"] == pytest.approx(value, abs=0.001)


def test_a_gap_that_rounding_makes_meaningless_is_explained(train):
    outcome = train(*official("adult"), "model.kernel=linear", "preprocess.scale=none", "model.C=0.1", code=4)
    assert re.search(r"uncertain by .* over tol=0.001: .* scale the features", outcome.error)


@pytest.mark.parametrize(("data", "floor"), [("adult", 0.85), pytest.param("nycflights13", 0.88, marks=long)])
def test_raw_tables_train_with_defaults_and_score_their_raw_test_files(train, cli, data, floor):
    outcome, test = train(*official(data), automatic=True), shared(f"data/{data}/test.parquet")
    assert (
        cli("evaluate", outcome.result["model_uri"], test).metrics["accuracy"]
        == outcome.metrics["test_accuracy"]
        >= floor
    )
    frame = pd.read_parquet(test)
    predictions = mlflow.pyfunc.load_model(outcome.result["model_uri"]).predict(frame)["prediction"]
    assert predictions.dtype == frame["label"].dtype
    assert (predictions == frame["label"]).mean() == outcome.metrics["test_accuracy"]


@long
@pytest.mark.parametrize(("data", "floor"), [("svmguide1", 0.968), ("letter", 0.973)])
def test_the_default_grid_finds_a_good_setting(train, data, floor):
    assert train(*official(data), "tune.metric=accuracy", command="tune").metrics["test_accuracy"] >= floor


@long
@pytest.mark.parametrize(
    ("data", "settings", "libsvm"),
    [("a9a", ("none", 1, 0.05), 0.34223), ("letter", ("minmax", 16, 4), 0.09759)],
)
def test_log_loss_is_near_libsvms(train, data, settings, libsvm):
    """`libsvm` is the test log loss of scikit-learn 1.9's slow SVC(probability=True, random_state=0)."""
    keys = ("preprocess.scale", "model.C", "model.gamma")
    outcome = train(
        *official(data),
        *(f"{key}={value}" for key, value in zip(keys, settings, strict=True)),
        "model.probability=true",
    )
    assert outcome.metrics["test_log_loss"] <= 1.05 * libsvm


def test_converted_libsvm_files_of_different_widths_reach_the_reference(train, cli, tmp_path):
    for name in ("a9a", "a9a.t"):
        cli("convert", shared(f"data/libsvm/{name}.gz"), tmp_path / f"{name}.parquet")
    found = train(
        tmp_path / "a9a.parquet", f"data.test={tmp_path}/a9a.t.parquet", "preprocess.scale=none", "model.gamma=0.05"
    ).metrics
    assert (found["dual_objective"], found["test_accuracy"]) == (
        pytest.approx(10725.85, rel=1e-5),
        pytest.approx(0.8509, abs=5e-4),
    )


@long
@pytest.mark.parametrize("settings", [{"kernel": "linear", "C": 0.1}, {"kernel": "rbf", "C": 10, "gamma": 0.001}])
def test_news20_predicts_as_libsvm_does(train, cli, processes, tmp_path, settings):
    import pyarrow.parquet as pq

    (X, y), source = load_svmlight_file(str(shared("data/libsvm/news20.gz"))), tmp_path / "all.parquet"
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    cli("convert", shared("data/libsvm/news20.gz"), source)
    fitted, tested, _ = np.split(np.random.default_rng(0).permutation(len(y)), [4000, 5000])
    pq.write_table(pq.read_table(source).take(fitted), tmp_path / "train.parquet")
    outcome = train(
        tmp_path / "train.parquet",
        "data.holdout=0",
        "preprocess.scale=none",
        *(f"model.{key}={value}" for key, value in settings.items()),
    )
    server = processes.job("serve", outcome.result["model_uri"], "--port", port := free_port())
    wait_until(lambda: listening(port), server)
    served = ask(port, {"dataframe_records": pq.read_table(source).take(tested).to_pylist()})
    assert outcome.metrics["n_features"] == 62_061
    assert np.mean(served["prediction"] == y[tested]) > 0.5
    assert np.mean(served["prediction"] == svm.SVC(**settings).fit(X[fitted], y[fitted]).predict(X[tested])) > 0.995
