"""The manual's examples, run as they are written."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.track.globals import borrowed_mlflow
from tests.ports import free_port
from tests.processes import ask, listening, wait_until
from tests.samples import ROOT, blocks, payments_table, write

pytestmark = pytest.mark.slow


def customers(rows, seed):
    draw = np.random.default_rng(seed)
    age, plan = draw.integers(18, 80, rows), draw.choice(["basic", "pro"], rows)
    churned = np.where(age + 15 * (plan == "pro") + draw.normal(0, 3, rows) > 55, "yes", "no")
    spend, ids = draw.gamma(3, 10, rows).round(2), [f"c{seed}-{at}" for at in range(rows)]
    return pd.DataFrame({"customer_id": ids, "age": age, "plan": plan, "monthly_spend": spend, "churned": churned})


@pytest.fixture
def newcomer(tmp_path, monkeypatch):
    """The commands run in an empty folder, with a home of their own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SVM_PIPELINE_HOME", str(tmp_path / "home"))
    with borrowed_mlflow:
        yield


@pytest.mark.pictures
def test_getting_started(newcomer, cli, processes, tmp_path):
    page = "docs/getting-started.md"
    customers(500, 0).to_csv(tmp_path / "customers.csv", index=False)
    write(later := customers(200, 1), tmp_path / "next_month.parquet")
    (tmp_path / "conf").symlink_to(ROOT / "conf")
    script = "".join(blocks(page, "sh")[:-1])
    *jobs, serve = (shlex.split(line, comments=True) for line in re.findall(r"(?m)^svm-pipeline (.*)", script))
    results = {job[0]: cli(*job).result for job in jobs}
    assert list(results) == ["demo", "convert", "train", "tune", "status", "compare", "evaluate", "predict"]
    assert "<h1>churn, version 2</h1>" in Path(results["tune"]["report"]).read_text()
    scores = pd.read_parquet(tmp_path / "scores.parquet")
    assert (scores["prediction"] == later["churned"]).mean() == results["evaluate"]["metrics"]["accuracy"] > 0.85

    server = processes.job(*serve, "--port", port := free_port())
    wait_until(lambda: listening(port), server)
    assert ask(port, re.search(r"-d '(.*)'", script)[1].encode())["prediction"].tolist() == ["no"]

    environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/home/mlflow.db"}
    service = [sys.executable, "-c", *blocks(page, "python")]
    assert "[200 rows x 4 columns]" in subprocess.check_output(service, cwd=tmp_path, env=environment, text=True)

    cli("export", "models:/churn@champion", "churn.onnx")
    example = blocks("docs/export.md", "python")[0] + "print(prediction[0])"
    assert subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True) == "no\n"


def test_the_nightly_job(newcomer, cli, tmp_path):
    page = "docs/getting-started.md"
    payments_table().to_csv(tmp_path / "payments.csv", index=False)
    write(today := payments_table(3000, seed=1), tmp_path / "today.parquet")
    (tmp_path / "fraud.yaml").write_text(*blocks(page, "yaml"))
    jobs = [shlex.split(line)[1:] for line in blocks(page, "sh")[-1].splitlines()]
    results = {job[0]: cli(*job).result for job in jobs}
    assert results["train"]["promoted"]
    assert results["predict"]["drift"] == []
    flags = pd.read_parquet(tmp_path / "flags.parquet")[today["outcome"] == "fraud"]
    assert (flags["prediction"] == "fraud").mean() == pytest.approx(0.8, abs=0.1)
    assert flags["reasons"].map(lambda reasons: reasons[0]["column"]).mode()[0] == "amount"


def test_retiring_old_versions(newcomer, cli, tmp_path):
    for seed in range(4):
        rows = write(customers(200, seed), tmp_path / "rows.parquet")
        cli("train", f"data.train={rows}", "data.label=churned", "model.type=lda", "mlflow.model_name=churn")
    for version in (3, 2, 1):
        cli("promote", "churn", version)
    before, uri = cli("status", "churn").result, f"sqlite:///{tmp_path}/home/mlflow.db"
    (script,) = (each for each in blocks("docs/operations.md", "python") if "delete_model_version" in each)
    script = script.replace("[30:]", "[1:]")
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"MLFLOW_TRACKING_URI": uri}, check=True)
    subprocess.run(
        [sys.executable, "-m", "mlflow", "gc", "--backend-store-uri", uri, "--tracking-uri", uri], check=True
    )
    kept = {1, 2, 4, before["challenger"]} - {None}
    assert {each["version"] for each in cli("status", "churn").result["versions"]} == kept == {1, 2, 4}
    assert [len(list(tmp_path.rglob(name))) for name in ("arrays.npz", "report.html")] == [3, 3]
    assert cli("rollback", "churn").result["model_version"] == 2
    cli("evaluate", "models:/churn@champion", rows)


def test_the_cron_entry_speaks_only_when_something_is_wrong(tmp_path):
    (entry,) = blocks("docs/operations.md", "crontab")
    entry = entry.replace("/opt/svm-pipeline/.venv/bin", str(Path(sys.executable).parent))
    setting, line = re.sub(r"/(srv|var)/", rf"{tmp_path}/\1/", entry).splitlines()
    assert "%" not in line  # cron would end the command there
    folder, environment = tmp_path / "srv" / "churn", dict([setting.split("=")], PATH=os.defpath)
    write(customers(200, 0), folder / "rows.parquet")

    def mail(label):
        (folder / "churn.yaml").write_text(f"data: {{train: rows.parquet, label: {label}}}\nmodel: {{type: lda}}")
        command = line.split(maxsplit=5)[-1]
        return subprocess.check_output(command, shell=True, env=environment, stderr=subprocess.STDOUT, text=True)

    assert [mail("churned"), mail("churned"), mail("left")] == ["", "", "churn training ended with 3\n"]
    results = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    assert [result["status"] for result in results] == ["trained", "skipped", "failed"]
