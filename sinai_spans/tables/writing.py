"""A table written back, in any format, with a detection as our columns after its own."""

import json
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from sinai_spans.errors import InputError
from sinai_spans.io.bytes import COMPRESSIONS
from sinai_spans.io.files import naming, replacing
from sinai_spans.io.terminal import printable
from sinai_spans.io.text import encodable
from sinai_spans.spans import Detection, Span
from sinai_spans.tables.columns import free_names
from sinai_spans.tables.rows import FORMATS, Cells, Shape, Write, to_json

Record = tuple[Cells, Cells]  # a row's own cells, and ours

NESTED = ("toxic", "score", "spans", "label_scores")
FLAT = ("toxic", "score", "span_texts", "span_labels", "spans")
OF_POLICY = ("decided_by", "reasons")  # further columns, only under a policy that can overrule the model


@contextmanager
def open_output(path: Path | None, form: str, *, scratch: Path | None = None) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all, compressed if its suffix says so; or stdout."""
    is_binary = form in FORMATS and bool(FORMATS[form].magic)
    if path is None:
        if is_binary and sys.stdout.isatty():
            raise InputError(f"{form} is not for a terminal. Name a file with --output.")
        with naming("stdout"):
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    compression = COMPRESSIONS.get(path.suffix.lower())
    if compression and is_binary:
        raise InputError(f"{form} is compressed already. Leave {path.suffix} out of the name.")
    with ExitStack() as stack:
        unfinished = stack.enter_context(replacing(path, scratch))
        file: IO[bytes] = stack.enter_context(unfinished.open("wb"))
        yield stack.enter_context(compression.writer(file)) if compression else file


def text_writer(file: IO[bytes]) -> Write:
    if file.isatty():
        return lambda text: file.write(re.sub("[^\r\n\t]+", lambda run: printable(run[0]), text).encode())
    return lambda text: file.write(encodable(text).encode())


def write_table(file: IO[bytes], form: str, shape: Shape, records: Iterable[Record], ours: Sequence[str] = ()) -> None:
    write = FORMATS[form].write_table
    assert write, f"{form} cannot hold a table"
    write(file, Output(shape, records, ours))


@dataclass(frozen=True)
class Grid:
    """Rows that all have the same columns: the table's own, by their `keys`, and then ours."""

    keys: list[str]
    headings: list[str]
    rows: Iterator[list[Any]]
    types: dict[str, set[type]]  # the Python types in each of the table's own columns, if they were surveyed


@dataclass(frozen=True)
class Output:
    """What a format's writer is given. It takes the records either as objects or as a grid."""

    shape: Shape
    records: Iterable[Record]
    ours: Sequence[str]

    def merged(self) -> Iterator[Cells]:
        """Our names change only if a later record has a key that they would overwrite."""
        known: set[str] = set()
        names: list[str] = []
        for cells, added in self.records:
            if len(names) != len(added) or not known.issuperset(cells):
                known = (known if len(known) < 1000 else set()) | set(cells)
                names = free_names(list(added), known)
            yield cells | dict(zip(names, added.values(), strict=True))

    @contextmanager
    def as_grid(self, *, survey: bool = False) -> Iterator[Grid]:
        """Records that name their own columns, or whose types are wanted, wait on disk until all have been seen."""
        with ExitStack() as stack:
            columns = self.shape.columns
            records = self.records
            types: dict[str, set[type]] = {}
            if columns is None or survey:
                spool = stack.enter_context(tempfile.TemporaryFile("w+", encoding="ascii"))
                records = _surveyed(records, spool, types)
                columns = columns or {key: key for key in types or ["text"]}
            headings = [*columns.values(), *free_names(self.ours, columns.values())]
            rows = ([*map(cells.get, columns), *map(added.get, self.ours)] for cells, added in records)
            yield Grid(list(columns), headings, rows, types)


def _surveyed(records: Iterable[Record], spool: IO[str], types: dict[str, set[type]]) -> Iterator[Record]:
    """Fill `types` with every column and the types in it, which a header needs before the first row."""
    with_long_numbers = set()  # the columns that have a whole number which a float would round
    for cells, added in records:
        for key, value in cells.items():
            is_long = type(value) is int and abs(value) >= 2**53
            if is_long:
                with_long_numbers.add(key)
            types.setdefault(key, set()).add(str if is_long and abs(value) >= 2**63 else type(value))
        spool.write(to_json([cells, added]) + "\n")
    for key in with_long_numbers:
        if float in types[key]:
            types[key].add(str)
    spool.seek(0)
    return (tuple(json.loads(line)) for line in spool)


def our_columns(*, is_nested: bool, overruled: bool) -> tuple[str, ...]:
    names = NESTED if is_nested else FLAT
    return (*names, *OF_POLICY) if overruled else names


def score_column(kind: str) -> str:
    """Name the column of a kind's score. Under its bare name, such as `insult`, it would pass for people's rating."""
    return f"{kind}_score"


def nested_cells(detection: Detection, *, overruled: bool = False) -> Cells:
    spans = list(map(_span, detection.spans))
    cells = dict(zip(NESTED, (detection.toxic, detection.score, spans, detection.label_scores), strict=True))
    if overruled:
        cells |= {"decided_by": list(detection.decided_by), "reasons": list(detection.reasons)}
    return cells


def _span(span: Span) -> Cells:
    cells = {"start": span.start, "end": span.end, "text": span.text, "score": span.score, "label": span.label}
    return cells | {"decided_by": span.decided_by} if span.decided_by else cells


def json_cells(detection: Detection) -> Cells:
    cells = nested_cells(detection, overruled=bool(detection.decided_by))
    if not detection.label_scores:
        del cells["label_scores"]
    return cells


def whole_json(detection: Detection) -> Cells:
    return {"text": detection.text} | json_cells(detection)


def flat_cells(detection: Detection, *, overruled: bool = False) -> Cells:
    """For a spreadsheet, where people read and filter the words, the labels and each kind's score."""
    cells = nested_cells(detection)
    cells["span_texts"] = " | ".join(span.text for span in detection.spans)
    cells["span_labels"] = " | ".join(dict.fromkeys(span.label for span in detection.spans))
    cells["decided_by"] = " | ".join(detection.decided_by)
    cells["reasons"] = " | ".join(detection.reasons)
    own = {name: cells[name] for name in our_columns(is_nested=False, overruled=overruled)}
    return own | {score_column(kind): score for kind, score in detection.label_scores.items()}
