"""What every request passes first: the Host and key checks, the bounds on load and size, and the count."""

import asyncio
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sinai_spans.server.access import NO_KEY, Access, needs_key
from sinai_spans.server.bodies import Bodies, ClientGone
from sinai_spans.server.metrics import Metrics
from sinai_spans.server.replies import Refusal, failed, log_failure, overloaded

CLIENT_GONE = 499  # the status under which it is counted, as in nginx
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; "
        b"base-uri 'none'; form-action 'none'",
    ),
]


class Guard:
    """ASGI middleware. The application behind it gets each body whole, and is cancelled if its client leaves."""

    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics, max_queue: int) -> None:
        self._app = app
        self._access = access
        self._metrics = metrics
        self._max_queue = max_queue
        self._accepted = 0
        self._bodies = Bodies()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = time.perf_counter()
        status = 0

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            await self._serve(scope, receive, sending)
        except ClientGone:
            status = status or CLIENT_GONE
        except Refusal as refusal:
            await refusal.reply(scope["path"])(scope, receive, sending)
        except Exception as error:
            log_failure(error)
            if not status:
                await failed().reply(scope["path"])(scope, receive, sending)
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(route, status).inc()
        self._metrics.seconds.labels(route).observe(time.perf_counter() - began)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        if not self._access.knows_host(headers.get(b"host", b"")):
            raise Refusal(403, "The server does not answer to this Host. Start it with --allow-host NAME.")
        if needs_key(scope["method"], scope["path"]) and not self._access.admits(headers, scope["query_string"]):
            raise Refusal(401, NO_KEY)
        if scope["method"] != "POST":
            await self._app(scope, receive, send)
            return
        if self._accepted >= self._max_queue:
            raise overloaded()
        self._accepted += 1
        self._metrics.accepted.inc()
        try:
            async with self._bodies.receive(scope["path"], headers, receive) as body:
                await self._answer(scope, body, receive, send)
        finally:
            self._accepted -= 1
            self._metrics.accepted.dec()

    async def _answer(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """Once the body has come, the only message left is that the client has gone, which cancels the work."""

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        work = asyncio.ensure_future(self._app(scope, replay, send))
        leaving = asyncio.ensure_future(receive())
        leaving.add_done_callback(lambda _: work.cancel())
        try:
            await work
        except asyncio.CancelledError:
            if leaving.done():
                raise ClientGone from None
            raise
        finally:
            leaving.cancel()
