"""Receiving a request's body, within the limits of size and time."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import Receive

from sinai_spans.errors import excerpt
from sinai_spans.server.replies import Refusal, overloaded

MAX_BODY = 8 * 2**20
MAX_HELD = 8 * MAX_BODY  # the bodies of all accepted requests
SMALL_BODY = 2**16  # which is admitted however much is held
BODY_SECONDS = 30
# The review page sends whole files.
PAGE_PREFIX = "/page/"
MAX_PAGE_BODY = 7 * MAX_BODY
PAGE_BODY_SECONDS = 120


class ClientGone(Exception):
    """The client closed its connection before it had its answer."""


class Bodies:
    """Receives bodies, and bounds the memory that they hold together."""

    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def receive(self, path: str, headers: dict[bytes, bytes], receive: Receive) -> AsyncIterator[bytes]:
        """The whole body, unpacked if it came in gzip. It counts as held until the block ends.

        Raises a `Refusal` if it is too large, late or damaged, and `ClientGone` if the client leaves first.
        """
        is_from_page = path.startswith(PAGE_PREFIX)
        limit = MAX_PAGE_BODY if is_from_page else MAX_BODY
        seconds = PAGE_BODY_SECONDS if is_from_page else BODY_SECONDS
        is_packed = _is_gzip(headers)
        if int(headers.get(b"content-length", 0)) > limit:
            raise _too_large(limit)
        body = bytearray()
        try:
            await self._read(body, receive, limit, seconds)
            if is_packed:
                unpacked = await asyncio.to_thread(_unpack, body, limit)
                self._held -= len(body)
                body.clear()
                self._append(body, unpacked, limit)
            yield bytes(body)
        finally:
            self._held -= len(body)

    async def _read(self, body: bytearray, receive: Receive, limit: int, seconds: int) -> None:
        try:
            async with asyncio.timeout(seconds):
                while True:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise ClientGone
                    self._append(body, message.get("body", b""), limit)
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {seconds} seconds.") from None

    def _append(self, body: bytearray, piece: bytes, limit: int) -> None:
        body += piece
        self._held += len(piece)
        if len(body) > limit:
            raise _too_large(limit)
        if len(body) > SMALL_BODY and self._held > MAX_HELD:
            raise overloaded()


def _is_gzip(headers: dict[bytes, bytes]) -> bool:
    """Some clients put a character set into Content-Encoding, so only other compressions are refused."""
    encoding = headers.get(b"content-encoding", b"").decode("latin-1").lower()
    if encoding in ("br", "compress", "deflate", "zstd"):
        raise Refusal(415, f"The Content-Encoding {excerpt(encoding)} is not read. Send gzip, or a plain body.")
    return encoding in ("gzip", "x-gzip")


def _unpack(packed: bytearray, limit: int) -> bytes:
    """It stops one byte past the limit, however much the body would unpack to."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
            return file.read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal(400, "The Content-Encoding is gzip, but the body is not, or is damaged.") from None


def _too_large(limit: int) -> Refusal:
    return Refusal(413, f"The body is over the limit of {limit // 2**20} MB. Send less at a time.")
