"""What every request passes first: the token, the limits, and a log that holds no text."""

import asyncio
import hmac
import logging
import re
import traceback
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger(__name__)

MAX_BYTES = 2_000_000
MAX_WAITING = 256
"""Requests that may be under way at once."""
MAX_SECONDS = 30
"""For a request's body to arrive."""
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)


class _Refusal(Exception):
    """A status and its reason."""


@dataclass
class Gate:
    """ASGI middleware."""

    app: ASGIApp
    token: str | None
    _under_way: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["method"], scope["path"]) == ("GET", "/health"):
            return await self.app(scope, receive, send)
        self._under_way += 1
        try:
            self._check(scope["method"], Headers(scope=scope))
            messages = [await _whole_body(receive)]

            async def again() -> Message:
                return messages.pop() if messages else await receive()

            return await self.app(scope, again, send)
        except _Refusal as refusal:
            status, reason = refusal.args
        except Exception as error:  # whose message may quote a row
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("A request failed with %s, at\n%s", type(error).__name__, frames)
            status, reason = 500, "The server failed. Its log says where."
        finally:
            self._under_way -= 1
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
        await JSONResponse({"detail": reason}, status, headers)(scope, receive, send)

    def _check(self, method: str, headers: Headers) -> None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self.token is None:
            # A web page can point its own name at 127.0.0.1, but cannot change this header.
            if not _LOOPBACK.fullmatch(headers.get("host", "localhost")):
                raise _Refusal(403, "Without a token, the Host must be localhost or 127.0.0.1.")
        elif scheme.lower() != "bearer" or not hmac.compare_digest(
            given.encode(), self.token.encode()
        ):
            raise _Refusal(401, "Send the server's token, as `Authorization: Bearer TOKEN`.")
        if self._under_way > MAX_WAITING:
            raise _Refusal(503, f"{MAX_WAITING} requests are under way. Try again in a second.")
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        if method == "POST" and kind != "application/json":
            raise _Refusal(415, "Send JSON, with `Content-Type: application/json`.")
        _check_size(int(headers.get("content-length", 0)))


async def _whole_body(receive: Receive) -> Message:
    body = bytearray()
    try:
        async with asyncio.timeout(MAX_SECONDS):
            while True:
                message = await receive()
                body += message.get("body", b"")
                _check_size(len(body))
                if not message.get("more_body"):
                    return {**message, "body": bytes(body)}
    except TimeoutError:
        raise _Refusal(408, f"The request did not arrive in {MAX_SECONDS} seconds.") from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise _Refusal(413, f"A request may have {MAX_BYTES:,} bytes. Send fewer rows at a time.")
