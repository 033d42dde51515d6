"""What an answer has beside the model's outputs."""

import json

import pandas as pd
import pytest

from pipeline import load_model
from pipeline.serve.bodies import CSV, JSON, PARQUET
from pipeline.serve.refusals import Refusal
from pipeline.serve.served import Served
from tests.pipeline.export import made_up
from tests.samples import messy, write


def test_ids_come_back_and_reasons_are_those_of_predict(train, cli, tmp_path):
    frame = messy(300).drop(columns="seen")
    uri = train(write(frame, tmp_path / "a.parquet"), "data.id=key").result["model_uri"]
    served, rows = Served(load_model(uri).model, "1"), frame.head(4).assign(key=["007", "b", "c", "d"])

    def ask(body, kind=JSON, most_bytes=1 << 20):
        body = json.dumps(body).encode() if kind == JSON else body
        return json.loads(served.answer(body, kind, most_bytes, 1).body)["predictions"]

    records = json.loads(rows.to_json(orient="records"))
    requests = [
        ({"dataframe_records": records}, JSON),
        ({"dataframe_split": json.loads(rows.to_json(orient="split"))}, JSON),
        ({"inputs": {key: [each[key] for each in records] for key in rows}}, JSON),
        (rows.to_csv(index=False).encode(), CSV),
        (rows.to_parquet(), PARQUET),
    ]
    for request in requests:
        assert [each["key"] for each in ask(*request)] == list(rows.key)
    assert list(ask(rows.drop(columns="key").to_parquet(), PARQUET)[0]) == served.model.output_names

    cli("predict", uri, write(rows, tmp_path / "b.parquet"), tmp_path / "c.parquet", "predict.reasons=2")
    answers = ask({"dataframe_records": records, "params": {"reasons": 2}})
    for answer, written in zip(answers, pd.read_parquet(tmp_path / "c.parquet")["reasons"], strict=True):
        assert answer["reasons"] == [each | {"effect": pytest.approx(each["effect"])} for each in written]
    baselines = pd.read_parquet(tmp_path / "c.parquet")["baseline"]
    assert [each["baseline"] for each in answers] == baselines.tolist()
    for count in ("2", -1, True):
        with pytest.raises(Refusal, match=r"params\.reasons"):
            ask({"dataframe_records": records, "params": {"reasons": count}})
    with pytest.raises(Refusal, match="so many reasons"):
        ask({"dataframe_records": records, "params": {"reasons": 3}}, most_bytes=500)


def test_reasons_that_would_take_too_long_are_refused_but_never_for_one_row():
    served = Served(made_up.made_up("votes", vectors=2000), "1")

    def ask(rows, reasons):
        records = json.loads(made_up.rows(rows).to_json(orient="records"))
        body = json.dumps({"dataframe_records": records, "params": {"reasons": reasons}}).encode()
        return json.loads(served.answer(body, JSON, 10_000, 1).body)["predictions"]

    with pytest.raises(Refusal, match="the work of this model's reasons") as refusal:
        ask(20, 1)
    assert refusal.value.status == 413
    assert len(ask(20, 0)) == 20
    assert len(ask(1, 1)[0]["reasons"]) == 1
    assert ask(0, 1) == []
