"""Calls to a Dask scheduler and its workers. Dask's own wait for ever; these have a limit and a message."""

import asyncio
import concurrent.futures as waiting
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from distributed import KilledWorker
from distributed.comm import CommClosedError

from pipeline.errors import UnavailableError, brief

POLL_SECONDS = 0.25
WORKER_SECONDS = 60.0  # the least that a worker gets for an answer: it may first have to import this package
OUT_OF_MEMORY = "workers keep dying or pausing, probably for lack of memory: give them more, or lower cascade.max_rows"


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except UnavailableError:
        raise
    except KilledWorker:
        raise UnavailableError(OUT_OF_MEMORY) from None
    except TimeoutError as error:
        raise UnavailableError(f"the Dask cluster or one of its tasks timed out: {brief(error)}") from None
    except (CommClosedError, waiting.CancelledError) as error:
        raise UnavailableError(f"lost the Dask scheduler: {brief(error)}") from None
    except OSError as error:
        if "Timed out" not in str(error):
            raise
        raise UnavailableError(f"lost the Dask scheduler: {brief(error)}") from None


def require_connection(client: Any) -> None:
    if client.status != "running":
        raise UnavailableError("lost the Dask scheduler: the connection is closed")


def start(client: Any, call: Callable[[], Awaitable[Any]]) -> "waiting.Future[Any]":
    """Begin `call` in the client's event loop, where the client's methods return awaitables."""

    async def run() -> Any:
        return await call()

    return asyncio.run_coroutine_threadsafe(run(), client.loop.asyncio_loop)


def ask(client: Any, call: Callable[[], Awaitable[Any]], seconds: float, who: str = "the Dask scheduler") -> Any:
    require_connection(client)
    answer, deadline = start(client, call), time.monotonic() + seconds
    try:
        while waiting.wait([answer], POLL_SECONDS).not_done:
            require_connection(client)
            if time.monotonic() > deadline:
                raise UnavailableError(f"{who} did not answer within {seconds:g} s (cluster.timeout)")
        with explained():
            return answer.result()
    finally:
        answer.cancel()
