"""`train`, from its input to its run and its model."""

import json
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml
from PIL import Image
from sklearn import metrics, svm
from sklearn.preprocessing import StandardScaler

from pipeline.config.loading import load_config
from tests.outputs import artifacts
from tests.ports import free_port
from tests.samples import ROOT, curved, frame_of, messy, noisy, payments_table, spirals, write


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.pictures
def test_a_run_holds_libsvms_model_and_scikit_learns_metrics(train, cli, tracking, tmp_path, classes):
    X, y = noisy(2600, classes=classes)
    data, test = (
        write(frame_of(X[:2000], y[:2000]), tmp_path / "a.parquet"),
        write(frame_of(X[2000:], y[2000:]), tmp_path / "b.parquet"),
    )
    named = ("model.kernel=rbf", "model.C=3", "model.tol=1e-6")
    outcome = train(data, f"data.test={test}", "cascade.partitions=4", *named)
    scaler = StandardScaler().fit(X[:2000])
    peer, truth = svm.SVC(C=3, tol=1e-6).fit(scaler.transform(X[:2000]), y[:2000]), y[2000:]
    predicted, values = (method(scaler.transform(X[2000:])) for method in (peer.predict, peer.decision_function))
    average = "binary" if classes == 2 else "macro"
    expected = {
        "train_rows": 2000,
        "n_features": 5,
        "n_support": len(peer.support_),
        "test_accuracy": metrics.accuracy_score(truth, predicted),
        "test_balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
        "test_precision": metrics.precision_score(truth, predicted, average=average),
        "test_recall": metrics.recall_score(truth, predicted, average=average),
        "test_f1": metrics.f1_score(truth, predicted, average=average),
        "test_roc_auc": metrics.roc_auc_score(truth if classes == 2 else np.eye(classes)[truth], values),
    }
    run = tracking.get_run(outcome.result["run_id"])
    for found in (outcome.metrics, run.data.metrics):
        assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-4)
    assert (run.info.status, run.data.params["model.C"]) == ("FINISHED", "3.0")
    assert {each.dataset.digest for each in run.inputs.dataset_inputs} == {
        run.data.params[f"data.{role}_fingerprint"] for role in ("train", "test")
    }

    folder = artifacts(tracking, outcome)
    assert (
        json.loads((folder / "confusion_matrix.json").read_text())["true_by_predicted"]
        == metrics.confusion_matrix(truth, predicted).tolist()
    )
    certificate = json.loads((folder / "certificate.json").read_text())
    assert certificate["converged"]
    assert sum(pair["dual_objective"] for pair in certificate["pairs"]) == pytest.approx(
        outcome.metrics["dual_objective"]
    )
    assert load_config([str(folder / "config.yaml")]).model.tol == 1e-6
    for picture in ("convergence", "margins", "confusion_matrix", "roc", "precision_recall", "effects"):
        assert np.std(Image.open(folder / "plots" / f"{picture}.png")) > 0

    support = pd.read_parquet(folder / "support_vectors.parquet")
    assert set(support["row_id"]) == set(peer.support_)
    if classes == 2:
        margins = (2 * y[:2000] - 1) * peer.decision_function(scaler.transform(X[:2000]))
        np.testing.assert_allclose(support["slack"], np.maximum(0, 1 - margins[support["row_id"]]), atol=1e-4)
        assert outcome.metrics["n_bounded_support"] == support["bounded"].sum() == np.sum(np.abs(peer.dual_coef_) == 3)
        assert (outcome.metrics["train_margin_min"], outcome.metrics["slack_max"]) == pytest.approx(
            (margins.min(), 1 - margins.min()), abs=1e-4
        )
        for stage, steps in (("level", 2), ("round", outcome.metrics["feedback_rounds"] + 1)):
            for value in ("objective", "gap", "n_support"):
                assert len(tracking.get_metric_history(run.info.run_id, f"{stage}_{value}")) == steps

    assert cli("evaluate", outcome.result["model_uri"], test).metrics["accuracy"] == expected["test_accuracy"]
    cli("predict", outcome.result["model_uri"], test, tmp_path / "out.parquet")
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "out.parquet")["prediction"], predicted)


