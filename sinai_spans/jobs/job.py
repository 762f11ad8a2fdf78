"""A table streamed through a detector to one output. Its good rows go in batches, and its bad ones are set aside.

A journal lets a stopped job go on where it was. The output is always written anew, from the input and the journal, so
no format needs to be appended to.
"""

import hashlib
import json
import logging
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from queue import Queue
from typing import IO

from pydantic import TypeAdapter, ValidationError

import sinai_spans
from sinai_spans.corpus import standoff, tokens
from sinai_spans.corpus.labelled import LabelledTable, PostRow
from sinai_spans.corpus.reading import format_at
from sinai_spans.detector import open_detector
from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import beside, naming, sole_writer, writable
from sinai_spans.io.terminal import progress
from sinai_spans.jobs.masking import Detect, OtherColumns, write_masked
from sinai_spans.jobs.output import DetectionWriter, Reject, RowResult, SourceTable
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Policy
from sinai_spans.spans import Detection, Post, Span, TokenizedText
from sinai_spans.tables.column_file import SentenceRow
from sinai_spans.tables.columns import has_text, listing
from sinai_spans.tables.reading import Posts, open_table, select_texts, watched
from sinai_spans.tables.rows import FORMATS, SUFFIXES, BadRow, Expected, Row, Shape, Table, refuse_row, suffix_of
from sinai_spans.tables.writing import open_output, write_table
from sinai_spans.text.masking import Mask

log = logging.getLogger(__name__)
Item = Posts | BadRow

BATCH_ROWS = 512
BATCH_CHARACTERS = 2**22
LONG_ROW = 2**15  # characters
WORTH_KEEPING = 5.0  # seconds of work, under which a stopped job leaves no journal
REJECT_COLUMNS = ("file", "row", "line", "cause", "raw", "sheet_row")
_DETECTION = TypeAdapter(Detection)


@dataclass(frozen=True)
class InputChoice:
    """What the user said about the input. Each is found from the file if it is not given."""

    columns: tuple[str, ...] = ()
    form: str | None = None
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
            rows = _good_rows(items, partial(refuse_row, table.source))
            return [_post_of(text, posts.row) for posts in rows for text in posts.texts.values()]


@dataclass(frozen=True)
class Job:
    """An empty `form` keeps the input's format. With a `mask`, the text is replaced and no column is added."""

    form: str
    model: ModelChoice
    policy: Policy
    input: InputChoice
    mask: Mask | None = None
    verbatim: bool = False

    def open(self, path: Path) -> AbstractContextManager[Table]:
        """`mask` gives a file back in its own form, so it takes none for a corpus."""
        return self.input.open(path, as_corpus=self.mask is None, verbatim=self.verbatim)

    def has_files_in(self, path: Path) -> bool:
        """Whether the path is a folder whose files are read one by one, and not as one corpus."""
        return path.is_dir() and (self.mask is not None or not self.input.names_a_corpus(path))

    def select(self, table: Table) -> tuple[SourceTable, Iterator[Item]]:
        """Choose the table's posts, say which they are, and give its rows with them."""
        selection = select_texts(table, self.input.columns)
        if FORMATS[table.form].write_table:  # the others have no columns to choose among
            sheet = "" if table.sheet is None else f" of the sheet {excerpt(table.sheet)}"
            noun = "columns" if selection.names[1:] else "column"
            log.info("%s: reading the %s %s%s.", table.source, noun, listing(selection.names), sheet)
        origin = SourceTable(table.source, table.form, table.shape, selection, table.original)
        return origin, watched(table, selection, copies=self.mask is not None)

    def output_form(self, table: Table, *, to_file: bool) -> str:
        """The format in which the table is written."""
        if self.verbatim:
            if table.original is None:
                raise InputError(
                    f"--verbatim is for a file of CSV, TSV, JSON, JSONL or lines. {table.source} is not one."
                )
            if self.form not in ("", "text", table.form, SUFFIXES.get(suffix_of(table.source))):
                raise InputError(f"--verbatim keeps the input's format, {table.form}, so it cannot write {self.form}.")
            return table.form
        if self.form:
            return self.form
        own = FORMATS[table.form]
        if own.write_table and (to_file or not own.magic):
            return table.form
        return "text" if table.form == "lines" else "csv"

    def identity(self) -> list[object]:
        """All that a text's detection depends on."""
        return [sinai_spans.__version__, *self.model.identity(), *self.policy.identity()]


