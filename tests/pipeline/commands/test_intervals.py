"""Every way to ask for a prediction interval gives the same one."""

import json
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException

from pipeline import AutoSVR, load_model
from pipeline.report.summary import summary
from pipeline.serve.bodies import JSON
from pipeline.serve.refusals import Refusal
from pipeline.serve.served import Served
from tests.pipeline.tasks.test_prediction_intervals import coverage_of, noisy
from tests.samples import write

FIXTURES = Path(__file__).parents[2] / "fixtures"
COLUMNS = ["prediction", "prediction_low", "prediction_high"]


def served(uri, rows, params):
    body = json.dumps({"dataframe_records": json.loads(rows.to_json(orient="records")), "params": params})
    answer = Served(load_model(uri).model, "1").answer(body.encode(), JSON, 1 << 24, 1)
    return pd.DataFrame(json.loads(answer.body)["predictions"])


def test_predict_serve_python_and_mlflow_agree(train, cli, tmp_path):
    new, output = noisy(500, seed=1), tmp_path / "c.parquet"
    paths = write(noisy(600), tmp_path / "a.parquet"), write(new, tmp_path / "b.parquet")
    result = train(paths[0], "model.type=svr", f"data.test={paths[1]}").result
    uri = result["model_uri"]
    cli("predict", uri, paths[1], output, "predict.interval=0.8", "predict.reasons=1")
    written, pyfunc = pd.read_parquet(output), mlflow.pyfunc.load_model(uri)
    assert list(written) == [*COLUMNS, "baseline", "reasons"]
    assert new["label"].between(written["prediction_low"], written["prediction_high"]).mean() == pytest.approx(
        0.8, 0.08
    )
    rows, asked = new.drop(columns="label"), {"interval": 0.8}
    for found in (served(uri, rows, asked), load_model(uri).outputs(rows, **asked), pyfunc.predict(rows, asked)):
        pd.testing.assert_frame_equal(found, written[COLUMNS], rtol=1e-5)
    for found in (served(uri, rows, {"interval": None}), load_model(uri).outputs(rows), pyfunc.predict(rows)):
        assert list(found) == ["prediction"]

    for bad in (0, 1, 90, "0.9", True, [0.9], np.nan):
        with pytest.raises(Refusal, match=r"params\.interval .* between 0 and 1"):
            served(uri, rows[:1], {"interval": bad})
    with pytest.raises(MlflowException, match="at most"):
        pyfunc.predict(rows, {"interval": 0.9999})


@pytest.mark.parametrize(
    ("folder", "cause"), [("format-2/threshold", "only a regression"), ("format-4/date-non-negative", r"release 0\.4")]
)
def test_a_model_without_intervals_says_why(cli, tmp_path, folder, cause):
    uri, rows = FIXTURES / folder, FIXTURES / folder / "rows.parquet"
    error = cli("predict", uri, rows, tmp_path / "a.parquet", "predict.interval=0.9", code=2).result["error"]
    with pytest.raises(ValueError, match=cause) as raised:
        load_model(uri).outputs(pd.read_parquet(rows), interval=0.9)
    assert error == f"predict.interval cannot be used: {raised.value}"


def test_the_estimator_gives_them_for_a_logarithm_and_a_text(tmp_path):
    def reviews(rows, seed):
        frame = noisy(rows, seed)
        text = [f"it was {'good' if c > 0 else 'poor'} on one visit in {c * 50:.0f}" for c in frame.pop("c")]
        return frame.assign(text=text, label=np.exp(frame["label"] / 3) * [1 + ("good" in each) for each in text])

    frame, new = reviews(2000, 0), reviews(3000, 1)
    model = AutoSVR(settings={"data.text": ["text"], "preprocess.target": "log", "model.kernel": "linear"})
    model.fit(frame.drop(columns="label"), frame["label"]).save(tmp_path)
    assert list(model.outputs(new, interval=0.9)) == COLUMNS
    assert coverage_of(load_model(tmp_path).model, new) == pytest.approx(0.9, abs=0.03)


def test_train_evaluate_and_the_report_tell_the_coverage_of_a_compacted_model(train, cli, tmp_path):
    """The target has little noise, so most of the error comes from the compaction."""
    frame, new = (noisy(2000, seed).eval("label = sin(4 * a) * cos(3 * b) + c * c + label / 1000") for seed in (0, 1))
    paths = write(frame, tmp_path / "a.parquet"), write(new, tmp_path / "b.parquet")
    model = ("model.type=svr", "model.gamma=1", "model.epsilon=0.001", "compact.agreement=0.97")
    result = train(paths[0], *model, f"data.test={paths[1]}").result
    coverage = coverage_of(load_model(result["model_uri"]).model, new)
    assert result["approximation"]
    assert coverage == pytest.approx(0.9, abs=0.03)
    assert result["metrics"]["test_interval_coverage"] == pytest.approx(coverage)
    assert cli("evaluate", result["model_uri"], paths[1]).result["metrics"]["interval_coverage"] == pytest.approx(
        coverage
    )
    low, high = result["intervals"]["test_interval_coverage"]
    assert low < coverage < high
    assert f"covers is <strong>{coverage:.3f}" in Path(result["report"]).read_text()
    assert any(line.startswith("test_interval_coverage") for line in summary(result, []))


def test_a_stored_model_gives_the_intervals_that_it_gave(cli, tmp_path):
    folder = FIXTURES / "format-5" / "intervals"
    cli("predict", folder, folder / "rows.parquet", tmp_path / "a.parquet", "predict.interval=0.8")
    expected = pd.read_parquet(folder / "expected-interval.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "a.parquet"), expected, rtol=1e-9)
