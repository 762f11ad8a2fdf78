"""What a job does with each row: the good ones are gathered into batches for the model, and the bad ones set aside."""

import json
import logging
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import sinai_spans
from sinai_spans.corpus import standoff, tokens
from sinai_spans.corpus.labelled import LabelledTable, PostRow
from sinai_spans.corpus.reading import format_at
from sinai_spans.detector import Detector, open_detector
from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import writable
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Policy
from sinai_spans.spans import Detection, Post, TokenizedText
from sinai_spans.tables.column_file import SentenceRow
from sinai_spans.tables.columns import has_text, listing
from sinai_spans.tables.reading import Posts, Selection, open_table, select_texts
from sinai_spans.tables.rows import (
    FORMATS,
    SUFFIXES,
    BadRow,
    Expected,
    InputFormat,
    Row,
    Shape,
    Table,
    refuse_row,
    suffix_of,
    to_json,
)
from sinai_spans.tables.writing import open_output, write_table
from sinai_spans.text.masking import Mask

log = logging.getLogger(__name__)
Reject = Callable[[BadRow], None]
Detect = Callable[[Sequence[str]], Iterable[Detection]]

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

    def names_a_corpus(self, path: Path) -> bool:
        """Whether the path is a whole corpus that is no table, such as brat's. A lone `comments.csv` is not one."""
        corpus_format = None if self.form else format_at(path)
        return corpus_format is not None and (path.is_file() or all(map(Path.is_file, corpus_format.files(path))))

    @contextmanager
    def open(self, path: Path, *, as_corpus: bool = True, verbatim: bool = False) -> Iterator[Table]:
        """Open a file of posts. With `as_corpus`, a labelled corpus gives the posts that `evaluate` reads in it."""
        corpus_format = format_at(path) if as_corpus and self.names_a_corpus(path) else None
        if corpus_format:
            others = set(filter(Path.is_file, path.rglob("*"))) - set(corpus_format.files(path))
            if others:
                names = listing(str(file.relative_to(path)) for file in sorted(others))
                log.warning("%s is read as a corpus of %s, which leaves out %s.", path, corpus_format.name, names)
            yield LabelledTable.of_posts(corpus_format.read(path), str(path)).table
            return
        expects: Expected = "table" if self.columns else "posts"
        options = {"sheet": self.sheet, "encoding": self.encoding, "verbatim": verbatim, "expects": expects}
        with open_table(path, has_text(*self.columns), self.form, **options) as table:
            if as_corpus and not self.form:
                table = standoff.as_articles(table)
            yield tokens.with_texts(table) if as_corpus and not self.columns else table

    def posts_in(self, path: Path) -> list[Post]:
        """Read all the posts that `detect` would."""
        with self.open(path) as table:
            items = select_texts(table, self.columns).posts(table.rows)
            rows = good_rows(items, partial(refuse_row, table.source))
            return [post_of(text, posts.row) for posts in rows for text in posts.texts.values()]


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
        """`mask` gives a file back in its own form, so it takes none for a corpus."""
        return self.input.open(path, as_corpus=self.mask is None, verbatim=self.verbatim)

    def has_files_in(self, path: Path) -> bool:
        """Whether the path is a folder whose files are read one by one, and not as one corpus."""
        return path.is_dir() and (self.mask is not None or not self.input.names_a_corpus(path))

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
    """What the model is to read. `detect` keeps a corpus's tokens, and `mask` hides whatever it can find."""
    if job.mask:
        return [text for posts in batch for text in posts.texts.values()]
    posts = [post_of(text, each.row) for each in batch for text in each.texts.values()]
    return [
        post.text if post.tokens is None else TokenizedText.of(post.text, post.tokens, post.neighbours)
        for post in posts
    ]


def post_of(text: str, row: Row) -> Post:
    """A text of a row as a post, with the corpus's tokens if it has any."""
    if isinstance(row, PostRow) and row.post.text == text:
        return row.post
    if isinstance(row, SentenceRow):
        post = Post(text, tokens=row.tokens, neighbours=row.neighbours)
        if row.layout.kind != "offsets" or tokens.has_own_tokens(post):
            return post
    return Post(text)


@contextmanager
def rejecting(path: Path | None) -> Iterator[RejectFrom]:
    """A function that sets a bad row aside, to be written to `path` at the end. With no path, it stops the job."""
    if path is None:
        yield partial(refuse_row, advice=" To set bad rows aside and go on, add --rejects FILE.")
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
