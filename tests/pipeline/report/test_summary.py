"""The printed summary, and the descriptions in MLflow."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.cli.main import run
from tests.samples import frame_of, noisy, write


def test_the_summary_and_the_descriptions_tell_what_was_trained(tracking, name, tmp_path, capfd):
    X, y = noisy(300)
    frame = frame_of(X, np.where(y, "`<b>yes\x1b[2J", "no")).assign(day=pd.date_range("2025-01-01", periods=300))
    path, window = write(frame, tmp_path / "visits.parquet"), ("data.time=day", "data.test_last=2mo")
    assert run(["train", f"data.train={path}", f"mlflow.model_name={name}", *window, "model.C=10"]) == 0
    lines = dict(line.split(maxsplit=1) for line in capfd.readouterr().out.splitlines())
    assert (next(iter(lines)), lines["verdict"]) == ("verdict", f"models:/{name}/1 is the champion")
    for key in ("test_precision", "test_recall", "test_f1"):
        assert re.fullmatch(r"0\.\d{3} \(0\.\d{3} to [01]\.\d{3}\)", lines[key])
    assert "for a constant" in lines["test_accuracy"]
    assert Path(lines["report"]).with_name("plots").joinpath("margins.png").exists()
    assert lines["next"].startswith(f"svm-pipeline predict models:/{name}/1 ")

    logged, description = tracking.get_run(lines["run_id"]), tracking.get_model_version(name, "1").description
    assert logged.info.run_name == "rbf svm, C=10, on visits up to 2025-10-27"
    assert logged.data.tags["mlflow.note.content"] == description
    for words in (
        "visits.parquet",
        "tested after 2025-08-27",
        "`model.C=10.0`",
        "baseline accuracy",
        "not a probability",
    ):
        assert words in description
