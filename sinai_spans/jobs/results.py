"""Rows and their detections, written in the job's format."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from sinai_spans.formats import detections, highlight, predictions
from sinai_spans.formats.columns import TextColumn
from sinai_spans.formats.rows import Cells, Row, Shape, spoilt
from sinai_spans.formats.writing import Record, text_writer, write_table
from sinai_spans.jobs.job import Job, Reject
from sinai_spans.spans import Detection, offsets_of

Results = Iterable[tuple[Row, Detection]]


@dataclass(frozen=True)
class Origin:
    """The table that the rows came from."""

    source: str
    shape: Shape
    column: TextColumn


def write_results(file: IO[bytes], job: Job, origin: Origin, results: Results, reject: Reject) -> None:
    put = text_writer(file)
    if job.form == "text" and job.mask:
        for _, detection in results:
            put(job.mask.apply(detection) + origin.shape.newline)
    elif job.form == "text":
        colour = file is sys.stdout.buffer and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        for _, detection in results:
            file.write(highlight.line(detection, colour=colour).encode())
            if colour:
                file.flush()
    elif job.form in ("semeval", "zip"):
        predictions.write(file, (offsets_of(found.spans) for _, found in results), zipped=job.form == "zip")
    elif job.form == "html":
        from sinai_spans.formats import review_page

        posts = ((row.sheet_row, _without(row.cells, origin.column.path[0]), found) for row, found in results)
        review_page.write(put, Path(origin.source).name, posts)
    else:
        columns = detections.columns(is_nested=job.form == "parquet", overruled=job.policy.overrules_model)
        ours = () if job.mask else columns
        write_table(file, job.form, origin.shape, _records(job, origin, results, reject), ours)


def _without(cells: Cells, key: str) -> Cells:
    return {name: cell for name, cell in cells.items() if name != key}


def _records(job: Job, origin: Origin, results: Results, reject: Reject) -> Iterator[Record]:
    if job.form == "xlsx":
        from sinai_spans.formats.xlsx import misfit
    is_tasks_file = set(origin.shape.columns or ()) == {"spans", "text"}
    for row, detection in results:
        cells, added = row.cells, {}
        if job.mask:
            if (masked := job.mask.apply(detection)) != detection.text:
                cells = origin.column.replaced(cells, masked)
        elif job.form in ("json", "jsonl"):
            if is_tasks_file:  # whose gold must not pass for our answer
                cells = {"text": cells["text"], "gold_spans": cells["spans"]}
            cells = cells if "text" in cells else cells | {"text": detection.text}
            added = detections.as_json(detection)
        else:
            as_cells = detections.nested if job.form == "parquet" else detections.flat
            added = as_cells(detection, overruled=job.policy.overrules_model)
        if job.form == "xlsx" and (cause := misfit([*cells.values(), *added.values()])):
            reject(spoilt(row, cause))
        else:
            yield cells, added
