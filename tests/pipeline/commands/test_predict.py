"""`predict` reads rows as training did, and its file can always be joined to its input."""

import mlflow
import numpy as np
import pandas as pd
import pytest

from pipeline import load_model
from tests.samples import ROOT, frame_of, messy, noisy, write

MODEL = ROOT / "tests" / "fixtures" / "format-2" / "regression"


def test_a_missing_id_stops_the_job_unless_it_is_waived(train, cli, tmp_path):
    frame, output = frame_of(*noisy(600, noise=0)), tmp_path / "out.parquet"
    known = write(frame.assign(order=np.arange(600)), tmp_path / "known.parquet")
    model = train(known, "model.type=lda", "data.id=order").result["model_uri"]
    new = write(frame, tmp_path / "new.parquet")
    error = cli("predict", model, new, output, code=3).error
    assert "id column 'order'" in error
    assert "data.id=[]" in error
    assert not output.exists()
    assert cli("predict", model, new, output, "data.id=[]").result["rows"] == 600


@pytest.mark.parametrize(("location", "least"), [("in", None), ("in", 0.5), ("in/part-2.parquet", 0.5)])
def test_rows_without_an_id_name_their_file_and_row(cli, tmp_path, location, least):
    for number, rows in ((1, 30), (2, 2500), (10, 7)):
        write(frame_of(*noisy(rows, 3, seed=number)), tmp_path / "in" / f"part-{number}.parquet", row_group_size=900)
    filters = [f"data.filters=[[x0, '>', {least}]]"] if least else []
    cli("predict", MODEL, tmp_path / location, tmp_path / "out.parquet", *filters)
    answers, given = pd.read_parquet(tmp_path / "out.parquet"), pd.read_parquet(tmp_path / location)
    assert len(answers) == (given["x0"] > (least or -np.inf)).sum()
    for file, own in answers.groupby("source_file"):
        rows = pd.read_parquet(file).iloc[own["source_row"]]
        np.testing.assert_allclose(own["prediction"], load_model(MODEL).predict(rows))


@pytest.mark.parametrize(("location", "settings", "added"), [("in/1.parquet", [], []), ("in", ["data.id=x0"], ["x0"])])
def test_one_file_or_an_id_needs_no_source(cli, tmp_path, location, settings, added):
    for number in (1, 2):
        write(frame_of(*noisy(10, 3)), tmp_path / "in" / f"{number}.parquet")
    outcome = cli("predict", MODEL, tmp_path / location, tmp_path / "out.parquet", *settings)
    assert outcome.result["columns"] == ["prediction", *added]


def test_predict_keeps_order_and_ids_and_appears_whole_or_not_at_all(train, cli, cluster, tmp_path):
    uri = train(write(messy(), tmp_path / "train.parquet"), "data.id=key").result["model_uri"]
    frame, out = messy(12_000, seed=1), tmp_path / "out" / "scores.parquet"
    for part, rows in ((1, frame[:9000]), (2, frame[:0]), (10, frame[9000:][frame.columns[::-1]])):
        write(rows, tmp_path / "in" / f"part-{part}.parquet")
    cli("predict", uri, tmp_path / "in", out, f"cluster.address={cluster.scheduler_address}")
    expected = mlflow.pyfunc.load_model(uri).predict(frame).assign(key=frame["key"])
    pd.testing.assert_frame_equal(pd.read_parquet(out), expected)

    write(frame[:5].assign(size=np.inf), tmp_path / "in" / "part-11.parquet")
    assert "part-11.parquet: column 'size'" in cli("predict", uri, tmp_path / "in", out, code=3).error
    assert "'colour'" in cli("predict", uri, write(frame.drop(columns="colour"), tmp_path / "b"), out, code=3).error
    assert "'size'" in cli("evaluate", uri, write(frame.assign(size="big"), tmp_path / "c"), code=3).error
    assert "input" in cli("predict", uri, out, out, code=2).error
    assert list(out.parent.iterdir()) == [out]
    pd.testing.assert_frame_equal(pd.read_parquet(out), expected)

    assert cli("predict", uri, tmp_path / "in" / "part-2.parquet", out).result["rows"] == 0
    assert list(pd.read_parquet(out).columns) == list(expected.columns)
    frame[:500].to_csv(tmp_path / "rows.csv", index=False)
    cli("convert", tmp_path / "rows.csv", tmp_path / "rows.parquet")
    cli("predict", uri, tmp_path / "rows.parquet", out)
    pd.testing.assert_frame_equal(pd.read_parquet(out), expected[:500])
