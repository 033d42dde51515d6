"""`status` with few versions and with many."""

import tempfile
from argparse import Namespace
from pathlib import Path

from mlflow import MlflowClient

from benchmarks.measuring import header, row, run_job, timed
from pipeline.commands.status import status as status_of
from pipeline.config.schema import Config, Mlflow

NAME = "benchmark"


def status(options: Namespace) -> None:
    header("versions", "command s", "of which asking the registry")
    with tempfile.TemporaryDirectory() as folder:
        home, uri = Path(folder), f"sqlite:///{folder}/mlflow.db"
        run_job(home, "demo", "model.type=lda", f"mlflow.model_name={NAME}")
        client, config, count = MlflowClient(uri, uri), Config(mlflow=Mlflow(tracking_uri=uri)), 1
        first = client.get_model_version(NAME, "1")
        place = client.get_model_version_download_uri(NAME, "1")
        for wanted in (5, 500):
            for _ in range(wanted - count):
                client.create_model_version(NAME, place, first.run_id, first.tags)
            count = wanted
            row(
                count,
                timed(lambda: run_job(home, "status", NAME), 10)[1],
                timed(lambda: status_of(NAME, 14, config))[1],
            )
