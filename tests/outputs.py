"""What a command left behind."""

from pathlib import Path

import pandas as pd


def predictions(cli, outcome, rows, tmp_path):
    cli("predict", outcome.result["model_uri"], rows, tmp_path / "scores.parquet")
    return pd.read_parquet(tmp_path / "scores.parquet"), pd.read_parquet(rows)["label"]


def artifacts(tracking, outcome):
    return Path(tracking.download_artifacts(outcome.result["run_id"], ""))
