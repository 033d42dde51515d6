"""`compact.agreement`: how much smaller the model gets, and how much longer the command takes."""

import tempfile
from argparse import Namespace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import header, row, run_job
from benchmarks.scale import poker_command


def compact(options: Namespace) -> None:
    header("case", "agreement asked", "on the test rows", "vectors", "times fewer", "command s", "without", "ratio")
    with tempfile.TemporaryDirectory() as temporary:
        home, a9a = Path(temporary), options.data / "a9a"
        table = pq.read_table(options.data / "poker" / "train.parquet")
        test = table.drop_columns("label").append_column("label", pa.array(table["label"].to_numpy() != 0))
        pq.write_table(test, home / "test.parquet")
        files = [f"data.{part}={a9a / part}.parquet" for part in ("train", "test")]
        commands = {
            ("a9a", 0.995): ["train", *files, "preprocess.scale=none", "model.gamma=0.05", "force=true"],
            ("poker-100k", 0.98): [*poker_command(options.data, home, 100_000), f"data.test={home}/test.parquet"],
        }
        run_job(home, "demo")
        for (name, share), command in commands.items():
            plain = run_job(home, *command, f"mlflow.model_name={name}")
            small = run_job(home, *command, f"mlflow.model_name={name}-small", f"compact.agreement={share}")
            found = small.result["metrics"]
            sizes = (found["n_vectors"], found["n_support"] / found["n_vectors"])
            row(
                name,
                share,
                f"{found['test_agreement']:.4f}",
                *sizes,
                small.seconds,
                plain.seconds,
                small.seconds / plain.seconds,
            )
