"""Reading and preparing a table of numbers, nulls and strings, beside dask.dataframe doing the same."""

import tempfile
import time
from argparse import Namespace
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import header, isolated, peak_bytes, row

FILE_ROWS, NUMBERS, STRINGS = 250_000, [f"x{at}" for at in range(20)], ["kind", "place"]
FEW, MANY, TURNS = 4, 40, 5


def reading(options: Namespace) -> None:
    """One run can be a third off, so the cases take turns, each time in a new process, and the medians count."""
    runs: dict[tuple[int, Any], list[tuple[float, int]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as temporary:
        folders = {files: _write(Path(temporary, str(files)), files) for files in (FEW, MANY)}
        for turn, files in product(range(TURNS), folders):
            for reader in (ours, dask_dataframe)[:: -1 if turn % 2 else 1]:
                runs[files, reader].append(isolated(reader, folders[files]))

    header("rows", "reader", "median s", "least", "most", "driver MiB")
    medians = {}
    for (files, reader), results in runs.items():
        seconds, memory = zip(*results, strict=True)
        medians[files, reader] = median(seconds)
        row(files * FILE_ROWS, reader.__name__, median(seconds), min(seconds), max(seconds), max(memory))
    for reader in (ours, dask_dataframe):
        growth = medians[MANY, reader] / medians[FEW, reader]
        print(f"{reader.__name__}: {MANY // FEW} times the rows take {growth:.3g} times as long")


def _write(folder: Path, files: int) -> Path:
    folder.mkdir()
    for number in range(files):
        draw = np.random.default_rng(number)
        columns = {
            name: pa.array(draw.normal(size=FILE_ROWS), mask=draw.random(FILE_ROWS) < 0.02 * (name == "x0"))
            for name in NUMBERS
        }
        columns |= {name: pa.array(list("abcde")).take(draw.integers(0, 5, FILE_ROWS)) for name in STRINGS}
        pq.write_table(pa.table(columns | {"label": draw.integers(0, 2, FILE_ROWS)}), folder / f"part-{number}.parquet")
    return folder


def ours(folder: Path) -> tuple[float, int]:
    """Two passes on two workers: fit the preprocessing, then encode the rows and deal them into partitions."""
    from pipeline.cluster.connect import open_engine
    from pipeline.columns.roles import training_roles
    from pipeline.columns.targets import Classes
    from pipeline.config.loading import load_config
    from pipeline.data.dataset import open_dataset
    from pipeline.prepare.training_rows import training_rows as prepare

    config = load_config(["cluster.workers=2", "data.holdout=0"])
    with open_engine(config.cluster) as engine:
        for location in (folder / "part-0.parquet", folder):  # the first is a warm-up
            began, dataset = time.perf_counter(), open_dataset(str(location))
            prepared = prepare(engine, dataset, training_roles(dataset, config.data), Classes("label"), config)
            with engine.partitions(prepared.layout(engine, config)) as partitions:
                assert partitions.total(len) == dataset.rows
        return time.perf_counter() - began, peak_bytes(psutil.Process()) >> 20


def dask_dataframe(folder: Path) -> tuple[float, int]:
    """The same features, kept on the same two workers, without the dealing."""
    import dask
    import dask.dataframe as dd
    from distributed import Client, wait

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50):
        for location in (folder / "part-0.parquet", folder):
            began, frame = time.perf_counter(), dd.read_parquet(location)
            mean, spread, *values = dask.compute(
                frame[NUMBERS].mean(), frame[NUMBERS].std(), *(frame[name].unique() for name in STRINGS)
            )
            wait(frame.map_partitions(_encode, mean.to_dict(), spread.to_dict(), [*map(sorted, values)]).persist())
        return time.perf_counter() - began, peak_bytes(psutil.Process()) >> 20


def _encode(
    frame: pd.DataFrame, mean: dict[str, float], spread: dict[str, float], values: list[list[str]]
) -> np.ndarray:
    numbers = (frame[NUMBERS].fillna(mean) - pd.Series(mean)) / pd.Series(spread)
    kinds = {name: pd.CategoricalDtype(known) for name, known in zip(STRINGS, values, strict=True)}
    return np.column_stack([numbers, pd.get_dummies(frame[STRINGS].astype(kinds)), frame["label"]])
