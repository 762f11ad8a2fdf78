"""One client's connection, with the time limits that uvicorn lacks.

It is parsed by h11. uvicorn's other parser, httptools, drops the body of a request that offers an upgrade to HTTP/2,
and Java's client makes that offer by default.
"""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_HEAD = 2**16  # bytes
HEAD_SECONDS = 10
REPLY_SECONDS = 120


class BoundedConnection(H11Protocol):
    """Whenever no request is being answered, the client has a limited time to send the next one's headers."""

    _deadlines: tuple[asyncio.TimerHandle, ...] = ()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._set_deadlines()

    def connection_lost(self, exc: Exception | None) -> None:
        self._clear_deadlines()
        super().connection_lost(exc)

    def handle_events(self) -> None:
        super().handle_events()
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if is_answering:
            self._clear_deadlines()

    def on_response_complete(self) -> None:
        self._set_deadlines()
        super().on_response_complete()

    def _unsupported_upgrade_warning(self) -> None:
        """An offer to upgrade is declined by answering in HTTP/1.1, which deserves no line in the log."""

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
