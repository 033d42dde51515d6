"""The log is never silent for long."""

import threading
import time

from pipeline.report import heartbeat
from pipeline.report.activity import begin_step
from pipeline.report.console import Console
from pipeline.report.heartbeat import Pace
from svm_core.monitor import Event


def wait_for(text, capsys):
    log, deadline = "", time.monotonic() + 30
    while text not in log:
        assert time.monotonic() < deadline, log
        time.sleep(0.01)
        log += capsys.readouterr().err


def test_a_silent_step_is_named_with_its_time_left(monkeypatch, capsys):
    monkeypatch.setattr(heartbeat, "SILENT_SECONDS", 0.02)
    console = Console()
    with console:
        time.sleep(0.05)
        assert not capsys.readouterr().err  # a command that names no step, such as `serve`
        begin_step("fitting", 7200)
        wait_for(" s, about 2.0 h left", capsys)
        console(Event("round", 1))
        wait_for("feedback round 1; about 2.0 h left", capsys)
        begin_step("testing", 0.001)
        wait_for("which is over the estimate", capsys)
    assert "heartbeat" not in [thread.name for thread in threading.enumerate()]


def test_a_series_with_a_total_has_its_own_pace():
    pace = Pace()
    assert pace.left(Event("pair", 10, total=100), 0.0) is None
    assert pace.left(Event("pair", 40, total=100), 6.0) == 12.0
    assert pace.left(Event("pair", 50, total=100, scope="fold0"), 7.0) is None
