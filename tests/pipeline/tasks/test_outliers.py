from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics, svm

from tests.samples import frame_of, write

ONE_CLASS = ("model.type=one_class", "preprocess.scale=none", "data.id=key")


def readings(rows=800, seed=0):
    draw = np.random.default_rng(seed)
    broken = draw.random(rows) < 0.04
    X = draw.normal(size=(rows, 2)) * np.where(broken, 5, 1)[:, None]
    return frame_of(X, np.where(broken, "fault", "ok")).assign(key=[f"r{seed}-{at}" for at in range(rows)])


@pytest.mark.pictures
def test_it_flags_what_libsvm_does_and_a_label_only_judges_it(train, cli, cluster, tmp_path):
    rows, test = readings(), readings(seed=1)
    files = write(rows, tmp_path / "train.parquet"), f"data.test={write(test, tmp_path / 'test.parquet')}"
    where = (f"cluster.address={cluster.scheduler_address}", "cascade.partitions=4", "cascade.max_rows=24")
    outcome = train(*files, *ONE_CLASS, "model.gamma=0.05", "data.positive=fault", *where)
    peer, uri = svm.OneClassSVM(nu=0.05, gamma=0.05).fit(rows[["x0", "x1"]]), outcome.result["model_uri"]
    served, truth = mlflow.pyfunc.load_model(uri).predict(test), test["label"] == "fault"
    np.testing.assert_allclose(served["score"], -peer.decision_function(test[["x0", "x1"]]), atol=5e-3)
    assert served["prediction"].tolist() == (served["score"] > 0).tolist()
    evaluated = cli("evaluate", uri, tmp_path / "test.parquet").metrics
    assert (
        outcome.metrics["test_roc_auc"]
        == evaluated["roc_auc"]
        == pytest.approx(metrics.roc_auc_score(truth, served["score"]))
    )
    assert evaluated["recall"] == metrics.recall_score(truth, served["prediction"])
    bare = write(test.drop(columns="label"), tmp_path / "bare.parquet")
    assert cli("evaluate", uri, bare).metrics == {
        "rows": 800,
        "repeated_test_rows": 0,
        "outlier_share": served["prediction"].mean(),
    }

    unusual = pd.read_parquet((plots := Path(outcome.result["plots"])).parent / "unusual_rows.parquet")
    assert unusual["key"][:3].tolist() == rows["key"][peer.decision_function(rows[["x0", "x1"]]).argsort()[:3]].tolist()
    assert {"scores.png", "unusual_rows.png", "boundary.png", "roc.png"} < {path.name for path in plots.iterdir()}


def test_without_labels_a_model_that_flags_most_new_rows_stays_out_of_service(train, cli, tmp_path):
    rows = write(readings().drop(columns="label"), tmp_path / "rows.parquet")
    assert train(rows, *ONE_CLASS).metrics["test_outlier_share"] < 0.15
    assert "far from model.nu" in train(rows, *ONE_CLASS, "model.gamma=300").result["promotion_reason"]
    second = train(rows, *ONE_CLASS, "model.gamma=0.1").result
    assert second["promoted"]
    moved = write(readings(seed=1).eval("x1 = x1 + 3"), tmp_path / "moved.parquet")
    drift = cli("predict", second["model_uri"], moved, tmp_path / "out.parquet").result["drift"]
    assert [each["column"] for each in drift] == ["x1", "prediction"]
    assert "needs to know the outliers" in train(rows, *ONE_CLASS, command="tune", code=2).error


@pytest.mark.parametrize("labelled", ["train", "test"])
def test_the_label_may_be_in_either_file_alone(train, tmp_path, labelled):
    frames = {"train": readings(), "test": readings(seed=1)}
    frames = {role: frame.assign(label=frame["label"] == "fault") for role, frame in frames.items()}
    files = {
        role: write(each if role == labelled else each.drop(columns="label"), tmp_path / role)
        for role, each in frames.items()
    }
    found = train(files["train"], f"data.test={files['test']}", *ONE_CLASS).metrics
    assert (found["n_features"], found.get("test_roc_auc", 0) > 0.8) == (2, labelled == "test")


def test_tuning_uses_the_labels_and_rows_without_one_still_train(train, tmp_path):
    rows = readings()
    rows.loc[::5, "label"] = None
    settings = ("data.positive=fault", "data.holdout=0", "tune.grid.gamma=300,0.02")
    outcome = train(write(rows, tmp_path / "rows.parquet"), *ONE_CLASS, *settings, command="tune")
    assert (outcome.result["best_params"], outcome.metrics["train_rows"]) == ({"gamma": 0.02}, 800)
