"""Metrics for each value of a column."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics

from pipeline.evaluate.slices import slices_of
from tests.samples import accounts, write


def test_slices_are_the_metrics_of_their_rows(train, cli, tmp_path, cluster):
    frame = accounts(3000, 1)
    frame = frame.assign(plan=frame["plan"].mask(frame.index < 99), odd=frame.index % 2 == 1)
    test, by = write(frame, tmp_path / "test.parquet", row_group_size=1024), "evaluate.by=Plan,odd"
    job = (write(accounts(1000, 0), tmp_path / "a.parquet"), f"data.test={test}", "model.type=lda", by)
    result = train(*job, f"cluster.address={cluster.scheduler_address}").result
    cli("predict", result["model_uri"], test, tmp_path / "out.parquet")
    scores = pd.read_parquet(tmp_path / "out.parquet")
    values = [(each["column"], each["value"]) for each in result["slices"]]
    assert values == [
        ("plan", "basic"),
        ("plan", "pro"),
        ("plan", "team"),
        ("plan", None),
        ("odd", False),
        ("odd", True),
    ]
    for (column, value), each in zip(values, result["slices"], strict=True):
        own = frame[column].isna() if value is None else frame[column] == value
        assert each["metrics"]["rows"] == own.sum()
        assert each["metrics"]["f1"] == pytest.approx(metrics.f1_score(frame["label"][own], scores["prediction"][own]))
        assert each["metrics"]["roc_auc"] == pytest.approx(
            metrics.roc_auc_score(frame["label"][own], scores["score"][own])
        )
    assert cli("evaluate", result["model_uri"], test, by).result["slices"] == result["slices"]
    assert train(*job).result == result | {"status": "skipped", "metrics": pytest.approx(result["metrics"])}


@pytest.mark.parametrize("setting", ["evaluate.by=amount", "evaluate.by=trace", "evaluate.by=nothing"])
def test_a_column_that_cannot_slice_is_refused_before_the_fit(train, tmp_path, setting):
    assert (
        "evaluate.by" in train(write(accounts(2000, 0), tmp_path / "a.parquet"), setting, code=3, command="check").error
    )


def test_padding_makes_no_new_slice():
    table = pa.table({"plan": ["pro ", "basic", None, "\tpro", "pro"]})
    found = {value: rows.tolist() for (_, value), rows in slices_of(table, ["plan"], np.arange(5))}
    assert found == {"pro": [0, 3, 4], "basic": [1], None: [2]}
