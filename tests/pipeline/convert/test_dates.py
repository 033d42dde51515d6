"""Columns of dates and times."""

from datetime import UTC, datetime

import pandas as pd
import pytest

from pipeline import load_model


@pytest.mark.parametrize(
    "day", ["2025-01-13", "13/01/2025", "1/13/25", "13.01.2025", "2025/01/13", "13 Jan 2025", "2025-01-13T01:00+01:00"]
)
def test_dates_are_not_left_as_text(convert, day):
    assert convert(f"day,n\n{day},1\n,2\n")["day"] == [datetime(2025, 1, 13, tzinfo=UTC if "+" in day else None), None]


def test_one_instant_gets_one_prediction_whatever_its_offset(cli, train, tmp_path):
    times = pd.date_range("2025-01-01", periods=240, freq="h", tz="+09:00")
    rows = pd.DataFrame({"at": [each.isoformat() for each in times], "label": times.hour < 12})
    rows.to_csv(tmp_path / "new.csv", index=False)
    cli("convert", tmp_path / "new.csv", tmp_path / "data" / "new.parquet")
    rows.assign(at=times.tz_convert(None)).to_parquet(tmp_path / "data" / "as_0.1.0_wrote_it.parquet")
    model = load_model(train(tmp_path / "data", "preprocess.timestamps=calendar").result["model_uri"])
    converted = model.outputs(pd.read_parquet(tmp_path / "data" / "new.parquet"))
    pd.testing.assert_frame_equal(model.outputs(rows), converted)


def test_times_with_and_without_an_offset_stop_it(convert):
    assert "without an offset" in convert("at,n\n2025-01-01T12:00+09:00,1\n2025-01-01 12:00,2\n", code=3)