class Worker:
    """Opens a job's model once, and writes rows with what it finds. Raises `InputError` for a bad model or label."""

    def __init__(self, job: Job, threads: int | None = None) -> None:
        self.job = job
        detector = open_detector(replace(job.model, threads=threads or job.model.threads), job.policy)
        self.detect: Detect = detector.detect_many
        self._other_columns = OtherColumns(detector.detect_many)
        if job.mask:
            job.mask.check_labels(detector.labels)
        else:
            self._writer = DetectionWriter.of(detector)

    def write(
        self,
        file: IO[bytes],
        form: str,
        origin: SourceTable,
        row_batches: Iterable[list[Item]],
        reject: Reject,
        after_batch: Callable[[int], None],
    ) -> None:
        """Detect and write. `after_batch` is called with a batch's number of posts, once their results are written."""
        mask = self.job.mask

        def results() -> Iterator[RowResult]:
            for batch in row_batches:
                rows = list(_good_rows(batch, reject))
                if mask and form != "text":  # Text has no other columns.
                    self._other_columns.check(mask, origin, rows)
                # `detect` keeps a corpus's tokens, and `mask` hides whatever it can find.
                texts = [text if mask else _tokenized(text, each.row) for each in rows for text in each.texts.values()]
                detections = iter(self.detect(texts))
                for posts in rows:
                    yield RowResult(posts.row, {location: next(detections) for location in posts.texts})
                after_batch(len(texts))

        if mask:
            write_masked(file, form, origin, results(), reject, mask, verbatim=self.job.verbatim)
        else:
            self._writer.write(file, form, origin, results(), reject)


def run_table(job: Job, table: Table, output: Path | None, rejects: Path | None) -> None:
    """Run a job on one table.

    Args:
        job: What to do with each row.
        table: The open input.
        output: The file to write, which appears when it is whole. None stands for stdout.
        rejects: The file for bad rows. Without one, the first raises `InputError`.
    """
    form = job.output_form(table, to_file=output is not None)
    origin, items = job.select(table)
    worker = Worker(job)
    with ExitStack() as stack:
        scratch = None
        if output:
            target = writable(output)
            stack.enter_context(sole_writer(target))
            worker.detect = stack.enter_context(_journalled(target, job.identity(), worker.detect))
            scratch = beside(target, "part")
        file = stack.enter_context(open_output(output, form, scratch=scratch))
        reject = partial(stack.enter_context(rejecting(rejects)), table.source)
        is_on_terminal = output is None and sys.stdout.isatty()
        advance = None if is_on_terminal else stack.enter_context(progress("Posts"))

        def after_batch(count: int) -> None:
            if advance:
                advance(count, table.share_read())
            if output is None:
                file.flush()

        row_batches = _live_batches(items) if table.is_live else batches(items, BATCH_ROWS)
        worker.write(file, form, origin, row_batches, reject, after_batch)


def batches(items: Iterable[Item], max_rows: int, pipe: Queue[Item | None] | None = None) -> Iterator[list[Item]]:
    """Batches of `max_rows` rows. One ends early where its rows are very long, or where the `pipe` runs empty."""
    batch = []
    characters = 0
    for item in items:
        batch.append(item)
        characters += _size(item)
        if len(batch) == max_rows or characters > BATCH_CHARACTERS or (pipe and pipe.empty()):
            yield batch
            batch = []
            characters = 0
    if batch:
        yield batch


def _size(item: Item) -> int:
    return len(item.raw) if isinstance(item, BadRow) else max(item.row.size, *map(len, item.texts.values()), 0)


def _live_batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """For a pipe: each batch is whatever has arrived, so that no row waits for later ones. A thread reads ahead."""
    arrived: Queue[Item | None] = Queue(BATCH_ROWS)
    errors: list[BaseException] = []

    def read() -> None:
        try:
            for item in items:
                arrived.put(item)
                if _size(item) > LONG_ROW:  # A queue of these would fill the memory.
                    arrived.join()
        except BaseException as error:
            errors.append(error)
        arrived.put(None)

    def take() -> Item | None:
        item = arrived.get()
        arrived.task_done()
        return item

    threading.Thread(target=read, daemon=True).start()
    yield from batches(iter(take, None), BATCH_ROWS, arrived)
    if errors:
        raise errors[0]


