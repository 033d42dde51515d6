"""`model.max_vectors` on noisy rows, and `check`'s estimate beside the fit that it is about."""

import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import cases
from benchmarks.measuring import header, row, run_job
from benchmarks.scale import poker_command

BUDGET = "model.max_vectors=2000"
WORKERS = ("cluster.workers=2", "cluster.memory_limit=2GiB")
GENERATED = {"million": 1_000_000, "ten-million": 10_000_000}
FILE_ROWS = 250_000


def write_hands(folder: Path, rows: int, seed: int = 0) -> Path:
    """Dealt poker hands, in the public set's columns. The label is whether two cards have one rank."""
    folder.mkdir()
    for top in range(0, rows, FILE_ROWS):
        draw = np.random.default_rng([seed, top])
        cards = draw.random((min(FILE_ROWS, rows - top), 52), np.float32).argsort(axis=1)[:, :5].astype(np.int8)
        suits, ranks = np.divmod(cards, 13)
        columns = {f"{name}{at}": each[:, at] for at in range(5) for name, each in (("suit", suits), ("rank", ranks))}
        label = (np.diff(np.sort(ranks, axis=1), axis=1) == 0).any(axis=1)
        pq.write_table(pa.table(columns | {"label": label}), folder / f"part-{top:09}.parquet", row_group_size=50_000)
    return folder


def _poker(data: Path, home: Path) -> list[str]:
    table = pq.read_table(data / "poker" / "train.parquet")
    test = table.drop_columns("label").append_column("label", pa.array(table["label"].to_numpy() != 0))
    pq.write_table(test, home / "test.parquet")
    return [*poker_command(data, home, 200_000), f"data.test={home}/test.parquet"]


def _generated(home: Path, name: str, rows: int) -> list[str]:
    train, test = write_hands(home / name, rows), write_hands(home / f"{name}-test", 25_000, seed=1)
    return ["train", f"data.train={train}", f"data.test={test}", "model.C=1", "model.gamma=0.1"]


def budget(options: Namespace) -> None:
    header("case", "vectors", "command s", "fit s", "steps", "test accuracy", "proved gap", "driver MiB", "worker MiB")
    seconds = {}
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        run_job(home, *_generated(home, "first", 5000), "model.max_vectors=50")  # compiles, and makes the store
        for name in options.only or ("poker-exact", "poker", *GENERATED):
            command = _generated(home, name, GENERATED[name]) if name in GENERATED else _poker(options.data, home)
            limit = () if name == "poker-exact" else (BUDGET,)
            job = run_job(home, *command, *limit, *WORKERS, f"mlflow.model_name={name}")
            found, seconds[name] = job.result["metrics"], job.seconds
            times = (job.seconds, found["fit_seconds"], found.get("newton_steps", ""))
            quality = (f"{found['test_accuracy']:.4f}", f"{found['duality_gap']:.2%}")
            row(name, found["n_support"], *times, *quality, job.driver_mib, job.worker_mib)
    if seconds.keys() >= GENERATED.keys():
        print(f"\nten times the rows take {seconds['ten-million'] / seconds['million']:.1f}x the time")
    if options.release and "ten-million" in seconds:
        exact = _exact_million(options.release.resolve())
        print(f"the release's exact million: {exact:.0f} s; ten million: {seconds['ten-million'] / exact:.2f}x that")


def _exact_million(source: Path) -> float:
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        run_job(home, *_generated(home, "first", 20_000), source=source)  # compiles
        return run_job(home, *_generated(home, "million", GENERATED["million"]), *WORKERS, source=source).seconds


def _as_arguments(data: Path, home: Path, name: str) -> list[str]:
    """A speed case, with its rows as they are prepared there."""
    X, y, _, settings = cases.load(data, name)
    vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    pq.write_table(pa.table({"x": vectors, "label": y}), home / f"{name}.parquet", row_group_size=10_000)
    model = [f"model.{key}={value}" for key, value in settings.items()]
    return [f"data.train={home / name}.parquet", "data.holdout=0", "preprocess.scale=none", *model]


def estimate(options: Namespace) -> None:
    """A case may end in "+budget"."""
    header("case", "fit s", "estimate / fit", "support vectors", "ratio", "driver MiB", "ratio", "worker MiB", "ratio")
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        run_job(home, *_generated(home, "first", 5000))
        for name in options.only or (*cases.SPEED, "poker-250k", "poker-250k+budget"):
            case, _, limited = name.partition("+")
            arguments = [*_as_arguments(options.data, home, case), "cluster.workers=2", *([BUDGET] if limited else [])]
            guess = run_job(home, "check", *arguments).result["estimate"]
            job = run_job(home, "train", *arguments, f"mlflow.model_name={name}")
            found = job.result["metrics"] | {"driver_mib": job.driver_mib, "worker_mib": job.worker_mib}
            row(name, *(cell for key in guess for cell in (found[key], guess[key] / found[key])))
