"""A fork waits for the detections that other threads are running.

A child process has only the thread that forked. A lock that another thread held at that moment, in onnxruntime or in
a tokenizer, would stay locked for good, and the child's first detection would hang.
"""

# These two take locks of their own before a fork, which a running detection may need. The handler that is registered
# last runs first, so they are imported before ours is registered.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ForkGuard:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._detecting: list[int] = []  # the threads that are inside `delaying`
        self._forking: set[int] = set()

    @contextmanager
    def delaying(self) -> Iterator[None]:
        """No other thread forks during this block. A waiting fork goes first, so that a busy program can fork."""
        thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: not self._forking or thread in self._detecting)
            self._detecting.append(thread)
        try:
            yield
        finally:
            with self._changed:
                self._detecting.remove(thread)
                self._changed.notify_all()

    def before_fork(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._forking.add(thread)
            self._changed.wait_for(lambda: set(self._detecting) <= self._forking)

    def in_parent(self) -> None:
        with self._changed:
            self._forking.discard(threading.get_ident())
            self._changed.notify_all()

    def in_child(self) -> None:
        self._changed = threading.Condition()
        self._forking = set()
        self._detecting = [thread for thread in self._detecting if thread == threading.get_ident()]


FORKS = ForkGuard()
if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(before=FORKS.before_fork, after_in_parent=FORKS.in_parent, after_in_child=FORKS.in_child)
