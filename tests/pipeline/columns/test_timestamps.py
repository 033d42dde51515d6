"""Calendar features."""

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from svm_core.stored.inputs import Calendar
from tests.samples import messy, write


def test_calendar_features_are_points_on_circles_in_the_training_zone():
    spec, moment = Calendar("at", "Asia/Tokyo"), pd.Timestamp("2025-04-01 06:30", tz="Asia/Tokyo")  # a Tuesday
    expected = [[1, 0, np.sin(2 * np.pi / 7), np.cos(2 * np.pi / 7), 1, 0], [np.nan] * 6]
    for value in (moment, moment.tz_convert("UTC"), moment.tz_localize(None), "2025-03-31T21:30Z", "2025-04-01 06:00"):
        np.testing.assert_allclose(spec.read(pd.Series([value, None])), expected, atol=1e-12)


def test_calendar_features_reach_every_way_of_scoring_and_leave_the_holdout_alone(train, cli, tmp_path):
    frame = messy(1000).drop(columns="key")
    frame["seen"] = frame["seen"].dt.tz_localize("America/New_York").mask(frame.index % 50 == 0)
    path = write(frame.assign(label=frame["seen"].dt.hour.isin([22, 23, 0, 1, 2, 3])), tmp_path / "a.parquet")
    plain, outcome = train(path, "model.type=lda", code=5), train(path, "preprocess.timestamps=calendar", "model.C=10")
    assert outcome.metrics["test_rows"] == plain.metrics["test_rows"]
    assert outcome.metrics["test_accuracy"] > 0.95 > 0.8 > plain.metrics["test_accuracy"]

    as_text = frame.assign(seen=frame["seen"].dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%MZ"))
    cli("predict", outcome.result["model_uri"], write(pa.table(as_text), tmp_path / "b.parquet"), tmp_path / "out")
    served = mlflow.pyfunc.load_model(outcome.result["model_uri"])
    assert served.metadata.metadata["format_version"] == 5
    for rows in (frame, as_text):
        np.testing.assert_allclose(served.predict(rows)["score"], pd.read_parquet(tmp_path / "out")["score"], atol=1e-9)
    with pytest.raises(mlflow.MlflowException, match="column 'seen' must hold a time"):
        served.predict(frame.assign(seen=1700000000))
