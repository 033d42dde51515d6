"""Ports for the tests' servers, which nothing else takes between the choice and the server's start.

A port found by binding to port 0 goes back to the system's pool, and Dask, which binds to port 0 too, may be given
it next. So these lie below the pool, and each process of the tests claims a block by holding its first port open.
"""

import functools
import itertools
import socket
from contextlib import suppress

FIRST = 20_000
POOL = 32_768  # where Linux's pool begins; those of macOS and Windows begin higher
BLOCK = 100


def _bound(ports):
    for port in ports:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", port))
    raise AssertionError("every port that the tests may use is taken")


@functools.cache
def _block():
    claim = _bound(range(FIRST, POOL - BLOCK, BLOCK))
    first = claim.getsockname()[1]
    return claim, itertools.cycle(range(first + 1, first + BLOCK))


def free_port():
    _, ports = _block()
    with _bound(itertools.islice(ports, BLOCK)) as server:
        return server.getsockname()[1]
