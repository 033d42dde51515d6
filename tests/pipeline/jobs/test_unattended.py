"""What a scheduler relies on: skipping, locking, resuming, signals, lost workers and outages."""

import os
import re
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from svm_core import SVC
from tests.processes import free_port, listening, wait_until
from tests.samples import ROOT, frame_of, noisy, write

LONG = ("data.holdout=0", "preprocess.scale=none", "model.gamma=0.3", "cascade.max_rows=256", "cascade.partitions=8")
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def long_fit(tmp_path_factory):
    """Data that takes hundreds of rounds under LONG, and its optimum."""
    X, y = noisy(40_000)
    return write(frame_of(X, y), tmp_path_factory.mktemp("long") / "a.parquet"), pytest.approx(
        SVC(gamma=0.3, tol=1e-7).fit(X, y).dual_objective_, rel=1e-6
    )


@pytest.fixture
def small(tmp_path):
    return write(frame_of(*noisy(300)), tmp_path / "small.parquet")


@pytest.fixture
def start(processes, long_fit, name, tracking, tmp_path):
    """Start the long job as a process, and return once it is in its feedback rounds."""

    def call(*settings, data=long_fit[0]):
        names = (f"mlflow.experiment={name}", f"mlflow.model_name={name}", f"checkpoint.location={tmp_path}/saved")
        job = processes.job("train", f"data.train={data}", *names, *LONG, *settings)
        job.wait_for_log("feedback round")
        return job

    return call


def run_id(job):
    return re.search(r"run (\w{32}) in", job.log)[1]


def freeze(job, database):
    """Stop the job at a moment when it does not hold SQLite's lock."""
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        job.popen.send_signal(signal.SIGSTOP)
        wait_until(lambda: job.family()[0].status() == "stopped")


def test_an_unchanged_job_is_skipped_and_any_change_is_not(train, tracking, name, small, tmp_path):
    first = train(small, "model.type=lda")
    again = train(shutil.copy(small, tmp_path / "copy"), "model.type=lda", "max_seconds=100")
    assert again.result == first.result | {"status": "skipped"}
    assert train(small, "model.type=lda", "force=true").result["model_version"] == 2
    tracking.delete_model_version(name, "2")
    assert train(small, "model.type=lda").result["status"] == "trained"
    assert train(write(frame_of(*noisy(300, seed=1)), small), "model.type=lda").result["status"] == "trained"


def test_max_seconds_stops_a_job_that_the_same_command_resumes(train, long_fit, tmp_path):
    settings = (*LONG, f"checkpoint.location={tmp_path}")
    stopped = train(long_fit[0], *settings, "max_seconds=0.001", code=4)
    assert "max_seconds" in stopped.error
    assert len(list(tmp_path.iterdir())) == 1
    resumed = train(long_fit[0], *settings)
    assert (resumed.result["resumed"], resumed.metrics["dual_objective"]) == (True, long_fit[1])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fault", ["damaged", "another job"])
def test_a_bad_checkpoint_is_reported_and_ignored(train, small, tmp_path, fault):
    settings, folder = ("model.type=perceptron", f"checkpoint.location={tmp_path}/saved"), tmp_path / "saved"
    train(small, *settings, "max_seconds=1e-9", code=4)
    (own,) = folder.iterdir()
    train(small, *settings, "seed=1", "max_seconds=1e-9", code=4)
    (other,) = set(folder.iterdir()) - {own}
    own.write_bytes(own.read_bytes()[:-1] + b"x" if fault == "damaged" else other.read_bytes())
    outcome = train(small, *settings)
    assert not outcome.result["resumed"]
    assert fault in outcome.log


def test_a_second_copy_waits_and_a_killed_job_resumes_to_the_same_optimum(
    start, train, tracking, long_fit, tmp_path, monkeypatch
):
    job, settings = start(), (*LONG, f"checkpoint.location={tmp_path}/saved")
    freeze(job, tracking.tracking_uri.removeprefix("sqlite:///"))
    assert "already running" in train(long_fit[0], *settings, code=75).error
    with monkeypatch.context() as elsewhere:  # without the file lock, the store tells
        elsewhere.setenv("SVM_PIPELINE_HOME", str(tmp_path))
        assert (
            run_id(job) in train(long_fit[0], *settings, f"mlflow.tracking_uri={tracking.tracking_uri}", code=75).error
        )
    job.kill()
    assert tracking.get_run(run_id(job)).info.status == "RUNNING"
    resumed = train(long_fit[0], *settings)
    assert (resumed.result["resumed"], resumed.metrics["dual_objective"]) == (True, long_fit[1])
    assert tracking.get_run(run_id(job)).info.status == "KILLED"


def test_a_run_from_another_machine_lives_as_long_as_its_heartbeat(train, tracking, name, small):
    experiment = tracking.get_run(train(small, "model.type=lda").result["run_id"]).info.experiment_id
    runs = [
        tracking.create_run(
            experiment,
            tags={
                "svm_pipeline.job": "x",
                "svm_pipeline.machine": "far",
                "svm_pipeline.heartbeat": str(time.time() - age),
            },
        )
        for age in (0, 1000)
    ]
    runs.append(tracking.create_run(experiment))  # somebody else's
    train(small, "model.type=lda")
    assert [tracking.get_run(run.info.run_id).info.status for run in runs] == ["RUNNING", "KILLED", "RUNNING"]


