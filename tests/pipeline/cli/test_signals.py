"""A signal stops a job cleanly."""

import signal
import sys

import pytest

from tests.pipeline.long_job import run_id
from tests.processes import wait_until


@pytest.mark.parametrize(
    ("number", "settings"),
    [(signal.SIGINT, []), (signal.SIGTERM, ["cluster.workers=2"])],
)
def test_a_signal_marks_the_run_killed_and_leaves_a_checkpoint(start_long_job, tracking, tmp_path, number, settings):
    job = start_long_job(*settings)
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
