"""Rows gathered into batches for the model."""

import threading
from collections.abc import Iterable, Iterator

from sinai_spans.jobs.job import Job, Reject
from sinai_spans.tables.rows import BadRow
from sinai_spans.tables.selection import Posts
from sinai_spans.tables.token_lines import SentenceRow

MAX_CHARACTERS = 2**22  # in the rows that are held at once
Item = Posts | BadRow


class _Batch:
    def __init__(self, max_rows: int) -> None:
        self.items: list[Item] = []
        self._characters = 0
        self._max_rows = max_rows

    def add(self, item: Item) -> None:
        self.items.append(item)
        if isinstance(item, BadRow):
            self._characters += len(item.raw)
        else:
            self._characters += max(item.row.size, *map(len, item.texts.values()), 0)

    def is_full(self) -> bool:
        return len(self.items) == self._max_rows or self._characters > MAX_CHARACTERS

    def take(self) -> list[Item]:
        items = self.items
        self.items = []
        self._characters = 0
        return items


def batches(items: Iterable[Item], max_rows: int) -> Iterator[list[Item]]:
    """Batches of `max_rows` rows, or of fewer where the rows are very long."""
    batch = _Batch(max_rows)
    for item in items:
        batch.add(item)
        if batch.is_full():
            yield batch.take()
    if batch.items:
        yield batch.take()


def live_batches(items: Iterable[Item], max_rows: int) -> Iterator[list[Item]]:
    """For a pipe: each batch is whatever has arrived, so that no row waits for later ones. A thread reads ahead."""
    batch = _Batch(max_rows)
    changed = threading.Condition()
    ending: list[BaseException | None] = []  # once the reading has ended, its error or None

    def read() -> None:
        error = None
        try:
            for item in items:
                with changed:
                    changed.wait_for(lambda: not batch.is_full())
                    batch.add(item)
                    changed.notify()
        except BaseException as caught:  # the thread that takes the batches raises it
            error = caught
        with changed:
            ending.append(error)
            changed.notify()

    threading.Thread(target=read, daemon=True).start()
    while True:
        with changed:
            changed.wait_for(lambda: batch.items or ending)
            arrived = batch.take()
            changed.notify()
        if not arrived:
            break
        yield arrived
    if ending[0]:
        raise ending[0]


def good_rows(items: Iterable[Item], reject: Reject) -> Iterator[Posts]:
    """The rows that could be read. Each other goes to `reject`."""
    for item in items:
        if isinstance(item, BadRow):
            reject(item)
        else:
            yield item


def texts_of(batch: Iterable[Posts], job: Job) -> list[str]:
    """What the model is to read. `detect` keeps a column file's tokens, and `mask` hides whatever it can find."""
    texts = []
    for posts in batch:
        if isinstance(posts.row, SentenceRow) and job.mask is None:
            texts.append(posts.row.text_for_model())
        else:
            texts.extend(posts.texts.values())
    return texts
