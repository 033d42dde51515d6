"""The real command on worker processes: scaling, a million rows, and data larger than memory."""

import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import cases
from benchmarks.kernel import one_pass
from benchmarks.measuring import MeasuredJob, header, row, run_job, timed


def poker_command(data: Path, folder: Path, rows: int) -> list[str]:
    table = pq.read_table(data / "poker" / "test.parquet").slice(0, rows)
    table = table.drop_columns("label").append_column("label", pa.array(table["label"].to_numpy() != 0))
    path = folder / f"poker{rows}.parquet"
    pq.write_table(table, path, row_group_size=20_000)
    return ["train", f"data.train={path}", "data.holdout=0", "model.C=1", "model.gamma=0.1", "force=true"]


def cascade(options: Namespace) -> None:
    from pipeline import CascadeSVC
    from svm_core import SVC

    header("case", "SVC.fit s", "CascadeSVC.fit on threads s", "ratio")
    for name in options.only or cases.SPEED:
        X, y, _, settings = cases.load(options.data, name)
        arrays = da.from_array(X, (8192, -1), name=False), da.from_array(y, 8192, name=False)
        CascadeSVC(**settings).fit(X[::20], y[::20])
        single = timed(lambda X=X, y=y, settings=settings: SVC(**settings).fit(X, y))[1]
        spread = timed(lambda arrays=arrays, settings=settings: CascadeSVC(**settings).fit(*arrays))[1]
        row(name, single, spread, spread / single)

    print()
    header("workers", "fit s (best of 2)", "of it serial s", "command s", "objective", "support vectors")
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        run_job(home, *poker_command(options.data, home, 20_000))
        command, best = poker_command(options.data, home, 250_000), []
        runs = [run_job(home, *command, f"cluster.workers={workers}") for workers in (1, 2, 1, 2)]
        for workers in (1, 2):
            job = min(runs[workers - 1 :: 2], key=lambda job: job.result["metrics"]["fit_seconds"])
            metrics = job.result["metrics"]
            best.append(metrics["fit_seconds"])
            row(
                workers,
                best[-1],
                best[-1] - metrics["longest_task_seconds"],
                job.seconds,
                f"{metrics['dual_objective']:.4f}",
                metrics["n_support"],
            )
    print(f"\ntwo workers are {best[0] / best[1]:.2f}x as fast as one")


def million(options: Namespace) -> None:
    header(
        "rows",
        "command s",
        "fit s",
        "one pass s",
        "command / pass",
        "rounds",
        "support vectors",
        "KKT gap",
        "driver MiB",
        "worker MiB",
    )
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        run_job(home, *poker_command(options.data, home, 20_000))
        for rows in (100_000, 1_000_000):
            job = run_job(home, *poker_command(options.data, home, rows), "cluster.workers=2")
            metrics = job.result["metrics"]
            floor = one_pass(cases.load(options.data, f"poker-{rows // 1000}k"), np.arange(metrics["n_support"]))
            proof = (metrics[key] for key in ("feedback_rounds", "n_support", "kkt_gap"))
            row(
                rows,
                job.seconds,
                metrics["fit_seconds"],
                floor,
                job.seconds / floor,
                *proof,
                job.driver_mib,
                job.worker_mib,
            )
        _project(home, job)


def _project(home: Path, job: MeasuredJob) -> None:
    """Amdahl's law on measured task times. All of the fit that is not a worker's task counts as serial."""
    from pipeline.config.schema import Mlflow
    from pipeline.track.store import Store

    client, metrics = Store(Mlflow(tracking_uri=f"sqlite:///{home}/mlflow.db")).client, job.result["metrics"]

    def history(key: str) -> Any:
        return np.array([metric.value for metric in client.get_metric_history(job.result["run_id"], key)])

    work, serial = metrics["task_seconds"], metrics["fit_seconds"] - metrics["longest_task_seconds"]
    up, down = history("round_bytes_up").mean(), history("round_bytes_down").mean()
    print(
        f"\nworkers' tasks: {work:.1f} s in all; serial: {serial:.1f} s, "
        f"of which waiting for the root {history('round_root_wait_seconds').sum():.1f} s"
    )
    print(f"serial share of one worker's time: {serial / (serial + work):.1%}")
    print(f"each round: {up / 1e6:.2f} MB up to the root, and {down / 1e6:.2f} MB down to each worker")
    for workers in (16, 64):
        seconds = serial + work / workers
        print(f"projection for {workers} workers: {seconds:.0f} s, {(serial + work) / seconds:.1f}x one worker")


