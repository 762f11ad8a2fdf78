"""What every request passes first: the Host and key checks, the bounds on load and size, and the count."""

import asyncio
import logging
import time
import traceback

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sinai_spans.server.access import NO_KEY, Access, needs_key
from sinai_spans.server.metrics import Metrics
from sinai_spans.server.replies import Refusal, overloaded

log = logging.getLogger(__name__)
MAX_BODY = 8 * 2**20
MAX_HELD = 8 * MAX_BODY  # the bodies of all accepted requests
SMALL_BODY = 2**16  # which is admitted however much is held
BODY_SECONDS = 30
PAGE_PREFIX, MAX_PAGE_BODY, PAGE_BODY_SECONDS = "/page/", 7 * MAX_BODY, 120  # the review page sends whole files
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


class _Gone(Exception):
    pass


class Guard:
    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics, max_queue: int) -> None:
        self._app, self._access, self._metrics, self._max_queue = app, access, metrics, max_queue
        self._accepted = self._held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status = time.perf_counter(), 0

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            await send(message)

        try:
            await self._serve(scope, receive, sending)
        except _Gone:
            status = status or CLIENT_GONE
        except Refusal as refusal:
            await refusal.reply(scope["path"])(scope, receive, sending)
        except Exception as error:  # its message may quote a comment, so only its kind and place are logged
            places = "; ".join(
                f"{at.name} ({at.filename}:{at.lineno})" for at in traceback.extract_tb(error.__traceback__)
            )
            log.error("A request failed with %s, in %s", type(error).__name__, places)
            if not status:
                await Refusal(500, "The server failed. Its log says where.").reply("")(scope, receive, sending)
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
        body = bytearray()
        self._accepted += 1
        self._metrics.accepted.inc()
        try:
            await self._read(body, scope["path"], headers, receive)
            await self._answer(scope, bytes(body), receive, send)
        finally:
            self._accepted -= 1
            self._metrics.accepted.dec()
            self._held -= len(body)

    async def _answer(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """Once the body has come, the only message left is that the client has gone, which cancels the work."""

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        work, leaving = asyncio.ensure_future(self._app(scope, replay, send)), asyncio.ensure_future(receive())
        leaving.add_done_callback(lambda _: work.cancel())
        try:
            await work
        except asyncio.CancelledError:
            if leaving.done():
                raise _Gone from None
            raise
        finally:
            leaving.cancel()

    async def _read(self, body: bytearray, path: str, headers: dict[bytes, bytes], receive: Receive) -> None:
        limit, seconds = (
            (MAX_PAGE_BODY, PAGE_BODY_SECONDS) if path.startswith(PAGE_PREFIX) else (MAX_BODY, BODY_SECONDS)
        )
        too_large = Refusal(413, f"The body is over the limit of {limit // 2**20} MB. Send less at a time.")
        if (stated := headers.get(b"content-length", b"").strip()).isdigit() and float(stated) > limit:
            raise too_large
        try:
            async with asyncio.timeout(seconds):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    self._held += len(message.get("body", b""))
                    if len(body) > limit:
                        raise too_large
                    if len(body) > SMALL_BODY and self._held > MAX_HELD:
                        raise overloaded()
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {seconds} seconds.") from None
        raise _Gone
