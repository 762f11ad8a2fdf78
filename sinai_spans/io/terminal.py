"""What a terminal shows: users' text made safe, and progress, which elsewhere is a log line each minute."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


log = logging.getLogger(__name__)

# Controls, line separators, direction overrides and lone surrogates: a terminal would obey or choke on them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
LOG_SECONDS = 60


def printable(text: str) -> str:
    """The text with each such character spelt as its escape."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _has_bar() -> bool:
    return sys.stderr.isatty() and log.isEnabledFor(logging.INFO)


def _bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def progress(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of finished work."""
    if _has_bar():
        from rich.markup import escape

        with _bar() as bar:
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


@contextmanager
def stream_progress(*, shown: bool = True) -> Iterator[Callable[[int, float | None], None]]:
    """For posts whose number is not known. Call with each count of them, and the share of the input read if known."""
    with _bar() if shown and _has_bar() else nullcontext() as bar:
        task = bar.add_task("Tagging", total=None) if bar else None
        began = logged = time.monotonic()
        count = 0

        def advance(amount: int, share: float | None) -> None:
            nonlocal count, logged
            count += amount
            now = time.monotonic()
            if bar and task is not None:
                bar.update(task, description=f"{count:,} posts", total=1 if share else None, completed=share)
            elif shown and now - logged >= LOG_SECONDS:
                logged = now
                left = f", {share:.0%}, {clock((now - began) * (1 - share) / share)} left" if share else ""
                log.info("%s posts%s", f"{count:,}", left)

        yield advance
