"""What becomes of bad rows."""

import json
import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sinai_spans.errors import InputError
from sinai_spans.io.files import writable
from sinai_spans.tables.registry import SUFFIXES, suffix_of
from sinai_spans.tables.rows import BadRow, Shape, place, to_json
from sinai_spans.tables.writing import open_output, write_table

log = logging.getLogger(__name__)
COLUMNS = ("file", "row", "line", "cause", "raw", "sheet_row")
RejectFrom = Callable[[str, BadRow], None]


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
