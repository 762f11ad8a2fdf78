"""Progress with time left: a bar on a terminal, a log line each minute elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

log = logging.getLogger(__name__)
LOG_SECONDS = 60


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def progress(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of finished work."""
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(description), total=total, completed=done)
            yield lambda amount: bar.advance(task, amount)
        return

    began = logged = time.monotonic()
    count = 0

    def advance(amount: int) -> None:
        nonlocal count, logged
        count += amount
        now = time.monotonic()
        if count and now - logged >= LOG_SECONDS:
            logged = now
            left = (now - began) / count * (total - done - count)
            log.info("%s: %d of %d, %s left", description, done + count, total, clock(left))

    yield advance
