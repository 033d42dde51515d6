"""The whole `train` command beside an earlier commit's, with no key that the earlier one lacks."""

import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np

from benchmarks.measuring import header, row, run_job
from benchmarks.scale import write_large

PUBLIC = {
    "a9a": ["model.gamma=0.05", "preprocess.scale=none"],
    "cod_rna": ["model.C=8", "model.gamma=0.5"],
    "letter": ["model.C=16", "model.gamma=4", "preprocess.scale=minmax"],
    "mnist": ["model.C=10", "preprocess.scale=none"],
}
GENERATED_GIB = {"lda-0.5M": 0.125, "lda-4M": 1}
TURNS = 5


def against_release(options: Namespace) -> None:
    header("case", "earlier s", "now s", "ratio", "earlier driver MiB", "now")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        subprocess.run(["git", "archive", "--output", folder / "earlier.tar", options.against], check=True)
        subprocess.run(["tar", "-xf", "earlier.tar"], cwd=folder, check=True)
        builds = {folder / "earlier": folder, folder / "now": None}
        for home, source in builds.items():
            run_job(home, "demo", source=source)
        for name in options.only or PUBLIC | GENERATED_GIB:
            command = ["train", *_settings(name, options.data.resolve(), folder), f"mlflow.model_name={name}"]
            turns = [
                [run_job(home, *command, "force=true", source=source) for home, source in builds.items()]
                for _ in range(TURNS + 1)
            ]
            # The first turn compiles, and makes the champion that a nightly job has.
            seconds = np.min([[job.seconds for job in turn] for turn in turns[1:]], axis=0)
            row(name, *seconds, seconds[1] / seconds[0], *(job.driver_mib for job in turns[-1]))


def _settings(name: str, data: Path, folder: Path) -> list[str]:
    if name in PUBLIC:
        return [f"data.{part}={data / name / part}.parquet" for part in ("train", "test")] + PUBLIC[name]
    write_large(folder / name, GENERATED_GIB[name])
    return [f"data.train={folder / name}", "model.type=lda", "cluster.workers=2"]
