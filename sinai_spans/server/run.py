"""Opens the port, and serves on it from this process or from workers."""

import logging
import socket

from sinai_spans.errors import InputError
from sinai_spans.server.options import ServerOptions

log = logging.getLogger(__name__)


def run_server(options: ServerOptions, host: str, port: int) -> None:
    """Serve until SIGTERM or Ctrl-C. Raises `InputError` if the port or the model cannot be opened."""
    listener = _listen(host, port)

    def announce() -> None:
        log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])

    if options.workers > 1:
        from sinai_spans.server.workers import run_workers

        run_workers(options, listener, announce)
    else:
        from sinai_spans.server.process import ServerProcess

        server = ServerProcess(options)
        announce()
        server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
