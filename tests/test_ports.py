import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ports import BLOCK, free_port
from tests.samples import ROOT

POOL = Path("/proc/sys/net/ipv4/ip_local_port_range")


@pytest.mark.skipif(not POOL.exists(), reason="only Linux states its pool")
def test_the_system_gives_none_of_these_ports_to_a_server_that_asks_for_any():
    lowest, highest = map(int, POOL.read_text().split())
    assert [port for _ in range(BLOCK) if lowest <= (port := free_port()) <= highest] == []


def test_a_port_in_use_is_passed_over():
    with socket.create_server(("127.0.0.1", taken := free_port())):
        assert taken not in {free_port() for _ in range(2 * BLOCK)}


def test_two_processes_share_no_port():
    ours = {free_port() for _ in range(BLOCK)}
    program = "from tests.ports import *; print(*(free_port() for _ in range(BLOCK)))"
    theirs = set(map(int, subprocess.check_output([sys.executable, "-c", program], cwd=ROOT).split()))
    assert min(len(ours), len(theirs)) > BLOCK / 2
    assert not ours & theirs
