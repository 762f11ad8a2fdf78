"""The application on uvicorn."""

import logging
import mimetypes
import signal
import socket
import sys

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from sinai_spans.errors import InputError
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Policy
from sinai_spans.server.access import Access
from sinai_spans.server.app import create_app

log = logging.getLogger(__name__)
MAX_HEAD = 2**16


class _BoundedHead(HttpToolsProtocol):
    """httptools would buffer headers without end."""

    _head_bytes, _in_head = 0, True

    def data_received(self, data: bytes) -> None:
        if self._in_head and self._head_bytes > MAX_HEAD:
            self.send_400_response("The headers are too large.")
            return
        self._head_bytes += len(data)
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._in_head = False
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes, self._in_head = 0, True
        super().on_message_complete()


def run_server(model: ModelChoice, policy: Policy, host: str, port: int, access: Access, max_queue: int) -> None:
    """SIGTERM or Ctrl-C closes the port, finishes the accepted requests, and returns."""
    app = create_app(model, policy, access, max_queue)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for name in ("sinai_spans.formats", "sinai_spans.io.streams"):  # their warnings quote from uploaded files
        logging.getLogger(name).setLevel(logging.ERROR)
    mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and browsers then refuse a module
    sys.setswitchinterval(0.001)  # a long post's Python must not keep the event loop waiting
    # An access log would hold every `?key=`.
    config = uvicorn.Config(app, http=_BoundedHead, ws="none", log_config=None, access_log=False, server_header=False)
    server = uvicorn.Server(config)
    signal.signal(signal.SIGTERM, server.handle_exit)  # uvicorn sends itself the signal again when it has finished
    log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
    server.run([listener])
