"""The default job on raw tables, beside gradient boosting at its defaults and beside a plain RBF kernel."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score

from benchmarks.measuring import geometric_mean, header, row, run_job

PARTS = ("train", "test")
LEFT_OUT = {
    "banking77",  # text
    "clothing_reviews",  # text
    "a9a",  # adult, already encoded
    "spirals",  # tiny
    "svmguide3",  # its test rows are training rows
}
REGRESSIONS = {"abalone", "bike", "california", "diamonds", "house_sales", "pol"}
REGRESSIONS |= {"aus_claims", "doctor_visits", "hotel_rates", "insteval"}
METRICS = {"roc_auc": "ROC AUC", "accuracy": "accuracy", "r2": "R²"}
MOST_TEST_ROWS = 50_000
MOST_PLAIN_ROWS = 50_000  # on more, the plain kernel is not run
MOST_CATEGORIES = 255  # that boosting takes in a column
LEVEL = 0.002  # a shortfall that still counts as a draw
NO_CHAMPION = 5  # the exit code of a job whose model was tested, and not promoted


class Outcome(NamedTuple):
    table: str
    difference: float  # ours, less boosting's
    time_ratio: float | None  # the default command's, to the plain kernel's


def quality(options: Namespace) -> None:
    scores = ("metric", "boosting", "ours", "difference")
    header("table", "rows", *scores, "kernel", "command s", "plain RBF", "its s", "ratio")
    outcomes = []
    for name in chosen_tables(options):
        with tempfile.TemporaryDirectory() as home:
            outcomes.append(_compare(options.data / name, Path(home), options.rows, warm_up=not outcomes))
    _summarise(outcomes)


def chosen_tables(options: Namespace) -> list[str]:
    tables = _tables(options.data)
    if unknown := sorted(set(options.only or ()).difference(tables)):
        sys.exit(f"no table {', '.join(unknown)}: choose among {', '.join(tables)}")
    if not tables:
        sys.exit(f"{options.data} has no folder with train.parquet and test.parquet")
    return options.only or tables


def read_parts(folder: Path, most_rows: int) -> tuple[pa.Table, pa.Table]:
    return _sample(folder / "train.parquet", most_rows), _sample(folder / "test.parquet", MOST_TEST_ROWS)


def metric_of(name: str, train: pa.Table) -> str:
    return "r2" if name in REGRESSIONS else "roc_auc" if len(train["label"].unique()) == 2 else "accuracy"


def _tables(data: Path) -> list[str]:
    whole = (each for each in sorted(data.iterdir()) if all((each / f"{part}.parquet").is_file() for part in PARTS))
    return [each.name for each in whole if each.name not in LEFT_OUT]


def _compare(folder: Path, home: Path, most_rows: int, warm_up: bool) -> Outcome:
    """`warm_up` first runs the command untimed, so that compiling is in neither time."""
    train, test = read_parts(folder, most_rows)
    command = ["train"]
    for part, table in zip(PARTS, (train, test), strict=True):
        pq.write_table(table, home / f"{part}.parquet")
        command.append(f"data.{part}={home / part}.parquet")
    metric = metric_of(folder.name, train)
    command += ["model.type=svr"] if metric == "r2" else []
    if warm_up:
        run_job(home / "warm", *command, also_accept=NO_CHAMPION)
    default = run_job(home / "default", *command, also_accept=NO_CHAMPION)
    ours, boosting = default.result["metrics"][f"test_{metric}"], _boosting(train, test, metric)
    scores = (METRICS[metric], f"{boosting:.4f}", f"{ours:.4f}", f"{ours - boosting:+.4f}")
    chosen = default.result.get("best_params") or {}
    kernel = chosen.get("kernel", chosen.get("model.kernel", ""))
    time_ratio, beside = None, ["", "", ""]
    if len(train) <= MOST_PLAIN_ROWS:
        plain = run_job(home / "plain", *command, "model.kernel=rbf", also_accept=NO_CHAMPION)
        time_ratio, rbf = default.seconds / plain.seconds, plain.result["metrics"][f"test_{metric}"]
        beside = [f"{rbf:.4f}", f"{plain.seconds:.1f}", f"{time_ratio:.2f}"]
    row(folder.name, f"{len(train):,}", *scores, kernel, f"{default.seconds:.1f}", *beside)
    return Outcome(folder.name, ours - boosting, time_ratio)


def _sample(path: Path, most_rows: int) -> pa.Table:
    """A seeded sample, in the file's order."""
    table = pq.read_table(path)
    if len(table) <= most_rows:
        return table
    return table.take(np.sort(np.random.default_rng(0).choice(len(table), most_rows, replace=False)))


def _boosting(train: pa.Table, test: pa.Table, metric: str) -> float:
    X, y = _features(train, train), train["label"].to_numpy()
    X_test, y_test = _features(test, train), test["label"].to_numpy()
    kind = HistGradientBoostingRegressor if metric == "r2" else HistGradientBoostingClassifier
    model = kind(random_state=0).fit(X, y)
    if metric == "roc_auc":
        return float(roc_auc_score(y_test == model.classes_[1], model.decision_function(X_test)))
    return float(model.score(X_test, y_test))


def _features(table: pa.Table, train: pa.Table) -> pd.DataFrame:
    """Lists spread out, and strings as the categories that are commonest in `train`. Other strings are null."""
    blocks = []
    for name in train.drop_columns("label").column_names:
        column = table[name].combine_chunks()
        if pa.types.is_nested(column.type):
            blocks.append(pd.DataFrame(column.flatten().to_numpy().reshape(len(table), -1)).add_prefix(f"{name}_"))
        elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            known, values = sorted(train[name].to_pandas().value_counts().index[:MOST_CATEGORIES]), column.to_pandas()
            blocks.append(pd.DataFrame({name: pd.Categorical(values.where(values.isin(known)), known)}))
        else:
            blocks.append(pd.DataFrame({name: column.to_pandas().astype(float)}))
    return pd.concat(blocks, axis=1)


def _summarise(outcomes: list[Outcome]) -> None:
    worst = min(outcomes, key=lambda each: each.difference)
    level = sum(each.difference >= -LEVEL for each in outcomes)
    print(f"\nahead of boosting or within {LEVEL}: {level} of {len(outcomes)} tables")
    print(f"mean difference: {mean(each.difference for each in outcomes):+.4f}")
    print(f"worst table: {worst.table}, {worst.difference:+.4f}")
    if ratios := {each.table: each.time_ratio for each in outcomes if each.time_ratio}:
        slowest, ratio = max(ratios, key=ratios.__getitem__), geometric_mean(ratios.values())
        print(f"time ratio: geometric mean {ratio:.2f}, at most {ratios[slowest]:.2f} ({slowest})")
