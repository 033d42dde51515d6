"""A job left alone for thirty nights: its champion's error on the next day, beside boosting refitted each night."""

import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from pipeline import Job, load_model
from pipeline.errors import FloorError
from svm_core.training import warm_up

NIGHTS = 30
TIME = "date"


class Case(NamedTuple):
    rows: pd.DataFrame
    first_night: str
    train_days: int
    test_days: int

    @property
    def is_regression(self) -> bool:
        return bool(self.rows["label"].dtype == float)


def _bike(folder: Path, first_night: str) -> Case:
    rows = pd.read_parquet(folder / "bike" / "by_day.parquet").rename(columns={"day": TIME})
    return Case(rows, first_night, 26 * 7, 14)


def _flights(folder: Path, first_night: str) -> Case:
    rows = pd.concat(pd.read_parquet(folder / "nycflights13" / f"{part}.parquet") for part in ("train", "test"))
    rows[TIME] = pd.to_datetime(rows[["month", "day"]].assign(year=2013))
    return Case(rows.reset_index(drop=True), first_night, 4 * 7, 7)


def _drifting(seed: int, regression: bool) -> Case:
    """Two of the columns trade their effects over three months, and the level rises."""
    draw, days = np.random.default_rng(seed), np.repeat(np.arange(100), 300)
    X, turn = draw.normal(size=(len(days), 6)), days * np.pi / 180
    signal = 2 * (np.cos(turn) * X[:, 0] + np.sin(turn) * X[:, 1]) + X[:, 2] * X[:, 3] + np.abs(X[:, 4]) + turn
    label = signal + draw.normal(size=len(days)) if regression else signal + draw.logistic(size=len(days)) > 2
    rows = pd.DataFrame(X, columns=list("abcdef")).assign(label=label)
    rows[TIME] = pd.Timestamp("2025-01-01") + pd.to_timedelta(days, "D")
    return Case(rows, "2025-03-01", 6 * 7, 7)


def nights(options: Namespace) -> None:
    cases = {
        "bike": lambda: _bike(options.data, "2012-03-19"),
        "bike-autumn": lambda: _bike(options.data, "2012-09-10"),
        "flights": lambda: _flights(options.data, "2013-06-10"),
        "flights-autumn": lambda: _flights(options.data, "2013-10-07"),
        "drifting-classes": lambda: _drifting(0, regression=False),
        "drifting-values": lambda: _drifting(1, regression=True),
    }
    print(
        "| table | error | ours | boosting | promoted | kernels | nights with drift | search s: first, later | job s |"
    )
    print("| --- " * 9 + "|")
    warm_up()  # or the first night's search would include compiling
    for name in options.only or cases:
        case = cases[name]()
        with tempfile.TemporaryDirectory() as folder:
            results, ours, theirs, seconds = zip(*_each_night(case, Path(folder)), strict=True)
        searches = [each["metrics"]["search_seconds"] for each in results]
        cells = [
            sum(each["promoted"] for each in results),
            len({each["best_params"]["kernel"] for each in results}),
            sum(bool(each["drift"]) for each in results),
            f"{searches[0]:.1f}, {np.mean(searches[1:]):.1f}",
            f"{np.mean(seconds):.1f}",
        ]
        for error in ours[0]:
            means = (f"{np.mean([each[error] for each in side]):.4g}" for side in (ours, theirs))
            print("|", " | ".join(map(str, [name, error, *means, *cells])), "|", flush=True)


def _each_night(case: Case, folder: Path) -> Iterator[tuple[Any, dict[str, float], dict[str, float], float]]:
    rows, path, store = case.rows, folder / "rows.parquet", f"sqlite:///{folder}/mlflow.db"
    windows = {"time": TIME, "train_last": f"{case.train_days}d", "test_last": f"{case.test_days}d"}
    config = {
        "data": {"train": str(path), **windows},
        "model": {"type": "svr" if case.is_regression else "svm"},
        "mlflow": {"tracking_uri": store, "artifact_location": str(folder / "runs"), "model_name": "nightly"},
    }
    for night in pd.date_range(case.first_night, periods=NIGHTS):
        known, tomorrow = rows[rows[TIME] <= night], rows[rows[TIME] == night + pd.Timedelta(days=1)]
        known.to_parquet(path, index=False)
        began = time.perf_counter()
        try:
            result = dict(Job(config).train())
        except FloorError as error:
            result = error.result
        seconds = time.perf_counter() - began
        outputs = load_model("models:/nightly@champion", tracking_uri=store).outputs(tomorrow)
        newest = known[known[TIME] > night - pd.Timedelta(days=case.train_days)]
        ours, theirs = _errors(case, tomorrow, outputs), _errors(case, tomorrow, _boosted(case, newest, tomorrow))
        yield result, ours, theirs, seconds


def _boosted(case: Case, newest: pd.DataFrame, tomorrow: pd.DataFrame) -> dict[str, Any]:
    """It is given the date as a number, as ours is."""
    X = pd.concat([newest, tomorrow]).drop(columns="label")
    X[TIME] = (X[TIME] - X[TIME].min()).dt.days
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    kind = HistGradientBoostingRegressor if case.is_regression else HistGradientBoostingClassifier
    model, later = kind(random_state=0).fit(X[: len(newest)], newest["label"]), X[len(newest) :]
    return {"prediction": model.predict(later)} | (
        {} if case.is_regression else {"score": model.decision_function(later)}
    )


def _errors(case: Case, rows: pd.DataFrame, outputs: Any) -> dict[str, float]:
    truth, predicted = rows["label"], outputs["prediction"]
    if case.is_regression:
        return {
            "RMSE": metrics.root_mean_squared_error(truth, predicted),
            "MAE": metrics.mean_absolute_error(truth, predicted),
        }
    return {
        "wrong": 1 - metrics.accuracy_score(truth, predicted),
        "1 - AUC": 1 - float(metrics.roc_auc_score(truth, outputs["score"])),
    }
