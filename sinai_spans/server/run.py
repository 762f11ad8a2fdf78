"""Opens the port, and serves on it from this process or from workers, each with its own copy of the model."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from prometheus_client.multiprocess import mark_process_dead

from sinai_spans.errors import InputError
from sinai_spans.server.options import ServerOptions
from sinai_spans.server.replies import SHARED_FOLDER

log = logging.getLogger(__name__)


def run_server(options: ServerOptions, host: str, port: int) -> None:
    """Serve until SIGTERM or Ctrl-C. Raises `InputError` if the port or the model cannot be opened."""
    listener = _listen(host, port)

    def announce() -> None:
        log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])

    if options.workers > 1:
        run_workers(options, listener, announce)
    else:
        from sinai_spans.server.app import ServerProcess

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


class _Worker:
    def __init__(self, options: ServerOptions, listener: socket.socket) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, its_end = context.Pipe()
        self.process = context.Process(target=_work, args=(options, listener, its_end))
        self.process.start()

    def wait_until_ready(self) -> None:
        try:
            problem = self._pipe.recv()
        except EOFError:
            problem = "A worker ended while it opened the model. If memory ran out, use fewer --workers."
        if problem:
            raise InputError(problem)


def run_workers(options: ServerOptions, listener: socket.socket, announce: Callable[[], None]) -> None:
    """A worker that dies is replaced. Under uvicorn's own supervisor, the workers would outlive a killed parent."""
    workers: list[_Worker] = []
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="sinai-spans-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        try:
            workers.extend(_Worker(options, listener) for _ in range(options.workers))
            for worker in workers:
                worker.wait_until_ready()
            announce()
            while True:
                _replace_next_to_end(workers, options, listener)
        finally:
            listener.close()
            for worker in workers:
                worker.process.terminate()
            for worker in workers:
                worker.process.join()


def _replace_next_to_end(workers: list[_Worker], options: ServerOptions, listener: socket.socket) -> None:
    sentinels = [worker.process.sentinel for worker in workers]
    index = sentinels.index(wait(sentinels)[0])  # type: ignore[arg-type]
    ended = workers[index].process
    ended.join()
    mark_process_dead(ended.pid)
    log.warning("A worker ended with status %s. Starting another.", ended.exitcode)
    workers[index] = _Worker(options, listener)
    workers[index].wait_until_ready()


def _work(options: ServerOptions, listener: socket.socket, parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which reports it
    from sinai_spans.server.app import ServerProcess

    try:
        server = ServerProcess(options)
    except InputError as error:
        parent.send(str(error))
        return

    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            parent.recv()
        server.should_exit = True

    parent.send(None)
    threading.Thread(target=end_with_parent, daemon=True).start()
    server.run([listener])
