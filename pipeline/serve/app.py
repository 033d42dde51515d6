"""The routes."""

import asyncio
import logging
import os
import socket
import time
from importlib import metadata

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from pipeline.errors import Stopped, brief
from pipeline.serve.bodies import JSON, media_type
from pipeline.serve.limits import EarlyResponse, body_within
from pipeline.serve.metrics import CONTENT_TYPE, Metrics
from pipeline.serve.refusals import Refusal
from pipeline.serve.served import Served

GRACE_SECONDS = 3
log = logging.getLogger(__name__)


class App:
    def __init__(self, served: Served, most_bytes: int, threads: int, shared_folder: str | None = None) -> None:
        self._served, self._most_bytes, self._threads = served, most_bytes, threads
        self._seconds = float(os.environ.get("MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT", 60))
        self._mlflow_version = metadata.version("mlflow")
        self._metrics = Metrics(shared_folder)
        self._metrics.switched(None, served)
        self._routes = Starlette(
            routes=[
                Route("/invocations", self._invocations, methods=["POST"]),
                Route("/ping", self._ping),
                Route("/health", self._ping),
                Route("/version", self._version),
                Route("/metrics", self._report),
            ]
        )

    def switch(self, served: Served) -> None:
        """Changes the model, from any thread. Open requests finish on the version that they began with."""
        self._metrics.switched(self._served, served)
        self._served = served

    def hold_back(self, version: str | None) -> None:
        """Reports the version that the alias names and that cannot take over, or that there is none."""
        self._metrics.held_back(version)

    def run(self, listener: socket.socket) -> None:
        config = uvicorn.Config(
            self, log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=GRACE_SECONDS
        )
        logging.getLogger("uvicorn.error").addFilter(_is_no_part_of_stopping)
        uvicorn.Server(config).run([listener])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["served"] = self._served

        async def send_with_version(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"X-Model-Version", scope["served"].version.encode())]
            await send(message)

        await self._routes(scope, receive, send_with_version)

    async def _ping(self, request: Request) -> Response:
        return Response("\n", media_type=JSON)

    async def _version(self, request: Request) -> Response:
        return Response(self._mlflow_version, media_type=JSON)

    def _report(self, request: Request) -> Response:
        return Response(self._metrics.text(), media_type=CONTENT_TYPE)

    async def _invocations(self, request: Request) -> Response:
        began = time.perf_counter()
        try:
            response = Response(await self._predictions(request), media_type=JSON)
        except Refusal as refusal:
            response = _refused(refusal)
        except ClientDisconnect:
            response = Response(status_code=499)  # only counted: nobody is there to read it
        except Exception as error:
            log.error("a request failed: %s: %s", type(error).__name__, brief(error))
            response = _refused(Refusal(f"a fault in the server: {type(error).__name__}", 500, "INTERNAL_ERROR"))
        self._metrics.answered(response.status_code, time.perf_counter() - began)
        return response

    async def _predictions(self, request: Request) -> bytes:
        served: Served = request.scope["served"]
        body = await body_within(request, self._most_bytes)
        kind = media_type(request.headers.get("content-type", ""))

        def score() -> bytes:
            answer = served.answer(body, kind, self._most_bytes, self._threads)
            request.scope["served"] = answer.by
            self._metrics.scored(answer.by, answer)
            return answer.body

        if served.is_quick(body, kind):
            return score()
        try:
            return await asyncio.wait_for(asyncio.to_thread(score), self._seconds)
        except TimeoutError:
            limit = f"{self._seconds:g} s (MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT)"
            raise Refusal(f"the request took over {limit}", 504, "DEADLINE_EXCEEDED") from None


def _is_no_part_of_stopping(record: logging.LogRecord) -> bool:
    """uvicorn logs errors for the requests that a stop cuts off. One warning takes their place."""
    if "graceful shutdown" in str(record.msg):
        log.warning("stopping, though some requests are still open after %d s", GRACE_SECONDS)
        return False
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError | Stopped))


def _refused(refusal: Refusal) -> Response:
    message = str(refusal).encode(errors="backslashreplace").decode()  # JSON can carry half a surrogate pair
    if refusal.status == 415:
        return PlainTextResponse(message, 415)
    return EarlyResponse({"error_code": refusal.code, "message": message}, refusal.status)
