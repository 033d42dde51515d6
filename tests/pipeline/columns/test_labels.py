"""Labels keep their type and their value."""

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pipeline.prepared import training_rows
from tests.samples import noisy, write


@pytest.mark.parametrize(
    "labels",
    [pa.array([False, True]), pa.array([-1, 1], pa.int8()), pa.array([2.0, 10.0], pa.float32()), pa.array(["01", "1"])],
    ids=lambda a: str(a.type),
)
def test_labels_come_back_in_their_type_and_null_ones_are_counted(train, cli, tmp_path, labels):
    X, y = noisy(200, noise=0)
    data = write(
        {"a": X[:, 0], "b": X[:, 1], "label": labels.take(pa.array(y, mask=np.arange(200) < 7))}, tmp_path / "a.parquet"
    )
    outcome = train(data, "data.holdout=0", "model.type=lda", f"model.class_weight={{{labels[0].as_py()!s}: 1.1}}")
    assert (outcome.metrics["null_label_rows"], outcome.metrics["train_rows"]) == (7, 193)
    assert "7 row(s) have a null" in outcome.log
    cli("predict", outcome.result["model_uri"], data, tmp_path / "out.parquet")
    predicted = pq.read_table(tmp_path / "out.parquet")["prediction"]
    assert (predicted.type, set(predicted.to_pylist())) == (labels.type, set(labels.to_pylist()))
    served = mlflow.pyfunc.load_model(outcome.result["model_uri"]).predict(pd.read_parquet(data))["prediction"]
    pd.testing.assert_series_equal(served, predicted.to_pandas(), check_names=False)


@pytest.mark.parametrize("role", ["id", "label"])
def test_an_id_or_label_that_widening_would_round_is_refused(train, tmp_path, role):
    names = {"key": np.arange(40), "label": np.arange(40) % 2}
    column = "key" if role == "id" else "label"
    write({"x": np.arange(40.0), **names, column: names[column] + 2**60}, tmp_path / "data" / "ints.parquet")
    write({"x": np.arange(40.0), **names, column: names[column] * 1.0}, tmp_path / "data" / "floats.parquet")
    error = train(tmp_path / "data", "data.id=key", code=3).error
    assert f"floats.parquet: column '{column}'" in error
    assert "ints.parquet" in error


def test_a_held_out_label_that_training_lacks_is_reported(train, tmp_path):
    keys = np.arange(200)
    held = ~np.isin(
        keys, list(training_rows(write({"key": keys, "x": keys, "label": keys % 2}, tmp_path / "a"), "data.id=key"))
    )
    labels = np.where(keys == keys[held][0], 2, keys % 2)
    outcome = train(write({"key": keys, "x": labels + keys / 1000, "label": labels}, tmp_path / "a"), "data.id=key")
    assert "1 row(s) with a label that the model lacks" in outcome.log
    assert outcome.metrics["test_accuracy"] == pytest.approx(1 - 1 / held.sum())
