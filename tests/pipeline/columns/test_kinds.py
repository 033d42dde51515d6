"""The seam for a new kind of column: durations, which the pipeline does not know."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline import load_model
from pipeline.columns.kinds import KINDS
from pipeline.columns.kinds.base import ColumnKind
from pipeline.serve.bodies import CSV, JSON, PARQUET
from pipeline.serve.served import Served
from svm_core.stored.files import save_model
from svm_core.stored.inputs import Input
from tests.pipeline.steps import model_of
from tests.samples import write


@dataclass(frozen=True)
class Duration(Input):
    """What a stored model needs: the column in seconds."""

    kind = noun = "duration"
    width = 1
    example = "1s"

    def read(self, series):
        return pd.to_timedelta(series).dt.total_seconds().to_numpy(np.float64)[:, None]


class DurationKind(ColumnKind):
    input = Duration

    def accepts(self, arrow_type):
        return pa.types.is_duration(arrow_type)


def calls(rows, seed):
    """Callers give up after about five minutes."""
    draw = np.random.default_rng(seed)
    seconds = draw.integers(1, 600, rows)
    wait = pd.Series(pd.to_timedelta(seconds, unit="s")).mask(np.arange(rows) % 50 == 49)
    label = (seconds + draw.normal(0, 20, rows) > 300).astype(int)
    return pd.DataFrame({"wait": wait, "noise": draw.normal(size=rows), "label": label})


def in_seconds(frame):
    return frame.assign(wait=frame["wait"].dt.total_seconds())


@pytest.mark.parametrize("scale", ["standard", "learned"])
def test_a_new_kind_of_column_is_one_file_and_one_line(cli, tmp_path, monkeypatch, scale):
    monkeypatch.setitem(KINDS, "duration", DurationKind())
    training, later, folder = calls(400, 0), calls(200, 1), tmp_path / "model"
    settings = ("model.kernel=laplacian", f"preprocess.scale={scale}", "data.holdout=0")
    save_model(model_of(write(training, tmp_path / "a.parquet"), *settings), folder)
    model = load_model(folder).model
    assert [spec.kind for spec in model.preprocessor.inputs] == ["duration", "number"]

    def predict(frame):
        outcome = cli(
            "predict", folder, write(frame, tmp_path / "b.parquet"), tmp_path / "c.parquet", "predict.reasons=1"
        )
        return pd.read_parquet(tmp_path / "c.parquet"), [each["column"] for each in outcome.result["drift"]]

    scores, drifted = predict(later)
    assert np.mean(scores["prediction"] == later["label"]) > 0.9
    assert np.mean([each[0]["column"] == "wait" for each in scores["reasons"]]) > 0.85
    assert drifted == []
    assert "wait" in predict(later.assign(wait=later["wait"] * 60))[1]
    if scale == "standard":
        of_numbers = model_of(write(in_seconds(training), tmp_path / "seconds.parquet"), *settings)
        np.testing.assert_allclose(scores["score"], of_numbers.predict(in_seconds(later))["score"], atol=1e-6)

    served = Served(model, "1").tried()
    records = json.dumps({"dataframe_records": json.loads(later.to_json(orient="records", date_format="iso"))})
    for body, kind in ((records.encode(), JSON), (later.to_csv().encode(), CSV), (later.to_parquet(), PARQUET)):
        answers = json.loads(served.answer(body, kind, 1 << 20, 1).body)["predictions"]
        np.testing.assert_allclose([each["score"] for each in answers], scores["score"], atol=1e-6)

    refusal = cli("export", folder, tmp_path / "model.onnx", code=2).error
    assert "the format onnx cannot hold the duration features of 'wait'" in refusal
