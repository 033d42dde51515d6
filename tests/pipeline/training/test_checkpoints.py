"""A job that is stopped or killed resumes to the same optimum."""

import signal
import sqlite3
from contextlib import closing

import pytest

from svm_core import SVC
from tests.pipeline.long_job import LONG, run_id
from tests.processes import wait_until
from tests.samples import frame_of, noisy, write


def freeze(job, database):
    """Stop the job at a moment when it does not hold SQLite's lock."""
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        job.popen.send_signal(signal.SIGSTOP)
        wait_until(lambda: job.family()[0].status() == "stopped")


def test_max_seconds_stops_a_job_that_the_same_command_resumes(train, tmp_path):
    X, y = noisy(8000)
    rows, saved = write(frame_of(X, y), tmp_path / "a.parquet"), tmp_path / "saved"
    optimum = pytest.approx(SVC(gamma=0.3, tol=1e-7).fit(X, y).dual_objective_, rel=1e-6)
    settings = (*LONG, f"checkpoint.location={saved}")
    stopped = train(rows, *settings, "max_seconds=0.001", code=4)
    assert "max_seconds" in stopped.error
    assert len(list(saved.iterdir())) == 1
    resumed = train(rows, *settings)
    assert (resumed.result["resumed"], resumed.metrics["dual_objective"]) == (True, optimum)
    assert not list(saved.iterdir())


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
    start_long_job, train, tracking, long_fit, tmp_path, monkeypatch
):
    job, settings = start_long_job(), (*LONG, f"checkpoint.location={tmp_path}/saved")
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
