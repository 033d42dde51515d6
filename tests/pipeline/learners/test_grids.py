"""`model.grids` and `model.exact`, and a binned model in every command."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import AutoSVC, Job, load_model
from pipeline.config.loading import load_config
from pipeline.errors import ConfigError
from pipeline.learners import binning, check_model_keys
from pipeline.serve.bodies import JSON
from pipeline.serve.served import Served
from tests.pipeline.export import test_onnx
from tests.samples import curved, frame_of, noisy, write


@pytest.fixture
def default_kernel():
    return "laplacian"


@pytest.mark.parametrize(
    ("settings", "kernel", "grids"),
    [
        ("model.grids=64", "auto", None),
        ("model.grids=AUTO", "auto", None),
        ("model.exact=true", "auto", None),
        ("model.grids=1e3 model.C=2", "laplacian", 1000),
        ("model.grids=64 model.kernel=laplacian model.exact=false", "laplacian", 64),
        ("model.exact=true model.C=2", "rbf", None),
    ],
)
def test_the_keys_name_no_model(settings, kernel, grids, caplog):
    model = load_config(settings.split()).model
    check_model_keys(model)
    assert (model.kernel, binning.grids_of(model), caplog.text) == (kernel, grids, "")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ("model.grids=64 model.kernel=rbf", "the laplacian kernel, not rbf"),
        ("model.grids=auto model.kernel=linear", "the laplacian kernel, not linear"),
        ("model.grids=64 model.nu=0.2", "in place of model.nu"),
        ("model.grids=64 model.C=inf", "a finite model.C"),
        ("model.grids=64 model.type=one_class", "not one_class"),
        ("model.grids=64 model.max_vectors=9", "model.grids or model.max_vectors, not both"),
        ("model.grids=auto compact.agreement=0.9", "model.grids or compact.agreement, not both"),
        ("model.grids=64 model.exact=true", "model.grids or model.exact=true, not both"),
        ("model.max_vectors=9 model.exact=true", "model.max_vectors or model.exact=true, not both"),
        ("model.grids=0", "bad value for model.grids"),
        ("model.grids=20000", "16384.*auto"),
    ],
)
def test_what_cannot_be_binned_is_refused(settings, reason):
    with pytest.raises(ConfigError, match=reason):
        Job(load_config(settings.split()))


def test_a_binned_model_is_trained_described_explained_and_exported(train, cli, tracking, name, tmp_path):
    frame = frame_of(*noisy(900)).assign(w=np.arange(900) % 3)
    settings = ("model.grids=auto", "data.weight=w", "model.probability=true", "threshold.min_recall=0.8")
    outcome = train(data := write(frame, tmp_path / "rows.parquet"), *settings, "model.loss=squared_hinge")
    result, metrics, version = outcome.result, outcome.metrics, tracking.get_model_version(name, "1")
    assert (result["promoted"], result["converged"], metrics["n_grids"]) == (True, True, 1024)
    assert "1,024 random grids" in version.tags["approximation"] == result["approximation"]
    assert "the optimum for the kernel of those grids, with the intercept fixed" in version.description
    assert "support vector" not in outcome.log
    folder = Path(result["plots"]).parent
    proof = json.loads((folder / "certificate.json").read_text())
    assert (proof["converged"], proof["intercept"]) == (True, "fixed")
    assert proof["duality_gap"] == metrics["duality_gap"] <= proof["tol"]
    assert "Yes, for the kernel of its grids, with the intercept fixed" in (folder / "report.html").read_text()
    assert not (folder / "support_vectors.parquet").exists()

    cli("predict", result["model_uri"], data, tmp_path / "scores.parquet", "predict.reasons=99")
    scores, model = pd.read_parquet(tmp_path / "scores.parquet"), load_model(result["model_uri"]).model
    effects = [sum(each["effect"] for each in reasons) for reasons in scores["reasons"]]
    np.testing.assert_allclose(scores["baseline"] + effects, scores["score"], atol=1e-9)
    cli("export", result["model_uri"], tmp_path / "m.onnx")
    found = test_onnx.answers(tmp_path / "m.onnx", model, frame)
    pd.testing.assert_frame_equal(found, scores[model.output_names], rtol=0, atol=1e-8)


def test_a_binned_regression_is_corrected_to_the_mean(train, tmp_path):
    X, y = curved(900)
    frame = frame_of(X, np.exp(y / y.std()))
    settings = ("model.type=svr", "model.grids=128", "preprocess.target=log", "model.loss=squared_epsilon_insensitive")
    result = train(write(frame, tmp_path / "rows.parquet"), *settings).result
    predictions = load_model(result["model_uri"]).model.predict(frame)["prediction"]
    assert predictions.mean() == pytest.approx(frame["label"].mean(), rel=0.05)


def test_check_says_that_the_model_is_binned_or_that_it_cannot_be(train, tmp_path):
    data = write(frame_of(*noisy(600)), tmp_path / "rows.parquet")
    outcome = train(data, "model.grids=64", command="check")
    assert (outcome.result["estimate"]["n_grids"], outcome.result["estimate"]["n_support"]) == (64, 0)
    assert "for a binned model of 64 grids" in outcome.log
    refused = train(data, "model.grids=64", "model.gamma=1e4", command="check", code=3)
    assert "lower gamma" in refused.result["error"]


def test_a_fit_that_runs_out_of_epochs_leaves_each_classs_gap(train, tmp_path):
    data = write(frame_of(*noisy(600, classes=3)), tmp_path / "rows.parquet")
    result = train(data, "model.grids=64", "model.max_iter=1", code=4).result
    proof = json.loads((Path(result["report"]).parent / "certificate.json").read_text())
    assert (proof["converged"], proof["global_optimum"], len(proof["classes"])) == (False, False, 3)
    assert max(each["duality_gap"] for each in proof["classes"]) == proof["duality_gap"] > proof["tol"]


def test_an_estimator_saves_a_binned_model_that_the_server_explains(tmp_path):
    X, y = noisy(300, classes=3)
    frame = frame_of(X, y).drop(columns="label")
    estimator = AutoSVC(settings={"model.grids": 32, "model.kernel": "laplacian"}).fit(frame, y)
    estimator.save(tmp_path / "saved")
    model = load_model(str(tmp_path / "saved")).model
    assert len(model.machine.grids) == 32
    body = json.dumps({"dataframe_records": frame[:9].to_dict("records"), "params": {"reasons": 9}}).encode()
    answers = json.loads(Served(model, "1").tried().answer(body, JSON, 1 << 20, 1).body)["predictions"]
    assert [each["prediction"] for each in answers] == estimator.predict(frame[:9]).tolist()
    for each in answers:
        assert each["baseline"] + sum(reason["effect"] for reason in each["reasons"]) == pytest.approx(each["score"])


@pytest.mark.slow
def test_mlflow_predicts_the_same_without_numba(train, tracking, tmp_path):
    frame = frame_of(*noisy(600, classes=3))
    result = train(data := write(frame, tmp_path / "rows.parquet"), "model.grids=64").result
    program = """if True:
        import sys
        sys.modules["numba"] = sys.modules["svm_core"] = None
        import mlflow, pandas
        mlflow.set_tracking_uri(sys.argv[1])
        mlflow.pyfunc.load_model(sys.argv[2]).predict(pandas.read_parquet(sys.argv[3])).to_parquet(sys.argv[4])
    """
    arguments = [tracking.tracking_uri, result["model_uri"], data, tmp_path / "theirs.parquet"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    ours = load_model(result["model_uri"]).model.predict(frame)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "theirs.parquet"), ours, rtol=0, atol=1e-9)
