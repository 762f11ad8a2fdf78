"""One client's connection, with the bounds that uvicorn lacks."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD = 2**16
HEAD_SECONDS = 10
REPLY_SECONDS = 120


class BoundedConnection(HttpToolsProtocol):
    """Whenever no request is being answered, the client has a limited time and space for the next one's headers."""

    _head_bytes, _in_head = 0, True
    _deadlines: tuple[asyncio.TimerHandle, ...] = ()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._set_deadlines()

    def connection_lost(self, exc: Exception | None) -> None:
        self._clear_deadlines()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._in_head and self._head_bytes > MAX_HEAD:
            self.send_400_response("The headers are too large.")
            return
        self._head_bytes += len(data)
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._in_head = False
        self._clear_deadlines()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes, self._in_head = 0, True
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline:
            self._set_deadlines()
        super().on_response_complete()

    def _set_deadlines(self) -> None:
        """Closing waits until the client has read the last reply, and aborting does not."""
        self._clear_deadlines()
        self._deadlines = (
            self.loop.call_later(HEAD_SECONDS, self.transport.close),
            self.loop.call_later(REPLY_SECONDS, self.transport.abort),
        )

    def _clear_deadlines(self) -> None:
        for deadline in self._deadlines:
            deadline.cancel()
