"""The default job on large tables: beside LightGBM and CatBoost, and as the rows and the workers grow."""

import tempfile
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import boosting, tables
from benchmarks.measuring import MeasuredJob, geometric_mean, header, row, run_job
from benchmarks.quality import METRICS, NO_CHAMPION
from benchmarks.tables import Table
from pipeline.columns.kinds import columns_of
from svm_core.stored.files import load_model

TABLES = ("nycflights13", "give_me_some_credit", "be_motor", "covtype", "friedman")
FILE_ROWS = 250_000


def large(options: Namespace) -> None:
    """All times are CPU times. Ours is the whole command's, and a rival's that of its fit alone."""
    options.rows = 10**9
    rivals = ("LightGBM", "its s", "CatBoost", "its s", "its µs a row")
    header("table", "rows", "metric", *rivals, "ours", "our s", "our µs a row", "model", "weights, MB")
    ratios = []
    for table in tables.chosen(options, TABLES):
        with tempfile.TemporaryDirectory() as temporary:
            settings = table.written(home := Path(temporary))
            if not ratios:  # so that compiling is not in the time
                run_job(home / "warm", "demo", "model.grids=auto")
            job = run_job(home / "job", "train", *settings, also_accept=NO_CHAMPION)
            (arrays,) = (home / "job").rglob("arrays.npz")
            megabytes, predict_seconds = arrays.stat().st_size / 1e6, _predict_seconds(arrays.parent, table)
        light, cat = (rival(table.train, table.test, table.metric) for rival in (boosting.lightgbm, boosting.catboost))
        ratios.append(job.cpu_seconds / cat.fit_seconds)
        row(
            *(table.name, f"{len(table.train):,}", METRICS[table.metric], f"{light.score:.4f}", light.fit_seconds),
            *(f"{cat.score:.4f}", cat.fit_seconds, 1e6 * cat.predict_seconds / len(table.test)),
            *(f"{job.result['metrics'][f'test_{table.metric}']:.4f}", job.cpu_seconds),
            *(1e6 * predict_seconds / len(table.test), _model_of(job), megabytes),
        )
    print(f"\nCPU time against CatBoost's, in the geometric mean: {geometric_mean(ratios):.2f}")


def large_scale(options: Namespace) -> None:
    """Friedman's function with noise, on workers of 2 GiB. A case is named rows x workers."""
    header("rows", "workers", "command s", "search s", "fit s", "R²", "model", "driver MiB", "worker MiB")
    for case in options.only or ("1000000x1", "1000000x2", "10000000x2"):
        rows, workers = map(int, case.split("x"))
        with tempfile.TemporaryDirectory() as temporary:
            (folder := Path(temporary) / "train").mkdir()
            for seed, size in enumerate(np.diff([*range(0, rows, FILE_ROWS), rows])):
                pq.write_table(pa.Table.from_pandas(tables.friedman(size, seed + 1)), folder / f"{seed:03}.parquet")
            tables.friedman(tables.MOST_TEST_ROWS, 0).to_parquet(test := Path(temporary) / "test.parquet")
            data = (f"data.train={folder}", f"data.test={test}", "model.type=svr")
            cluster = (f"cluster.workers={workers}", "cluster.memory_limit=2GiB")
            job = run_job(Path(temporary) / "job", "train", *data, *cluster)
        metrics = job.result["metrics"]
        times = (job.seconds, metrics["search_seconds"], metrics["fit_seconds"])
        row(f"{rows:,}", workers, *times, f"{metrics['test_r2']:.4f}", _model_of(job), job.driver_mib, job.worker_mib)


def _model_of(job: MeasuredJob) -> str:
    chosen = job.result["best_params"]
    size = next(
        (f"{chosen[key]:,} {key.removeprefix('max_')}" for key in ("grids", "max_vectors") if key in chosen), "exact"
    )
    return f"{chosen['kernel']}, {size}"


def _predict_seconds(folder: Path, table: Table) -> float:
    """From raw columns. The first call loads the compiled code."""
    model = load_model(folder)
    for rows in (table.test[:100], table.test):
        began = time.process_time()
        model.score(model.preprocessor.transform(columns_of(rows, model.preprocessor.inputs)))
    return time.process_time() - began
