"""The manual's DAG, run by a real Airflow. `make test-airflow` installs it in an environment of its own."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.processes import PATIENCE
from tests.samples import ROOT, blocks, frame_of, noisy, write

AIRFLOW = ROOT / "build/airflow/bin/airflow"
pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    assert AIRFLOW.exists(), "Airflow is not installed: run `make test-airflow`"
    home = tmp_path_factory.mktemp("airflow")
    environment = os.environ | {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}

    def call(*arguments, dag=""):
        (home / "dags").mkdir(exist_ok=True)
        (home / "dags" / "churn.py").write_text(dag)
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run([AIRFLOW, *arguments], cwd=home, env=environment, timeout=PATIENCE, **output)

    call("db", "migrate").check_returncode()
    return call


@pytest.fixture
def run_dag(airflow, tmp_path):
    """Runs the DAG with a shell script in the command's place. Gives how it ended, and the number of tries."""

    def call(script):
        command, tries = tmp_path / "svm-pipeline", tmp_path / "tries"
        command.write_text(f"#!/bin/sh\necho >>{shlex.quote(str(tries))}\n{script}\n")
        command.chmod(0o755)
        (tmp_path / "churn").mkdir(exist_ok=True)
        (dag,) = (block for block in blocks("docs/operations.md", "python") if "airflow" in block)
        for written, here in {
            "/opt/svm-pipeline/.venv/bin/svm-pipeline": command,
            "/srv/churn": tmp_path / "churn",
            "/var/lib/svm-pipeline": tmp_path / "home",
            "minutes=2": "seconds=0",
        }.items():
            assert written in dag
            dag = dag.replace(written, str(here))
        return airflow("dags", "test", "churn", dag=dag), len(tries.read_text())

    return call


def test_it_trains_on_local_workers_in_its_own_folder_and_home(run_dag, tmp_path):
    write(frame_of(*noisy(200)), tmp_path / "churn" / "rows.parquet")
    (tmp_path / "churn" / "churn.yaml").write_text("data: {train: rows.parquet}\ncluster: {workers: 1}")
    ended, tries = run_dag(f'PYTHONPATH={shlex.quote(str(ROOT))} exec {shlex.quote(sys.executable)} -m pipeline "$@"')
    assert (ended.returncode, tries) == (0, 1), ended.stdout
    assert "'status': 'trained'" in ended.stdout
    assert (tmp_path / "home" / "mlflow.db").exists()


@pytest.mark.parametrize(("script", "expected"), [("exit 3", 1), ("exit 75", 6), ("kill -KILL $$", 6)])
def test_only_a_failure_that_may_pass_is_retried(run_dag, script, expected):
    ended, tries = run_dag(script)
    assert (ended.returncode, tries) == (1, expected), ended.stdout
