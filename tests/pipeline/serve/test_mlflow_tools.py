"""A logged model in MLflow's own tools, and a CSV's own column names."""

import re
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from tests.samples import ROOT, messy, write


@pytest.mark.slow
def test_the_manuals_call_of_mlflows_evaluate_repeats_our_metrics(train, cli, tracking, name, tmp_path, monkeypatch):
    def customers(seed):
        frame = messy(300, seed).rename(columns={"label": "churned"}).drop(columns=["key", "seen"])
        return frame.replace({"churned": {">50K": "yes", "<=50K": "no"}})

    uri = train(write(customers(0), tmp_path / "a.parquet"), "data.label=churned").result["model_uri"]
    ours = cli("evaluate", uri, write(customers(1), tmp_path / "next_month.parquet")).metrics
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "serving.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    with mlflow.start_run(experiment_id=tracking.get_experiment_by_name(name).experiment_id):
        exec(example.replace("models:/churn@", f"models:/{name}@"), names := {})
    theirs = names["result"].metrics
    assert (theirs["accuracy_score"], theirs["f1_score"]) == pytest.approx((ours["accuracy"], ours["f1"]))
    folder = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(tmp_path / "model")))
    assert "pyarrow==" in (folder / "requirements.txt").read_text()


def test_a_model_of_a_converted_csv_takes_that_csvs_own_names(train, cli, tracking, tmp_path):
    spend = np.arange(60) + 0.5
    table = pd.DataFrame({"MonthlySpend": spend, "Home Town": ["a", "b"] * 30, "age": spend % 7})
    table.assign(Left=np.where(spend > 30, "yes", "no")).to_csv(tmp_path / "own.csv", index=False)
    cli("convert", tmp_path / "own.csv", converted := tmp_path / "converted.parquet")
    uri, own = train(converted, "data.label=Left").result["model_uri"], pd.read_csv(tmp_path / "own.csv")
    model = mlflow.pyfunc.load_model(uri)
    expected = model.predict(pd.read_parquet(converted))
    pd.testing.assert_frame_equal(model.predict(own), expected)
    with pytest.raises(mlflow.MlflowException, match="'home_town' is missing"):
        model.predict(own.drop(columns="Home Town"))
    cli("predict", uri, unconverted := write(own, tmp_path / "own.parquet"), tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected)
    assert cli("evaluate", uri, unconverted).metrics == cli("evaluate", uri, converted).metrics
    twice = write(own.assign(MONTHLYSPEND=0.0), tmp_path / "twice.parquet")
    assert "no column 'monthlyspend'" in cli("evaluate", uri, twice, code=3).error