@pytest.mark.parametrize(
    ("number", "settings"), [(signal.SIGINT, []), pytest.param(signal.SIGTERM, ["cluster.workers=2"], marks=slow)]
)
def test_a_signal_marks_the_run_killed_and_leaves_a_checkpoint(start, tracking, tmp_path, number, settings):
    job = start(*settings)
    family = job.family()
    assert {each.laddr.ip for process in family for each in process.net_connections() if each.status == "LISTEN"} <= {
        "127.0.0.1"
    }
    job.popen.send_signal(number)
    assert job.finish(128 + number)["run_id"] == run_id(job)
    assert tracking.get_run(run_id(job)).info.status == "KILLED"
    assert list((tmp_path / "saved").glob("*.checkpoint"))
    wait_until(lambda: not any(process.is_running() and process.status() != "zombie" for process in family))


def test_a_signal_that_lands_in_a_finaliser_is_not_lost(processes):
    script = """
import signal, time
from pipeline.cli.outcome import Session
from pipeline.cli.process import leave_after, stop_on_signals
class Unlucky:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
def job():
    Unlucky()
    time.sleep(60)
stop_on_signals()
leave_after(lambda: Session(True, False).run([], job))
"""
    assert processes.start(sys.executable, "-c", script).finish(143)["error"] == "stopped by SIGTERM"


@slow
def test_a_file_that_changes_in_mid_run_is_an_error(start, long_fit, tmp_path):
    job = start(data=(copy := shutil.copy(long_fit[0], tmp_path / "copy.parquet")))
    write(frame_of(*noisy(40_000, seed=1)), copy)
    assert "copy.parquet changed" in job.finish(3)["error"]


@slow
def test_a_local_worker_killed_in_mid_fit_costs_nothing_but_time(start, long_fit):
    job = start("cluster.workers=2")
    max(job.family()[1:], key=lambda process: process.memory_info().rss).kill()
    assert job.finish()["metrics"]["dual_objective"] == long_fit[1]


@slow
@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_a_cluster_that_goes_away_exits_75(start, processes, victim):
    dask, address = Path(sys.executable).with_name("dask"), f"tcp://127.0.0.1:{(port := free_port())}"
    quiet = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    members = {"scheduler": processes.start(dask, "scheduler", "--port", port, *quiet)}
    wait_until(lambda: listening(port), members["scheduler"])
    members["worker"] = processes.start(dask, "worker", address, "--nthreads", "2", "--no-nanny", *quiet)
    members["worker"].wait_for_log("Registered to")
    job = start(f"cluster.address={address}", "cluster.timeout=3")
    members[victim].kill()
    assert victim in job.finish(75)["error"]


@slow
def test_eight_jobs_at_once_share_a_new_store(processes, small, tmp_path):
    environment = os.environ | {"SVM_PIPELINE_HOME": str(tmp_path / "new")}
    jobs = [
        processes.job("train", f"data.train={small}", f"model.C={number + 1}", env=environment) for number in range(8)
    ]
    assert sorted(job.finish()["model_version"] for job in jobs) == list(range(1, 9))


def test_check_trains_nothing(train, tracking, name, small, cluster):
    assert (
        train(small, f"cluster.address={cluster.scheduler_address}", command="check").result["data"]["train"]["rows"]
        == 300
    )
    assert not tracking.search_runs([tracking.get_experiment_by_name(name).experiment_id])
    assert "'y'" in train(small, "data.label=y", command="check", code=3).error
    assert str(small) in train(small, f"checkpoint.location={small}/below", command="check", code=2).error


def test_a_cluster_with_another_version_is_refused(train, small, cluster, monkeypatch):
    monkeypatch.setattr("pipeline.__version__", "99")
    assert "same version" in train(small, f"cluster.address={cluster.scheduler_address}", command="check", code=2).error


@pytest.mark.parametrize(
    "setting",
    [
        "mlflow.tracking_uri=http://me:hunter-2@127.0.0.1:{}",
        "cluster.address=tcp://127.0.0.1:{}",
        "data.test=s3://key:hunter-2@bucket/a.parquet?endpoint_override=127.0.0.1:{}&scheme=http",
    ],
)
def test_an_unreachable_service_exits_75_and_keeps_its_secret(train, small, setting):
    outcome = train(small, setting.format(free_port()), "cluster.timeout=1", code=75)
    assert "hunter" not in outcome.log + outcome.error


def test_a_cluster_with_other_code_under_the_same_version_is_refused(train, small, processes, tmp_path):
    for package in ("pipeline", "svm_core"):
        shutil.copytree(ROOT / package, tmp_path / package)
    with open(tmp_path / "svm_core" / "weights.py", "a") as file:
        file.write("MOST_CLASSES = 3\n")
    where = ("--host", "127.0.0.1", "--port", port := free_port(), "--dashboard-address", "127.0.0.1:0")
    scheduler = processes.start(sys.executable, "-m", "distributed.cli.dask_scheduler", *where, "--no-dashboard")
    wait_until(lambda: listening(port), scheduler)
    address = f"tcp://127.0.0.1:{port}"
    where = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard", "--no-nanny")
    processes.start(sys.executable, "-m", "distributed.cli.dask_worker", address, *where).wait_for_log("Registered to")
    error = train(small, f"cluster.address={address}", command="check", code=2).error
    assert len(set(re.findall(r"build (\w+)", error))) == 2
