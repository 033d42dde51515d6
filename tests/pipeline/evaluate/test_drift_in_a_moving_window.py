"""Neither the calendar nor a usual day is drift. A real change in a day's value is."""

import numpy as np
import pandas as pd

from tests.samples import write


def shop(days=43, rows=150):
    """The 36th day is the last of a year."""
    random, day = np.random.default_rng(0), np.arange(days * rows) // rows
    at = pd.Timestamp("2021-11-26") + pd.to_timedelta(day, "D")
    x, busy = random.normal(size=len(day)), random.normal(0, 0.6, days)[day]
    calendar = {"a": at.month, "b": at.day, "c": at.year, "d": at.day_name(), "e": at.strftime("%Y%m%d").astype(int)}
    daily = {"weather": random.normal(15, 3, days)[day], "price": np.where(day < 12, 9.5, 10.0), "queue": x + busy}
    return pd.DataFrame(calendar | daily | {"at": at, "label": x + busy + random.normal(size=len(day)) > 0.5})


def test_only_real_changes_are_drift(train, cli, name, tmp_path):
    frame, days = shop(), pd.date_range("2021-12-31", periods=8)

    def night(rows):
        window = ("data.time=at", "data.test_last=7d", "data.train_last=4w", "model.type=lda")
        return {each["column"] for each in train(write(rows, tmp_path / "all.parquet"), *window).result["drift"]}

    def scored(command, rows):
        output = [tmp_path / "out.parquet"] if command == "predict" else []
        found = cli(command, f"models:/{name}/1", write(rows, tmp_path / "day.parquet"), *output).result["drift"]
        return {each["column"] for each in found}

    assert night(frame[frame["at"] <= days[0]]) == set()
    for day in days[1:]:
        assert scored("evaluate", frame[frame["at"] == day]) == set()
    day = frame[frame["at"] == days[1]]
    broken = day.assign(weather=day["weather"] * 1.8 + 32, price=12.0, a=np.nan, e=day["e"] // 100)
    assert scored("predict", broken) - {"prediction"} == {"weather", "price", "a", "e"}
    warmer = frame.assign(weather=frame["weather"] + 9 * (frame["at"] > days[0]))
    assert night(warmer) - {"prediction", "performance"} == {"weather"}