def _good_rows(items: Iterable[Item], reject: Reject) -> Iterator[Posts]:
    """The rows that could be read. Each other goes to `reject`."""
    for item in items:
        if isinstance(item, BadRow):
            reject(item)
        else:
            yield item


def _post_of(text: str, row: Row) -> Post:
    """A text of a row as a post, with the corpus's tokens if it has any."""
    if isinstance(row, PostRow) and row.post.text == text:
        return row.post
    if isinstance(row, SentenceRow):
        post = Post(text, tokens=row.tokens, neighbours=row.neighbours)
        if row.layout.kind != "offsets" or tokens.has_own_tokens(post):
            return post
    return Post(text)


def _tokenized(text: str, row: Row) -> str:
    post = _post_of(text, row)
    return text if post.tokens is None else TokenizedText.of(text, post.tokens, post.neighbours)


@contextmanager
def rejecting(path: Path | None) -> Iterator[Callable[[str, BadRow], None]]:
    """A function that sets a file's bad row aside, to be written to `path` at the end. Without one it stops the job."""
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
            cells = (source, row.number, row.line or None, row.cause, row.raw, row.sheet_row)
            print(json.dumps(dict(zip(REJECT_COLUMNS, cells, strict=True))), file=spool)

        yield reject
        spool.seek(0)
        shape = Shape({name: name for name in REJECT_COLUMNS})
        with open_output(path, form) as file:
            write_table(file, form, shape, ((json.loads(line), {}) for line in spool))
    if count:
        log.warning("%s bad row(s) are in %s.", f"{count:,}", path)


@contextmanager
def _journalled(output: Path, identity: list[object], detect: Detect) -> Iterator[Detect]:
    """`detect` with a journal, which is deleted when the block ends without an error.

    `identity` is all that a detection depends on. A journal that was kept under another is discarded.
    """
    path = beside(output, "journal")
    began = time.monotonic()
    path.touch()
    with naming(output), path.open("r+b") as file:
        journal = _Journal(file, identity, detect)
        try:
            yield journal.detect
        except BaseException:
            if journal.is_resumed or time.monotonic() - began > WORTH_KEEPING:
                log.info("Stopped. A run with the same output and model goes on from here.")
            else:
                file.close()
                path.unlink()
            raise
    path.unlink()


class _Journal:
    """Under its header, each line holds a text's hash and then its detection, without any of the text."""

    def __init__(self, file: IO[bytes], identity: list[object], detect: Detect) -> None:
        self._file = file
        self._detect = detect
        self._recalled = 0
        header = json.dumps(identity).encode() + b"\n"
        stored = file.readline(len(header))
        self.is_resumed = stored == header
        if not self.is_resumed:
            if stored:
                log.warning("The journal is of another version, or another model or policy. The job starts again.")
            file.seek(0)
            file.truncate()
            file.write(header)

    def detect(self, texts: Sequence[str]) -> list[Detection]:
        """The detections of the job's next texts: first those that the journal holds, and then new ones."""
        detections = list(self._recall(texts))
        for detection in self._detect(texts[len(detections) :]):
            self._file.write(_hash(detection.text) + _DETECTION.dump_json(_with_text(detection, "")) + b"\n")
            detections.append(detection)
        self._file.flush()
        return detections

    def _recall(self, texts: Sequence[str]) -> Iterator[Detection]:
        """The journal is cut off at the first line that is missing, unfinished or of another text."""
        for text in texts:
            position = self._file.tell()
            detection = _stored_detection(self._file.readline(), text)
            if detection is None:
                self._file.seek(position)
                self._file.truncate()
                if self._recalled:
                    log.info("Resuming after %s posts that were already done.", f"{self._recalled:,}")
                self._recalled = 0
                return
            self._recalled += 1
            yield detection


def _stored_detection(line: bytes, text: str) -> Detection | None:
    text_hash = _hash(text)
    if not line.startswith(text_hash) or not line.endswith(b"\n"):
        return None
    try:
        return _with_text(_DETECTION.validate_json(line.removeprefix(text_hash)), text)
    except ValidationError:
        return None


def _with_text(detection: Detection, text: str) -> Detection:
    def quoting(spans: Iterable[Span]) -> tuple[Span, ...]:
        return tuple(replace(span, text=text[span.start : span.end]) for span in spans)

    return replace(detection, text=text, spans=quoting(detection.spans), inner_spans=quoting(detection.inner_spans))


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest().encode()
