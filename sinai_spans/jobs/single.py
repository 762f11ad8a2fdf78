"""One table, streamed through a detector to one output."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from sinai_spans.formats.reading import text_column, with_texts
from sinai_spans.formats.rows import Row, Table
from sinai_spans.formats.writing import open_output
from sinai_spans.io.files import writable
from sinai_spans.io.progress import stream_progress
from sinai_spans.jobs.job import Job, batches, good
from sinai_spans.jobs.journal import Detect, beside, journalled, sole_writer
from sinai_spans.jobs.rejects import rejecting
from sinai_spans.jobs.results import Origin, write_results
from sinai_spans.spans import Detection

BATCH_ROWS = 512


def run_table(job: Job, table: Table, output: Path | None, rejects: Path | None) -> None:
    if not job.form:
        kept = ("csv", "tsv", "json", "jsonl", *(("xlsx", "parquet") if output else ()))
        job = replace(job, form=table.form if table.form in kept else "text" if table.form == "lines" else "csv")
    origin = Origin(table.source, table.shape, text_column(table, job.column))
    detect: Detect = job.load().detect_many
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

        def results() -> Iterator[tuple[Row, Detection]]:
            for batch in batches(good(with_texts(table, origin.column), reject), BATCH_ROWS):
                rows, texts = zip(*batch, strict=True)
                yield from zip(rows, detect(texts), strict=True)
                advance(len(batch), table.share_read())

        write_results(file, job, origin, results(), reject)
