"""What a job does with each row: the good ones are gathered into batches for the model, and the bad ones set aside."""

import json
import logging
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import sinai_spans
from sinai_spans.detector import Detector, open_detector
from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import writable
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Policy
from sinai_spans.tables.column_file import SentenceRow
from sinai_spans.tables.columns import has_text, listing
from sinai_spans.tables.reading import Posts, Selection, open_table, select_texts
from sinai_spans.tables.rows import FORMATS, SUFFIXES, BadRow, InputFormat, Shape, Table, place, suffix_of, to_json
from sinai_spans.tables.writing import open_output, write_table
from sinai_spans.text.masking import Mask

log = logging.getLogger(__name__)
Reject = Callable[[BadRow], None]

MAX_CHARACTERS = 2**22  # in the rows that are held at once
Item = Posts | BadRow

COLUMNS = ("file", "row", "line", "cause", "raw", "sheet_row")
RejectFrom = Callable[[str, BadRow], None]


@dataclass(frozen=True)
class InputChoice:
    """What the user said about the input. Each is found from the file if it is not given."""

    columns: tuple[str, ...] = ()
    form: InputFormat | None = None
    sheet: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Job:
    """An empty `form` keeps the input's format. With a `mask`, the text is replaced and no column is added."""

    form: str
    model: ModelChoice
    policy: Policy
    input: InputChoice
    mask: Mask | None = None
    verbatim: bool = False
    kinds: tuple[str, ...] = ()  # that the model scores, each of which has a column in a spreadsheet
    has_post_score: bool = True

    def open(self, path: Path) -> AbstractContextManager[Table]:
        choice = self.input
        is_header = has_text(*choice.columns)
        return open_table(
            path, is_header, choice.form, sheet=choice.sheet, encoding=choice.encoding, verbatim=self.verbatim
        )

    def select(self, table: Table) -> Selection:
        """Choose the table's posts, and say which they are."""
        selection = select_texts(table, self.input.columns)
        if FORMATS[table.form].write_table:  # the others have no columns to choose among
            sheet = "" if table.sheet is None else f" of the sheet {excerpt(table.sheet)}"
            noun = "columns" if selection.names[1:] else "column"
            log.info("%s: reading the %s %s%s.", table.source, noun, listing(selection.names), sheet)
        return selection

    def for_table(self, table: Table, *, to_file: bool) -> "Job":
        """This job, with its output's format settled."""
        if self.verbatim:
            if table.original is None:
                raise InputError(
                    f"--verbatim is for a file of CSV, TSV, JSON, JSONL or lines. {table.source} is not one."
                )
            if self.form not in ("", "text", table.form, SUFFIXES.get(suffix_of(table.source))):
                raise InputError(f"--verbatim keeps the input's format, {table.form}, so it cannot write {self.form}.")
            return replace(self, form=table.form)
        if self.form:
            return self
        own = FORMATS[table.form]
        if own.write_table and (to_file or not own.magic):
            return replace(self, form=own.name)
        return replace(self, form="text" if own.name == "lines" else "csv")

    def load(self, threads: int | None = None) -> Detector:
        """Open the model under the job's policy. Raises `InputError` if the mask names a label that it lacks."""
        detector = open_detector(replace(self.model, threads=threads or self.model.threads), self.policy)
        if self.mask:
            self.mask.check_labels(detector.labels)
        return detector

    def for_detector(self, detector: Detector) -> "Job":
        """This job, with the kinds that the detector scores. A header needs them before the first row has come."""
        if detector.threshold is None:
            return replace(self, has_post_score=False)
        if self.mask:
            return self
        return replace(self, kinds=tuple(detector.detect("Hello.").label_scores))

    def identity(self) -> list[object]:
        """All that a text's detection depends on."""
        return [sinai_spans.__version__, *self.model.identity(), *self.policy.identity()]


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


def _stop(source: str, row: BadRow) -> None:
    raise InputError(f"{place(source, row)}: {row.cause}. To set bad rows aside and go on, add --rejects FILE.")


@contextmanager
def rejecting(path: Path | None) -> Iterator[RejectFrom]:
    """A function that sets a bad row aside, to be written to `path` at the end. With no path, it stops the job."""
    if path is None:
        yield _stop
        return
    form = SUFFIXES.get(suffix_of(path.name), "jsonl")
    if form not in ("csv", "tsv", "json", "jsonl"):
        raise InputError(f"Rejects are written as JSONL, JSON, CSV or TSV, not as {form}.")
    writable(path)
    count = 0
    with tempfile.TemporaryFile("w+", encoding="ascii") as spool:

        def reject(source: str, row: BadRow) -> None:
            nonlocal count
            count += 1
            spool.write(to_json([source, row.number, row.line or None, row.cause, row.raw, row.sheet_row]) + "\n")

        yield reject
        spool.seek(0)
        records = ((dict(zip(COLUMNS, json.loads(line), strict=True)), dict[str, object]()) for line in spool)
        with open_output(path, form) as file:
            write_table(file, form, Shape({name: name for name in COLUMNS}), records)
    if count:
        log.warning("%s bad row(s) are in %s.", f"{count:,}", path)