@pytest.mark.slow
def test_a_fresh_process_without_this_package_repeats_the_test_accuracy(train, tracking, tmp_path):
    test = write(messy(300, seed=1), tmp_path / "test.parquet")
    outcome = train(write(messy(), tmp_path / "train.parquet"), f"data.test={test}")
    script = """
import sys
sys.modules.update(dict.fromkeys(["svm_core", "pipeline", "numba", "dask"]))
import mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
model, frame = mlflow.pyfunc.load_model(sys.argv[2]), pandas.read_parquet(sys.argv[3])
assert model.metadata.signature and model.metadata.metadata["format_version"] == 5
print((model.predict(frame)["prediction"] == frame["label"]).mean())
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tracking.tracking_uri, outcome.result["model_uri"], test], cwd=tmp_path
    )
    assert float(printed) == outcome.metrics["test_accuracy"] > 0.8
    folder = Path(mlflow.artifacts.download_artifacts(outcome.result["model_uri"]))
    assert {path.suffix for path in (folder / "data").rglob("*.*")} == {".json", ".npz"}
    assert "svm" not in (folder / "requirements.txt").read_text()


@pytest.mark.slow
def test_threads_local_workers_and_a_scheduler_give_one_model(train, cluster, tmp_path):
    data, places = (
        write(frame_of(*noisy(5000)), tmp_path / "a.parquet"),
        ([], ["cluster.workers=1"], [f"cluster.address={cluster.scheduler_address}"]),
    )
    runs = [train(data, "force=true", "cascade.max_rows=600", *place).metrics for place in places]
    assert len({(run["dual_objective"], run["n_support"], run["test_accuracy"]) for run in runs}) == 1


def example(path):
    """Some have no picture that another example lacks."""
    drawn = path.stem not in ("lda", "poly", "rbf")
    return pytest.param(path, id=path.stem, marks=[pytest.mark.pictures] if drawn else [])


@pytest.mark.slow
@pytest.mark.parametrize("config", [example(path) for path in sorted((ROOT / "conf").glob("*.yaml"))])
def test_every_example_config_runs(cli, tracking, tmp_path, config, monkeypatch):
    X, y = spirals() if "hard" in config.stem else noisy(400, 2, noise=0.1)
    text = yaml.safe_load(config.read_text())
    tables = {"nightly": payments_table(), "svr": frame_of(*curved(400)), "one-class": pd.DataFrame(X).add_prefix("x")}
    write(tables.get(config.stem, frame_of(X, y)), tmp_path / text["data"]["train"])
    monkeypatch.chdir(tmp_path)
    outcome = cli("tune" if "tune" in text else "train", config)
    metric, least = {"svr": ("r2", 0.7), "one-class": ("outlier_share", 0.01)}.get(config.stem, ("accuracy", 0.8))
    assert outcome.metrics[f"test_{metric}"] > least
    assert outcome.result["model_uri"] == f"models:/{text.get('mlflow', {}).get('model_name', config.stem)}/1"
    assert "warning" not in outcome.log
    assert (artifacts(tracking, outcome) / "plots" / "boundary.png").exists() == (outcome.metrics["n_features"] == 2)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


@pytest.mark.parametrize(
    "model",
    [
        pytest.param("model.type=perceptron", marks=pytest.mark.pictures),
        "model.type=logistic",
        "model.type=lda",
        "model.kernel=linear",
        pytest.param("model.kernel=rbf", marks=pytest.mark.pictures),
    ],
)
def test_every_model_takes_many_classes_weights_and_probabilities(train, cli, tracking, tmp_path, model):
    draw = np.random.default_rng(0)
    y = np.arange(900) % 3
    X = 3 * np.eye(3)[y] + draw.normal(size=(900, 3))
    wrong = frame_of(X, (y + 1) % 3).assign(w=0)  # would wreck the model if its weight were ignored
    data = write(pd.concat([frame_of(X, y).assign(w=1.5), wrong, wrong], ignore_index=True), tmp_path / "a.parquet")
    X = 3 * np.eye(3)[y] + draw.normal(size=(900, 3))
    test = write(frame_of(X, y), tmp_path / "b.parquet")
    outcome = train(
        data, f"data.test={test}", model, "data.weight=w", "model.probability=true", "model.class_weight=balanced"
    )
    assert outcome.metrics["test_accuracy"] > 0.93
    cli("predict", outcome.result["model_uri"], test, tmp_path / "out.parquet")
    out = pd.read_parquet(tmp_path / "out.parquet")
    chances = out[[f"probability_{label}" for label in range(3)]].to_numpy()
    np.testing.assert_array_equal(out["prediction"], chances.argmax(axis=1))
    assert outcome.metrics["test_log_loss"] == pytest.approx(metrics.log_loss(y, chances))
    assert outcome.metrics["test_log_loss"] < 0.2
    assert outcome.metrics["test_brier_score"] == pytest.approx(metrics.brier_score_loss(y, chances))
    assert (artifacts(tracking, outcome) / "plots" / "reliability.png").exists()
    served = mlflow.pyfunc.load_model(outcome.result["model_uri"])
    pd.testing.assert_frame_equal(served.predict(frame_of(X, y)), out)
    assert hasattr(served.get_raw_model(), "coef_") == ("rbf" not in model)
    if "perceptron" in model:
        assert [
            len(tracking.get_metric_history(outcome.result["run_id"], f"epoch_{key}"))
            for key in ("mistakes", "cost", "margin")
        ] == [outcome.metrics["epochs"]] * 3


@pytest.mark.parametrize(
    ("change", "settings", "code", "words"),
    [
        (None, ["model.gama=1"], 2, ["model.gama", "model.gamma"]),
        (None, ["model.C=-1"], 2, ["model.C"]),
        (None, ["model.class_weight={7: 2}"], 2, ["model.class_weight", "'7'"]),
        (None, ["model.type=perceptron", "model.start_weights=[1, 2]"], 2, ["model.start_weights"]),
        (None, ["data.holdout=0", "promotion.min_f1=0.5"], 2, ["promotion.min_f1"]),
        (None, ["mlflow.tracking_uri=nosuch://nowhere"], 2, ["mlflow.tracking_uri"]),
        (None, ["data.test=nowhere.parquet"], 3, ["nowhere.parquet"]),
        (None, ["data.label=target"], 3, ["a.parquet", "'target'"]),
        (None, ["data.label=x0"], 3, ["'x0'", "continuous"]),
        (None, ["data.weight=x0"], 3, ["a.parquet", "'x0'", "negative"]),
        (None, ["model.kernel=linear", "model.C=inf"], 3, ["finite C"]),
        (None, ["model.kernel=poly", "model.degree=300", "model.gamma=1000"], 3, ["overflows"]),
        (None, ["model.max_iter=3"], 4, ["not converged", "KKT gap"]),
        (None, ["model.tol=1e-17"], 4, ["not converged", "rounding"]),
        (lambda frame: frame.assign(label=1), [], 3, ["a.parquet", "'label'", "one class"]),
        (lambda frame: frame[:0], [], 3, ["a.parquet", "no rows"]),
        (
            lambda frame: frame.assign(x2=frame["x2"].mask(frame.index == 7, np.inf)),
            [],
            3,
            ["a.parquet", "'x2'", "infinite"],
        ),
        (
            lambda frame: frame.assign(x2=frame["x2"].mask(frame.index == 7)),
            ["preprocess.missing=error"],
            3,
            ["'x2'", "missing"],
        ),
        (lambda frame: frame.assign(label=frame.index), [], 3, ["'label'", "an id"]),
        (lambda frame: frame.sample(40_000, replace=True).assign(label=range(40_000)), [], 3, ["'label'", "an id"]),
        (
            lambda frame: frame.assign(note=frame.index.astype(str)),
            ["data.features=x0,note"],
            3,
            ["'note'", "data.features"],
        ),
        (lambda frame: frame[["label"]], [], 3, ["no column"]),
    ],
)
def test_bad_input_names_its_cause_and_registers_nothing(
    train, tracking, name, tmp_path, change, settings, code, words
):
    frame = frame_of(*noisy(200))
    outcome = train(write(change(frame) if change else frame, tmp_path / "a.parquet"), *settings, code=code)
    assert (outcome.result["status"], outcome.result.get("converged", False)) == ("failed", False)
    assert [word for word in words if word not in outcome.error] == []
    assert outcome.log.count("error:") == 1
    assert not tracking.search_model_versions(f"name = '{name}'")
    if "run_id" in outcome.result:
        assert tracking.get_run(outcome.result["run_id"]).info.status == "FAILED"


def test_a_damaged_page_is_named(train, tmp_path):
    content = bytearray((path := write(frame_of(*noisy(500)), tmp_path / "a.parquet")).read_bytes())
    content[4:200] = bytes(196)
    path.write_bytes(content)
    assert "a.parquet" in train(path, code=3).error


@pytest.mark.pictures
@pytest.mark.slow
def test_odd_names_stay_text_and_two_thousand_are_logged_whole(train, cli, tracking, tmp_path):
    names, labels = [f"$\\frac{{{at}$ [a+b]=../c" for at in range(2000)], np.array(["$x_{$", "../>50K\n", "_", "日本"])
    X, y = noisy(120, 2000, classes=4)
    data = write(pd.DataFrame(X, columns=names).assign(label=labels[y]), tmp_path / "a.parquet")
    outcome = train(data, f"data.features={json.dumps(names)}", "model.probability=true", "data.holdout=0")
    assert yaml.safe_load((artifacts(tracking, outcome) / "config.yaml").read_text())["data"]["features"] == names
    columns = cli("predict", outcome.result["model_uri"], data, tmp_path / "out.parquet").result["columns"]
    assert columns[2:] == [f"probability_{label}" for label in sorted(labels)]


@pytest.mark.pictures
@pytest.mark.slow
def test_many_pairs_are_one_table_and_few_metrics(train, tracking, tmp_path):
    outcome = train(write(frame_of(*noisy(600, classes=50)), tmp_path / "rows.parquet"), "cascade.max_rows=60", code=5)
    pairs = pd.read_parquet(artifacts(tracking, outcome) / "pairs.parquet")
    assert (len(pairs), pairs["kkt_gap"].max()) == (50 * 49 / 2, outcome.metrics["kkt_gap"])
    run = outcome.result["run_id"]
    assert sum(len(tracking.get_metric_history(run, key)) for key in tracking.get_run(run).data.metrics) < 250


def test_a_small_file_is_decoded_once(train, tmp_path, monkeypatch):
    rows, reads, opened = write(frame_of(*noisy(300)), tmp_path / "rows.parquet"), [], pq.ParquetFile

    class Counting(opened):
        def read_row_group(self, group, columns, **how):
            reads.extend(columns)
            return super().read_row_group(group, columns, **how)

        iter_batches = None

    monkeypatch.setattr(pq, "ParquetFile", Counting)
    train(rows, "model.type=lda")
    assert sorted(reads) == ["label", "x0", "x1", "x2", "x3", "x4"]


def test_a_perceptron_that_ran_out_of_epochs_is_registered_but_not_converged(train, tracking, tmp_path):
    X, y = noisy(400, noise=0)
    apart = frame_of(X + np.outer(y, [9, 0, 0, 0, 0]), y)
    for frame, converged in ((frame_of(X, y), False), (apart, True)):
        result = train(write(frame, tmp_path / "a.parquet"), "model.type=perceptron", "model.max_epochs=9").result
        assert (result["converged"], result["promoted"]) == (converged, True)
        assert tracking.get_run(result["run_id"]).data.tags["svm_pipeline.converged"] == str(converged).lower()


@pytest.mark.parametrize(
    "setting",
    [
        "mlflow.tracking_uri=http://me:hunter-2@127.0.0.1:{}",
        "cluster.address=tcp://127.0.0.1:{}",
        "data.test=s3://key:hunter-2@bucket/a.parquet?endpoint_override=127.0.0.1:{}&scheme=http",
    ],
)
def test_an_unreachable_service_exits_75_and_keeps_its_secret(train, small, setting):
    outcome = train(small, setting.format(free_port()), "cluster.timeout=1", code=75)
    assert "hunter" not in outcome.log + outcome.error
