"""Giving up on a long post whose answer nobody wants any more, such as that of a client that has gone."""

from collections.abc import Callable
from contextvars import ContextVar

# Whoever calls a model may set this for its own thread.
is_wanted: ContextVar[Callable[[], bool]] = ContextVar("is_wanted", default=lambda: True)


class Cancelled(Exception):
    pass


def stop_if_unwanted() -> None:
    """A model calls this before each window."""
    if not is_wanted.get()():
        raise Cancelled
