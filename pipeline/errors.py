"""The failures that a user can act on, each with its exit code."""

import re
import signal
from typing import Any


class JobError(Exception):
    exit_code = 1

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result or {}  # what the job got done, for --json


class ConfigError(JobError, ValueError):
    exit_code = 2


class DataError(JobError, ValueError):
    exit_code = 3


class DamagedModelError(DataError):
    """A stored model that nothing can load."""


class NotConvergedError(JobError):
    exit_code = 4


class FloorError(JobError):
    """Trained and registered, but under a floor or a goal, or without the skill to be the first champion."""

    exit_code = 5


class UnavailableError(JobError, ConnectionError):
    """Worth a retry."""

    exit_code = 75


class BusyError(UnavailableError):
    """The same job is running already."""


class Stopped(BaseException):
    """SIGINT or SIGTERM. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}")
        self.exit_code = 128 + number
        self.result: dict[str, Any] = {}


def full_disk(error: BaseException | None) -> UnavailableError | None:
    """Libraries report a full disk in many ways, and often as the cause of something else."""
    top = error
    while error is not None:
        may_quote_data = isinstance(error, ValueError) and not isinstance(error, ConfigError)
        if not may_quote_data and re.search(r"No space left on device|disk is full|Disk quota exceeded", str(error)):
            found = UnavailableError(f"the disk is full; free some space and run the job again ({brief(top or error)})")
            found.result = getattr(top, "result", {})
            return found
        error = error.__cause__ or error.__context__
    return None


def brief(error: BaseException) -> str:
    """Another library's error, short enough to end one of our messages."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 400 else text[:400] + "..."
