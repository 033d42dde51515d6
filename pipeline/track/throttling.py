"""Waiting out a server's rate limit: the answer 429, "too many requests"."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from pipeline.track.failures import is_throttled, retry_after
from pipeline.track.globals import REQUEST_PAUSE_SECONDS, pausing_requests

Result = TypeVar("Result")
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 4.0  # the wait doubles from the one to the other
_waiting = ContextVar("waiting", default=False)
log = logging.getLogger(__name__)


def despite_throttling(call: Callable[[], Result], seconds: float) -> Result:
    """Returns `call()`, which is repeated for up to `seconds` while the server answers 429.

    Within another such call it tries once, so that only the outermost decides how long to wait.
    """
    if _waiting.get():
        return call()
    token = _waiting.set(True)
    try:
        return _repeat(call, seconds)
    finally:
        _waiting.reset(token)


def _repeat(call: Callable[[], Result], seconds: float) -> Result:
    deadline, backoff, left = None, FIRST_WAIT_SECONDS, 0.0
    while True:
        try:
            # One call may send dozens of files. Begun anew at full speed, it would meet the limit at the same file.
            with pausing_requests if left > 2 * REQUEST_PAUSE_SECONDS else nullcontext():
                return call()
        except Exception as error:
            if not is_throttled(error):
                raise
            if deadline is None:
                deadline = time.monotonic() + seconds
                if seconds:
                    log.warning(
                        "MLflow takes no more requests for now; trying for up to %g s (mlflow.timeout)", seconds
                    )
            if (left := deadline - time.monotonic()) <= 0:
                raise
            wait = min(max(backoff, retry_after(error)), left)
        time.sleep(wait)
        backoff, left = min(2 * backoff, LONGEST_WAIT_SECONDS), left - wait


class WaitingClient:
    """An `MlflowClient` whose every call waits out a 429.

    The server has not carried out a request that it answers so. Only that call is repeated, and so a change that takes
    several calls, such as a rollback, is never made twice.
    """

    def __init__(self, client: Any, seconds: float) -> None:
        self._client, self._seconds = client, seconds

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._client, name)
        if not callable(found):
            return found
        return lambda *given, **options: despite_throttling(partial(found, *given, **options), self._seconds)
