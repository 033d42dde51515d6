"""The automatic model beside a searched RBF kernel, its search's cost as the rows grow, and the two losses."""

import tempfile
from argparse import Namespace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import cases
from benchmarks.budget import write_hands
from benchmarks.measuring import header, row, run_job
from benchmarks.quality import NO_CHAMPION
from benchmarks.tables import PARTS

MOST_ROWS = 20_000


def _write(data: Path, name: str, home: Path) -> None:
    for part in PARTS:
        if name == "embedded":
            X, y = cases.embedded(data, part)
            table = pa.table({"x": pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1]), "label": y})
        else:
            table = pq.read_table(data / name / f"{part}.parquet").slice(0, MOST_ROWS)
        pq.write_table(table, home / f"{part}.parquet")


def searched_rbf(options: Namespace) -> None:
    """The rival is `tune` over its default grid, on the scale that suits the table."""
    header("table", "`train`", "kernel", "command s", "searched RBF", "command s")
    for name in options.only or ("letter", "mnist", "embedded"):
        with tempfile.TemporaryDirectory() as temporary:
            _write(options.data, name, home := Path(temporary))
            files = [f"data.{part}={home / part}.parquet" for part in PARTS]
            scale = "none" if name == "embedded" else "minmax"
            ours = run_job(home / "ours", "train", *files)
            rival = run_job(home / "rival", "tune", *files, "model.kernel=rbf", f"preprocess.scale={scale}")
            first, second = (f"{job.result['metrics']['test_accuracy']:.4f}" for job in (ours, rival))
            row(name, first, ours.result["best_params"]["kernel"], ours.seconds, second, rival.seconds)


def search_size(options: Namespace) -> None:
    """The peaks are those up to the end of the search. A small budget keeps the fit after it short."""
    header("rows", "search s", "driver MiB", "worker MiB")
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        for rows in (5000, 100_000, 1_000_000):  # the first compiles
            data = f"data.train={write_hands(home / str(rows), rows)}"
            job = run_job(
                home,
                "train",
                data,
                "model.max_vectors=20",
                "cluster.workers=2",
                f"mlflow.model_name=m{rows}",
                also_accept=NO_CHAMPION,
                peaks_until="has a validated",
            )
            row(f"{rows:,}", job.result["metrics"]["search_seconds"], job.driver_mib, job.worker_mib)


def squared_hinge(options: Namespace) -> None:
    """The same transforms and gamma, each loss with a C that suits it."""
    header("table", "loss", "ROC AUC", "support vectors", "fit s")
    named = ("model.kernel=laplacian", "preprocess.scale=learned", "model.gamma=1", "model.class_weight=balanced")
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.only or ("bank_marketing", "credit_default"):
            files = [f"data.{part}={options.data / name / part}.parquet" for part in PARTS]
            for loss, C in (("hinge", 0.25), ("squared_hinge", 0.0625)):
                model = (f"model.loss={loss}", f"model.C={C}", f"mlflow.model_name={name}")
                found = run_job(Path(temporary), "train", *files, *named, *model).result["metrics"]
                row(name, loss, f"{found['test_roc_auc']:.4f}", found["n_support"], found["fit_seconds"])
