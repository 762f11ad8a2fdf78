"""What a terminal shows: users' text made safe, and progress, which elsewhere is a log line each minute."""

import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

log = logging.getLogger(__name__)

# Controls, line separators, direction overrides and lone surrogates: a terminal would obey or choke on them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
LOG_SECONDS = 60


def printable(text: str) -> str:
    """The text with each such character spelt as its escape."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Progress:
    """Call it with each amount of finished work and, where the total is not known, the share that is now done."""

    def __init__(self, description: str, total: int | None, done: int, bar: "rich.progress.Progress | None") -> None:
        self._description = description
        self._total = total
        self._done = done
        self._share_before = done / total if total else 0.0
        self._bar = bar
        self._task = bar.add_task(description, total=total, completed=done) if bar else None
        self._began = self._logged = time.monotonic()

    def __call__(self, amount: int, share: float | None = None) -> None:
        self._done += amount
        count = f"{self._done:,}"
        if self._total:
            share = self._done / self._total
            count += f" of {self._total:,}"
        now = time.monotonic()
        if self._bar and self._task is not None:
            description = f"{self._description}: {count}"
            self._bar.update(self._task, description=description, total=1 if share else None, completed=share)
        elif now - self._logged >= LOG_SECONDS:
            self._logged = now
            if share and share > self._share_before:
                count += f", {clock((now - self._began) * (1 - share) / (share - self._share_before))} left"
            log.info("%s: %s", self._description, count)


@contextmanager
def progress(description: str, total: int | None = None, done: int = 0) -> Iterator[Progress]:
    """Show how far some work has come."""
    if not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        yield Progress(description, total, done, None)
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(
        console=rich.console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        yield Progress(description, total, done, bar)
