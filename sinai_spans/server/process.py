"""The application on uvicorn, in one process."""

import logging
import mimetypes
import os
import signal
import sys
import threading
from socket import socket

import uvicorn

from sinai_spans.server.app import create_app
from sinai_spans.server.connection import MAX_HEAD, BoundedConnection
from sinai_spans.server.options import ServerOptions

log = logging.getLogger(__name__)
_LOGS_THAT_QUOTE_UPLOADS = ("sinai_spans.tables", "sinai_spans.corpus.formats", "sinai_spans.io")


class ServerProcess(uvicorn.Server):
    """SIGTERM or Ctrl-C closes the port, finishes the accepted requests, and makes `run` return."""

    def __init__(self, options: ServerOptions) -> None:
        app = create_app(options)
        config = uvicorn.Config(
            app,
            http=BoundedConnection,
            h11_max_incomplete_event_size=MAX_HEAD,
            ws="none",
            log_config=None,
            access_log=False,  # which would hold every `?key=`
            server_header=False,
        )
        super().__init__(config)
        self._shutdown_seconds = options.shutdown_seconds
        for name in _LOGS_THAT_QUOTE_UPLOADS:
            logging.getLogger(name).setLevel(logging.ERROR)
        mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and browsers then refuse a module
        sys.setswitchinterval(0.001)  # a long post's Python must not keep the event loop waiting
        signal.signal(signal.SIGTERM, self.handle_exit)  # uvicorn sends itself the signal again when it has finished

    async def shutdown(self, sockets: list[socket] | None = None) -> None:
        deadline = threading.Timer(self._shutdown_seconds, self._give_up)
        deadline.daemon = True
        deadline.start()
        await super().shutdown(sockets)

    def _give_up(self) -> None:
        """Neither a client that does not read nor a thread that is busy can be made to end, and nothing is unsaved."""
        log.warning("Stopped after %g seconds, before every reply was sent.", self._shutdown_seconds)
        os._exit(0)