def write_large(folder: Path, gib: float, features: int = 64, file_rows: int = 1 << 19) -> None:
    """Two Gaussian classes that barely overlap, so that few rows are support vectors."""
    folder.mkdir()
    for number in range(max(1, round(gib * 2**30 / (4 * features * file_rows)))):
        draw = np.random.default_rng(number)
        y = draw.integers(0, 2, file_rows, np.int8)
        X = draw.standard_normal((features, file_rows), np.float32) + (2 * y - 1) * np.float32(4.2 / np.sqrt(features))
        table = pa.table({f"x{at}": column for at, column in enumerate(X)} | {"label": y})
        pq.write_table(table, folder / f"part-{number}.parquet", compression="none", use_dictionary=False)


def larger_than_memory(options: Namespace) -> None:
    models = {
        "rbf": ["model.gamma=0.002"],
        "linear": ["model.kernel=linear"],
        "perceptron": ["model.type=perceptron", "model.max_epochs=5"],
    }
    header(
        "model",
        "rows",
        "command s",
        "prepare s",
        "fit s",
        "support vectors",
        "KKT gap",
        "train accuracy",
        "driver MiB",
        "worker MiB",
    )
    with tempfile.TemporaryDirectory() as temporary:
        data = Path(temporary, "data")
        write_large(data, gib=6)
        for name in options.only or models:
            limits = ("cluster.workers=2", "cluster.memory_limit=1GiB", "data.holdout=0")
            job = run_job(Path(temporary), "train", f"data.train={data}", *limits, *models[name])
            metrics = job.result["metrics"]
            figures = (metrics.get(key, "") for key in ("prepare_seconds", "fit_seconds", "n_support", "kkt_gap"))
            row(
                name,
                metrics["train_rows"],
                job.seconds,
                *figures,
                f"{metrics['train_accuracy']:.5f}",
                job.driver_mib,
                job.worker_mib,
            )


def startup(options: Namespace) -> None:
    """The builds take turns, so that both meet the same machine. Each figure is the best of five runs."""
    builds = {"this": None} | ({"release": options.release} if options.release else {})
    commands = {"--help": ["--help"], "demo, skipped": ["demo"], "demo force=true": ["demo", "force=true"]}
    ratios = ["ratio", "CPU ratio"] if options.release else []
    header("command", *(f"{name}, {unit}" for name in builds for unit in ("s", "CPU s")), *ratios)
    with tempfile.TemporaryDirectory() as temporary:
        for name, source in builds.items():
            run_job(Path(temporary, name), "demo", source=source)  # compiles, and makes the store
        for title, arguments in commands.items():
            turns = [
                [_time_of(arguments, Path(temporary, name), source) for name, source in builds.items()]
                for _ in range(5)
            ]
            best = np.min(turns, axis=0)
            row(title, *best.ravel(), *(best[0] / best[1] if ratios else ()))


def _time_of(arguments: list[str], home: Path, source: Path | None) -> tuple[float, float]:
    """A command's seconds on the clock, and those of CPU time in all its processes."""
    command, environment = [sys.executable, "-m", "pipeline", *arguments], os.environ | {"SVM_PIPELINE_HOME": str(home)}
    before, began = os.times(), time.perf_counter()
    subprocess.run(command, cwd=source, env=environment, capture_output=True, check=True)
    seconds, after = time.perf_counter() - began, os.times()
    return seconds, after.children_user + after.children_system - before.children_user - before.children_system
