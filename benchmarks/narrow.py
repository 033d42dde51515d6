"""Narrow and wide kernels, by `SVC.fit` and by `train` on two workers, beside a checkout of another release."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import cases
from benchmarks.measuring import header, isolated, row, run_job, timed

NARROW = ("covtype", "covtype-train", "checkerboard", "checkerboard-train")
WIDE = ("a9a", "w8a", "mnist-parity", "mnist-parity-train", "poker-100k", "poker-100k-train")
CASES = NARROW + WIDE
WARM_UP_ROWS = 20_000  # enough to count as narrow, so that nothing is compiled during a timing
BOARD_ROWS, BOARD_SQUARES, BOARD_NOISE = 250_000, 6, 0.1


class Timing(NamedTuple):
    seconds: float  # of the fit, or of the whole command
    predict: float | None
    objective: float
    gap: float
    support: int


def narrow(options: Namespace) -> None:
    builds = {"ours": None} | ({"release": options.release.resolve()} if options.release else {})
    if unknown := set(options.only or ()) - set(CASES):
        sys.exit(f"no case is named {min(unknown)}: choose from {', '.join(CASES)}")
    header("case", "build", "seconds", "x ours", "predict s", "objective", "KKT gap", "support vectors")
    for name in options.only or CASES:
        table, by_job = name.removesuffix("-train"), name.endswith("-train")
        timings = []
        for build, source in builds.items():
            found = _train(options.data, table, source) if by_job else isolated(_fit, options.data, table, source)
            timings.append(found.seconds)
            proof = (f"{found.objective:.1f}", f"{found.gap:.2e}", found.support)
            row(name, build, found.seconds, found.seconds / timings[0], found.predict or "", *proof)


def _load(data: Path, name: str) -> cases.Case:
    if name in WIDE:
        return cases.load(data, name)
    if name == "checkerboard":
        draw = np.random.default_rng(0)
        X = draw.random((BOARD_ROWS, 3))
        y = (np.floor(BOARD_SQUARES * X).sum(axis=1).astype(int) + (draw.random(BOARD_ROWS) < BOARD_NOISE)) % 2
        return cases.Case(X, y, draw.random((BOARD_ROWS // 4, 3)), {"C": 10, "gamma": 200})
    (X, labels), (test, _) = (cases.read(data / "covtype" / f"{part}.parquet") for part in ("train", "test"))
    both = np.concatenate([X, test])
    X, test = ((each - both.min(axis=0)) / np.ptp(both, axis=0) for each in (X, test))
    return cases.Case(X, (labels == 2).astype(int), test, {"C": 32, "gamma": 32})


def _fit(data: Path, name: str, source: Path | None) -> Timing:
    """In a new process, which has not imported `svm_core` yet."""
    if source:
        sys.path.insert(0, str(source))
    import svm_core

    assert source is None or Path(svm_core.__file__).is_relative_to(source)
    X, y, test, settings = _load(data, name)
    stride = len(y) // WARM_UP_ROWS
    svm_core.SVC(**settings).fit(X[::stride], y[::stride]).predict(test[:WARM_UP_ROWS])
    model, fitting = timed(lambda: svm_core.SVC(**settings).fit(X, y))
    _, predicting = timed(lambda: model.predict(test))
    return Timing(fitting, predicting, model.dual_objective_, model.kkt_gap_, len(model.support_))


def _train(data: Path, name: str, source: Path | None) -> Timing:
    X, y, _, settings = _load(data, name)
    table = pa.table({f"x{at}": column for at, column in enumerate(X.T)} | {"label": y == 1})
    keys = [f"model.{key}={value}" for key, value in settings.items()]
    keys += ["preprocess.scale=none", "data.holdout=0", "cluster.workers=2", "force=true"]
    with tempfile.TemporaryDirectory() as temporary:
        path = Path(temporary) / "rows.parquet"
        for rows in (table.take(np.arange(0, len(y), len(y) // WARM_UP_ROWS)), table):
            pq.write_table(rows, path, row_group_size=20_000)
            job = run_job(Path(temporary), "train", f"data.train={path}", *keys, source=source)
    metrics = job.result["metrics"]
    return Timing(job.seconds, None, metrics["dual_objective"], metrics["kkt_gap"], metrics["n_support"])
