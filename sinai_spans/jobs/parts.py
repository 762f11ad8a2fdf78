"""The pieces of a folder job, and the writing of one.

A part's name follows from its file and rows, and it is written in one step. So doing it twice is harmless, a stopped
job skips the parts that exist, and the parts' names sort in the input's order.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import IO

from sinai_spans.io.files import write_text
from sinai_spans.jobs.batching import Item, batches, good_rows, texts_of
from sinai_spans.jobs.job import Job, Reject
from sinai_spans.jobs.journal import beside
from sinai_spans.jobs.masked import write_results
from sinai_spans.jobs.results import Origin, paired
from sinai_spans.jobs.single import stream_table
from sinai_spans.tables.registry import TABLE_FORMATS
from sinai_spans.tables.rows import BadRow, to_json
from sinai_spans.tables.unread import watched
from sinai_spans.tables.writing import open_output


@dataclass(frozen=True)
class Part:
    """Some rows of a file. With no `items` it is the whole file, which its writer reads."""

    path: Path
    job: Job
    origin: Origin
    items: list[Item] | None


@dataclass(frozen=True)
class Done:
    """How many posts a part had, and its bad rows, each with the name of its file."""

    posts: int
    bad: list[tuple[str, BadRow]]


@dataclass(frozen=True)
class Plan:
    """A job on `files` under `root`. Its parts gather in `staging` until all are written."""

    job: Job
    root: Path
    files: Sequence[Path]
    staging: Path
    part_rows: int

    def parts(self, path: Path) -> Iterator[Part]:
        """The input's own folders are kept, since their names may be partitions."""
        name = self.staging / path.relative_to(self.root)
        with self.job.open(path) as table:
            origin = Origin(table.source, table.form, table.shape, self.job.select(table))
            keeps_outer_object = self.job.mask and table.outer and self.job.form in ("", table.form)
            if self.job.verbatim or keeps_outer_object:
                yield Part(name, self.job.for_table(table, to_file=True), origin, None)
                return
            job = replace(self.job, form=self.job.form or (table.form if table.form in TABLE_FORMATS else "jsonl"))
            items = watched(table, origin.selection, copies=job.mask is not None)
            for index, batch in enumerate(batches(items, self.part_rows)):
                yield Part(Path(f"{name}-{index:06}.{job.form}"), job, origin, batch)


class PartWriter:
    """Opens the model once, and writes each part that does not exist yet."""

    def __init__(self, job: Job, threads: int | None = None) -> None:
        self._detect = job.load(threads).detect_many

    def __call__(self, part: Part) -> Done:
        bad: list[BadRow] = []
        note = beside(part.path, "rejects")  # which keeps a finished part's bad rows for a job that resumes
        if part.path.exists():
            count = len(part.items or ())
            bad = [BadRow(*fields) for fields in json.loads(note.read_text())] if note.exists() else []
        else:
            with open_output(part.path, part.job.form) as file:
                count = self._write(file, part, bad.append)
                if bad:
                    write_text(note, to_json(list(map(astuple, bad))))
        return Done(count, [(part.origin.source, row) for row in bad])

    def _write(self, file: IO[bytes], part: Part, reject: Reject) -> int:
        if part.items is not None:
            rows = list(good_rows(part.items, reject))
            texts = texts_of(rows, part.job)
            write_results(file, part.job, part.origin, paired(rows, self._detect(texts)), reject)
            return len(texts)
        counts: list[int] = []
        with part.job.open(Path(part.origin.source)) as table:
            origin = replace(part.origin, original=table.original)
            stream_table(file, part.job, table, origin, self._detect, reject, counts.append)
        return sum(counts)
