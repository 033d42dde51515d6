"""The names of files that are still being written, from which a later writer can tell that theirs is dead."""

import os
import re
import socket
import time
import uuid
import zlib
from contextlib import suppress

import psutil

STALE_SECONDS = 24 * 3600  # without a write, for a file from another machine
_NAME = re.compile(r"\..*\.(?:(?P<machine>[0-9a-f]{8})-(?P<process>[0-9]{1,9})-)?[0-9a-f]{12}\.partial", re.DOTALL)


def machine() -> str:
    """Process ids mean the same only within one host and, on Linux, one namespace."""
    with suppress(OSError):
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def _machine_mark() -> str:
    return f"{zlib.crc32(machine().encode()):08x}"


def partial_name(name: str) -> str:
    return f".{name[:50]}.{_machine_mark()}-{os.getpid()}-{uuid.uuid4().hex[:12]}.partial"


def sweep(folder: str) -> None:
    """Remove what killed writers left in a local folder."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if found := entry.name.endswith(".partial") and _NAME.fullmatch(entry.name):
                with suppress(OSError):
                    if found["machine"] == _machine_mark():
                        dead = not psutil.pid_exists(int(found["process"]))
                    else:
                        dead = time.time() - entry.stat().st_mtime > STALE_SECONDS
                    if dead:
                        os.unlink(entry.path)
