"""What every request passes: the checks of its Host and key, and the limits on load and on its body."""

import asyncio
import gzip
import io
import time
import zlib

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sinai_spans.errors import excerpt
from sinai_spans.server.options import NO_KEY, Access, needs_key
from sinai_spans.server.replies import Metrics, Refusal, failed, log_failure, overloaded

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

MAX_BODY = 8 * 2**20
MAX_HELD = 8 * MAX_BODY  # the bodies of all accepted requests
SMALL_BODY = 2**16  # which is admitted however much is held
BODY_SECONDS = 30
# The review page sends whole files.
PAGE_PREFIX = "/page/"
MAX_PAGE_BODY = 7 * MAX_BODY
PAGE_BODY_SECONDS = 120


class RequestGuard:
    """ASGI middleware. The application behind it gets each body whole, and is cancelled if its client leaves."""

    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics, max_queue: int) -> None:
        self._app = app
        self._access = access
        self._metrics = metrics
        self._max_queue = max_queue
        self._bodies: dict[Request, bytearray] = {}  # of the accepted requests, as far as they have come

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
        except ClientDisconnect:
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
        if len(self._bodies) >= self._max_queue:
            raise overloaded()
        request = Request(scope, receive)
        body = bytearray()
        self._bodies[request] = body
        try:
            with self._metrics.accepted.track_inprogress():
                await self._receive(request, body)
                await self._answer(scope, bytes(body), receive, send)
        finally:
            del self._bodies[request]

    async def _receive(self, request: Request, body: bytearray) -> None:
        """Fill `body`, unpacked if it comes in gzip. Raises a `Refusal` if it is too large, late or damaged."""
        is_from_page = request.scope["path"].startswith(PAGE_PREFIX)
        limit = MAX_PAGE_BODY if is_from_page else MAX_BODY
        seconds = PAGE_BODY_SECONDS if is_from_page else BODY_SECONDS
        # Some clients put a character set into Content-Encoding, so only other compressions are refused.
        encoding = request.headers.get("content-encoding", "").lower()
        if encoding in ("br", "compress", "deflate", "zstd"):
            raise Refusal(415, f"The Content-Encoding {excerpt(encoding)} is not read. Send gzip, or a plain body.")
        if int(request.headers.get("content-length", 0)) > limit:
            raise _too_large(limit)
        try:
            async with asyncio.timeout(seconds):
                async for piece in request.stream():
                    body += piece
                    self._check_size(body, limit)
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {seconds} seconds.") from None
        if encoding in ("gzip", "x-gzip"):
            body[:] = await asyncio.to_thread(_unpack, body, limit)
            self._check_size(body, limit)

    def _check_size(self, body: bytearray, limit: int) -> None:
        if len(body) > limit:
            raise _too_large(limit)
        if len(body) > SMALL_BODY and sum(map(len, self._bodies.values())) > MAX_HELD:
            raise overloaded()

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
                raise ClientDisconnect from None
            raise
        finally:
            leaving.cancel()


def _unpack(packed: bytearray, limit: int) -> bytes:
    """It stops one byte past the limit, however much the body would unpack to."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
            return file.read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal(400, "The Content-Encoding is gzip, but the body is not, or is damaged.") from None


def _too_large(limit: int) -> Refusal:
    return Refusal(413, f"The body is over the limit of {limit // 2**20} MB. Send less at a time.")
