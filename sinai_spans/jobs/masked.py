"""Rows written back with their spans hidden."""

from collections.abc import Iterable, Sequence
from typing import IO

from sinai_spans.jobs.job import Job, Reject
from sinai_spans.jobs.results import Origin, Result, fitting, write_detections
from sinai_spans.tables import json_records
from sinai_spans.tables.columns import post_text
from sinai_spans.tables.nesting import changes_at, replaced, value_at
from sinai_spans.tables.rows import Cells, Changes, Location, Original, Row
from sinai_spans.tables.writing import text_writer, write_table
from sinai_spans.text.edits import Edit, apply_edits
from sinai_spans.text.masking import Mask

JSON_FORMATS = ("json", "jsonl")


def write_results(file: IO[bytes], job: Job, origin: Origin, results: Iterable[Result], reject: Reject) -> None:
    """The output of `mask` if the job has a mask, and else that of `detect`."""
    mask = job.mask
    if mask is None:
        write_detections(file, job, origin, results, reject)
        return
    put = text_writer(file)
    changed = ((result.row, _changes(mask, result)) for result in results)
    is_json_to_json = origin.form in JSON_FORMATS and job.form in JSON_FORMATS
    if origin.original and (job.verbatim or (is_json_to_json and job.form == origin.form)):
        _write_as_typed(file, origin.original, changed, same_encoding=job.verbatim and not file.isatty())
    elif is_json_to_json:
        records = (json_records.on_one_line(json_records.rewrite(row, changes)) for row, changes in changed)
        json_records.write(put, records, as_list=job.form == "json")
    elif job.form == "text":
        for result in results:
            put("".join(mask.apply(detection) + origin.shape.newline for detection in result.found.values()))
    else:
        rows = ((row, (_changed_cells(row.cells, changes), Cells())) for row, changes in changed)
        write_table(file, job.form, origin.shape, fitting(job.form, rows, reject))


def _changes(mask: Mask, result: Result) -> Changes:
    changes: dict[Location, Sequence[Edit]] = {}
    for location, detection in result.found.items():
        changes.update(changes_at(result.row.cells, location, mask.edits(detection)))
    return changes


def _changed_cells(cells: Cells, changes: Changes) -> Cells:
    for location, edits in changes.items():
        cells = replaced(cells, location, apply_edits(post_text(value_at(cells, location)), edits))
    return cells


def _write_as_typed(
    file: IO[bytes], original: Original, rows: Iterable[tuple[Row, Changes]], *, same_encoding: bool
) -> None:
    put_utf8 = text_writer(file)

    def put(text: str, *, is_first: bool = False) -> object:
        return file.write(original.encode(text, is_first)) if same_encoding else put_utf8(original.plain(text))

    put(original.opening, is_first=True)
    for index, (row, changes) in enumerate(rows):
        # If the rows above it were rejected, the first to be written must lose the comma before it.
        before = row.before if index else row.before.replace(original.separator, "", 1)
        put(before + original.rewrite(row, changes))
    put(original.closing)
