"""Reading a body of bounded size."""

import asyncio
from contextlib import suppress

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from pipeline.serve.refusals import too_large

LINGER_SECONDS = 10


async def body_within(request: Request, most_bytes: int) -> bytes:
    """Reads the body. One over the limit is refused: at once if its length is declared, else as it passes it."""
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large("the request", most_bytes)
    pieces, size = [], 0
    request.state.unread = True
    while request.state.unread:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        pieces.append(message.get("body", b""))
        request.state.unread = message.get("more_body", False)
        size += len(pieces[-1])
        if size > most_bytes:
            raise too_large("the request", most_bytes)
    return b"".join(pieces)


class EarlyResponse(JSONResponse):
    """An answer that may be sent before the whole request has arrived.

    It ends only after the rest of the request has been thrown away. A client that is still sending would otherwise
    see a broken connection, and never the answer.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                unread = scope.get("state", {}).get("unread", True)
                while unread:
                    unread = (await receive()).get("more_body", False)
        await send({"type": "http.response.body"})
