"""One table, streamed through a detector to one output."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO

from sinai_spans.io.files import writable
from sinai_spans.io.progress import stream_progress
from sinai_spans.jobs.batching import batches, good_rows, live_batches, texts_of
from sinai_spans.jobs.job import Job, Reject
from sinai_spans.jobs.journal import Detect, beside, journalled, sole_writer
from sinai_spans.jobs.masked import write_results
from sinai_spans.jobs.rejects import rejecting
from sinai_spans.jobs.results import Origin, Result, paired
from sinai_spans.tables.rows import Table
from sinai_spans.tables.unread import watched
from sinai_spans.tables.writing import open_output

BATCH_ROWS = 512


def run_table(job: Job, table: Table, output: Path | None, rejects: Path | None) -> None:
    """Run a job on one table.

    Args:
        job: What to do with each row.
        table: The open input.
        output: The file to write, which appears when it is whole. None stands for stdout.
        rejects: The file for bad rows. Without one, the first raises `InputError`.
    """
    job = job.for_table(table, to_file=output is not None)
    origin = Origin(table.source, table.form, table.shape, job.select(table), table.original)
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
        advance = stack.enter_context(stream_progress(shown=bool(output) or not sys.stdout.isatty()))

        def after_batch(count: int) -> None:
            advance(count, table.share_read())
            if output is None:
                file.flush()

        stream_table(file, job, table, origin, detect, reject, after_batch)


def stream_table(
    file: IO[bytes],
    job: Job,
    table: Table,
    origin: Origin,
    detect: Detect,
    reject: Reject,
    after_batch: Callable[[int], None],
) -> None:
    """`after_batch` is called with a batch's number of posts, once their results have been written."""

    def results() -> Iterator[Result]:
        items = watched(table, origin.selection, copies=job.mask is not None)
        in_batches = live_batches if table.is_live else batches
        for batch in in_batches(items, BATCH_ROWS):
            rows = list(good_rows(batch, reject))
            texts = texts_of(rows, job)
            yield from paired(rows, detect(texts))
            after_batch(len(texts))

    write_results(file, job, origin, results(), reject)
