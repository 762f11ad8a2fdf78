"""One table, streamed through a detector to one output, with a journal so that a stopped job goes on where it was.

The output is always written anew, from the input and the journal, so no format needs to be appended to. Each entry
carries its text's hash in place of the text. From the first row that has changed, the journal is discarded.
"""

import hashlib
import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import IO, Any

from sinai_spans.io.files import beside, naming, sole_writer, writable
from sinai_spans.io.terminal import progress
from sinai_spans.jobs.job import Detect, Item, Job, Reject, batches, good_rows, live_batches, rejecting, texts_of
from sinai_spans.jobs.masking import OtherColumns, write_masked
from sinai_spans.jobs.output import RowResult, SourceTable, paired, write_detections
from sinai_spans.spans import Detection, Span
from sinai_spans.tables.reading import watched
from sinai_spans.tables.rows import Table
from sinai_spans.tables.writing import open_output

log = logging.getLogger(__name__)

BATCH_ROWS = 512
FORMAT_VERSION = 3
MAX_HEADER_BYTES = 2**16
WORTH_KEEPING = 5.0  # seconds of work
_STORED_FIELDS = [field.name for field in fields(Detection) if field.name != "text"]
_SPAN_FIELDS = ("spans", "inner_spans")


def run_table(job: Job, table: Table, output: Path | None, rejects: Path | None) -> None:
    """Run a job on one table.

    Args:
        job: What to do with each row.
        table: The open input.
        output: The file to write, which appears when it is whole. None stands for stdout.
        rejects: The file for bad rows. Without one, the first raises `InputError`.
    """
    job = job.for_table(table, to_file=output is not None)
    origin = SourceTable(table.source, table.form, table.shape, job.select(table), table.original)
    detector = job.load()
    job = job.for_detector(detector)
    detect: Detect = detector.detect_many
    with ExitStack() as stack:
        scratch = None
        if output:
            target = writable(output)
            stack.enter_context(sole_writer(target))
            detect = stack.enter_context(journalled(target, job.identity(), detect))
            scratch = beside(target, "part")
        file = stack.enter_context(open_output(output, job.form, scratch=scratch))
        reject = partial(stack.enter_context(rejecting(rejects)), table.source)
        is_on_terminal = output is None and sys.stdout.isatty()
        advance = None if is_on_terminal else stack.enter_context(progress("Posts"))

        def after_batch(count: int) -> None:
            if advance:
                advance(count, table.share_read())
            if output is None:
                file.flush()

        others = OtherColumns(job, detector.detect_many)
        write_batches(file, job, origin, table_batches(job, table, origin), detect, others, reject, after_batch)


def table_batches(job: Job, table: Table, origin: SourceTable, max_rows: int = 0) -> Iterator[list[Item]]:
    """A table's rows with their posts, in batches of `max_rows`, or else of `BATCH_ROWS`."""
    items = watched(table, origin.selection, copies=job.mask is not None)
    in_batches = live_batches if table.is_live and not max_rows else batches
    return in_batches(items, max_rows or BATCH_ROWS)


def write_batches(
    file: IO[bytes],
    job: Job,
    origin: SourceTable,
    row_batches: Iterable[list[Item]],
    detect: Detect,
    others: OtherColumns,
    reject: Reject,
    after_batch: Callable[[int], None],
) -> None:
    """Detect and write. `after_batch` is called with a batch's number of posts, once their results are written."""

    def results() -> Iterator[RowResult]:
        for batch in row_batches:
            rows = list(good_rows(batch, reject))
            texts = texts_of(rows, job)
            others.check(origin, rows)
            yield from paired(rows, detect(texts))
            after_batch(len(texts))

    write = write_masked if job.mask else write_detections
    write(file, job, origin, results(), reject)


class Journal:
    """Gives the detections that its file holds, and then makes new ones and appends them."""

    def __init__(self, file: IO[bytes], identity: list[object], detect: Detect) -> None:
        self._file = file
        self._detect = detect
        self._recalled = 0
        header = json.dumps({"format_version": FORMAT_VERSION, "job": identity}).encode() + b"\n"
        stored = file.readline(MAX_HEADER_BYTES)
        self.is_resumed = stored == header
        self._is_reading = self.is_resumed
        if not self.is_resumed:
            if stored:
                log.warning("The journal is of another version, or another model or policy. The job starts again.")
            self._cut(0)
            file.write(header)

    def detect(self, texts: Sequence[str]) -> list[Detection]:
        """The detections of the job's next texts."""
        detections = list(self._recall(texts))
        for detection in self._detect(texts[len(detections) :]):
            self._file.write(json.dumps(_entry(detection)).encode() + b"\n")
            detections.append(detection)
        self._file.flush()
        return detections

    def _recall(self, texts: Sequence[str]) -> Iterator[Detection]:
        """The stored detections, up to the first entry that is missing, unfinished or of another text."""
        if not self._is_reading:
            return
        for text in texts:
            position = self._file.tell()
            detection = _stored_detection(self._file.readline(), text)
            if detection is None:
                self._cut(position)
                if self._recalled:
                    log.info("Resuming after %s posts that were already done.", f"{self._recalled:,}")
                return
            self._recalled += 1
            yield detection

    def _cut(self, position: int) -> None:
        self._is_reading = False
        self._file.seek(position)
        self._file.truncate()


def _entry(detection: Detection) -> list[object]:
    """The text's hash, and then every other field of the detection."""
    values = {name: getattr(detection, name) for name in _STORED_FIELDS}
    for name in _SPAN_FIELDS:
        values[name] = [(span.start, span.end, span.score, span.label, span.decided_by) for span in values[name]]
    return [_hash(detection.text), *values.values()]


def _stored_detection(line: bytes, text: str) -> Detection | None:
    """The detection in a line of the journal, if the line is whole and was written for this text."""
    try:
        text_hash, *stored = json.loads(line)
        values: dict[str, Any] = dict(zip(_STORED_FIELDS, stored, strict=True))
    except (ValueError, TypeError):
        return None
    if text_hash != _hash(text) or not line.endswith(b"\n"):
        return None
    for name in _SPAN_FIELDS:
        values[name] = [Span(start, end, text[start:end], *rest) for start, end, *rest in values[name]]
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
    return Detection(text, **values)


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()


@contextmanager
def journalled(output: Path, identity: list[object], detect: Detect) -> Iterator[Detect]:
    """`detect` with a journal, which is deleted when the block ends without an error.

    `identity` is all that a detection depends on. A journal that was kept under another is discarded.
    """
    path = beside(output, "journal")
    began = time.monotonic()
    path.touch()
    with naming(output), path.open("r+b") as file:
        journal = Journal(file, identity, detect)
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
