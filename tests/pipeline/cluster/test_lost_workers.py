"""Workers and schedulers that die in mid-fit."""

import sys
from pathlib import Path

import pytest

from tests.ports import free_port
from tests.processes import listening, wait_until


def test_a_local_worker_killed_in_mid_fit_costs_nothing_but_time(start_long_job, long_fit):
    job = start_long_job("cluster.workers=2")
    max(job.family()[1:], key=lambda process: process.memory_info().rss).kill()
    assert job.finish()["metrics"]["dual_objective"] == long_fit[1]


@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_a_cluster_that_goes_away_exits_75(start_long_job, processes, victim):
    dask, address = Path(sys.executable).with_name("dask"), f"tcp://127.0.0.1:{(port := free_port())}"
    quiet = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    members = {"scheduler": processes.start(dask, "scheduler", "--port", port, *quiet)}
    wait_until(lambda: listening(port), members["scheduler"])
    members["worker"] = processes.start(dask, "worker", address, "--nthreads", "2", "--no-nanny", *quiet)
    members["worker"].wait_for_log("Registered to")
    job = start_long_job(f"cluster.address={address}", "cluster.timeout=3")
    members[victim].kill()
    assert victim in job.finish(75)["error"]
