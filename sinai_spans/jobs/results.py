"""Rows and their detections, written in the job's format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from sinai_spans.jobs.job import Job, Reject
from sinai_spans.jobs.listings import LISTING_FORMATS
from sinai_spans.spans import Detection
from sinai_spans.tables import detections
from sinai_spans.tables.columns import free_names
from sinai_spans.tables.nesting import location_name, replaced, value_at
from sinai_spans.tables.registry import FORMATS
from sinai_spans.tables.rows import Cells, Listing, Location, Marked, Original, Row, Shape, as_bad_row
from sinai_spans.tables.selection import Posts, Selection
from sinai_spans.tables.writing import Record, write_table


class Result(NamedTuple):
    """A row, and the detection of each of its posts."""

    row: Row
    found: dict[Location, Detection]


@dataclass(frozen=True)
class Origin:
    """The table that the rows came from. A part of a table has no `original`."""

    source: str
    form: str
    shape: Shape
    selection: Selection
    original: Original | None = None


def paired(batch: Iterable[Posts], found: Iterable[Detection]) -> Iterator[Result]:
    """`found` holds the detections of the batch's texts, in order."""
    remaining = iter(found)
    return (Result(posts.row, {location: next(remaining) for location in posts.texts}) for posts in batch)


def write_detections(file: IO[bytes], job: Job, origin: Origin, results: Iterable[Result], reject: Reject) -> None:
    """Each post has a row of its own. Where a row of the input may have several, a `path` tells them apart."""
    if job.form in LISTING_FORMATS:
        listing = Listing(Path(origin.source).name, _marked(origin, results), job.has_post_score)
        LISTING_FORMATS[job.form].write(file, listing)
        return
    form = FORMATS[job.form]
    ours = detections.columns(is_nested=form.spans_as == "nested", overruled=job.policy.overrules_model)
    if form.spans_as == "flat":
        ours += tuple(map(detections.score_column, job.kinds))
    if not origin.selection.column:
        ours = ("path", *ours)
    records = ((row, _record(job, origin, row, *post)) for row, found in results for post in found.items())
    write_table(file, job.form, origin.shape, fitting(job.form, records, reject), ours)


def fitting(form: str, records: Iterable[tuple[Row, Record]], reject: Reject) -> Iterator[Record]:
    """The records that the format can hold. The others are bad rows."""
    why_unwritable = FORMATS[form].why_unwritable
    for row, (cells, added) in records:
        cause = why_unwritable([*cells.values(), *added.values()]) if why_unwritable else None
        if cause:
            reject(as_bad_row(row, cause))
        else:
            yield cells, added


def _own_record(origin: Origin, row: Row, location: Location) -> tuple[Cells, Location]:
    """The innermost record of a list that holds a post, such as a reply, and the post's location in that record."""
    if origin.shape.columns is None:
        for depth in range(len(location) - 1, 0, -1):
            if isinstance(location[depth - 1], int) and isinstance(location[depth], str):
                return value_at(row.cells, location[:depth]), location[depth:]
    return row.cells, location


def _marked(origin: Origin, results: Iterable[Result]) -> Iterator[Marked]:
    for row, found in results:
        for location, detection in found.items():
            cells, (key, *_) = _own_record(origin, row, location)
            others = {name: cell for name, cell in cells.items() if name != key}
            if not origin.selection.column:
                others = {free_names(["path"], others)[0]: location_name(location)} | others
            yield Marked(row, others, detection)


def _record(job: Job, origin: Origin, row: Row, location: Location, detection: Detection) -> Record:
    cells, inner = _own_record(origin, row, location)
    if origin.shape.columns is None and isinstance(value_at(cells, inner), list):
        cells = replaced(cells, inner, detection.text)  # the spans' offsets count in the joined pieces
    path = {} if origin.selection.column else {"path": location_name(location)}
    spans_as = FORMATS[job.form].spans_as
    if spans_as != "json":
        as_cells = detections.nested if spans_as == "nested" else detections.flat
        return cells, path | as_cells(detection, overruled=job.policy.overrules_model)
    if set(origin.shape.columns or ()) == {"spans", "text"}:  # the task's file, whose gold must not pass for ours
        cells = {"text": cells["text"], "gold_spans": cells["spans"]}
    if "text" not in cells:
        cells = cells | {"text": detection.text}
    return cells, path | detections.as_json(detection)
