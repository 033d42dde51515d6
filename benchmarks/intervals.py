"""The default regression's 90% prediction intervals: what they cover of the test rows, and how wide they are."""

from argparse import Namespace
from collections.abc import Iterable

import numpy as np

from benchmarks import tables
from benchmarks.measuring import header, row
from benchmarks.tables import Table
from pipeline import AutoSVR

COVERAGE = 0.9


def intervals(options: Namespace) -> None:
    names = [name for name in tables.names_in(options.data) if name in tables.REGRESSIONS or name == "be_motor"]
    _measure_all(tables.chosen(options, [*names, *tables.SPECIAL]))


def set_aside(options: Namespace) -> None:
    _measure_all(tables.chosen(options, [name for name, source in tables.SET_ASIDE.items() if source.is_regression]))


def _measure_all(chosen: Iterable[Table]) -> None:
    """`one width` is the shortest that covers as many test rows, if all had it and it lay evenly around them."""
    header("table", "rows", "coverage", "lowest third", "middle third", "highest third", "mean width", "one width")
    for table in chosen:
        train, test = table.train.to_pandas(), table.test.to_pandas()
        model = AutoSVR().fit(train.drop(columns="label"), train["label"].astype(float))
        predicted, low, high = model.outputs(test, interval=COVERAGE).to_numpy().T
        truth = test["label"].to_numpy(float)
        covered = (low <= truth) & (truth <= high)
        parts = [covered, *np.array_split(covered[np.argsort(predicted, kind="stable")], 3)]
        widths = np.mean(high - low), 2 * np.quantile(np.abs(truth - predicted), covered.mean())
        row(
            table.name,
            f"{len(train):,}",
            *(f"{each.mean():.1%}" for each in parts),
            *(f"{each:.5g}" for each in widths),
        )
