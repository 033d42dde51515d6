"""A cluster must run the driver's own code."""

import re
import shutil
import sys

from tests.ports import free_port
from tests.processes import listening, wait_until
from tests.samples import ROOT


def test_a_cluster_with_another_version_is_refused(train, small, cluster, monkeypatch):
    monkeypatch.setattr("pipeline.__version__", "99")
    assert "same version" in train(small, f"cluster.address={cluster.scheduler_address}", command="check", code=2).error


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
