"""What every file of posts is read as: a table of rows, some of which may be bad."""

import base64
import datetime
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sinai_spans.errors import InputError

Cells = dict[str, Any]
IsHeader = Callable[[set[str]], bool]  # given a row's folded cells
Write = Callable[[str], object]
HEADER_SEARCH_ROWS = 20


@dataclass(frozen=True, slots=True)
class Row:
    """`number` counts from 1, without the header. `line` is 0 in a file that has no lines.

    People are shown `sheet_row`: the number that a spreadsheet gives the row, or else the record's place in its file.
    """

    number: int
    line: int
    cells: Cells
    size: int = 0  # in characters, roughly
    skipped: int = 0  # the header, titles and empty rows above it

    @property
    def sheet_row(self) -> int:
        return self.number + self.skipped


@dataclass(frozen=True, slots=True)
class BadRow:
    number: int
    line: int
    cause: str
    raw: str
    skipped: int = 0

    @property
    def sheet_row(self) -> int:
        return self.number + self.skipped


@dataclass(frozen=True)
class Shape:
    """What a writer needs to give a table back as it came."""

    columns: dict[str, str] | None  # each cell's key and its heading; None where rows name their own
    schema: Any = None  # Arrow's
    for_excel: bool = False
    newline: str = "\n"


@dataclass
class Table:
    source: str
    form: str
    shape: Shape
    rows: Iterator[Row | BadRow]
    share_read: Callable[[], float | None] = lambda: None
    sheet: str | None = None  # the one that is read, in a workbook
    sheets: Sequence[str] = ()  # all that hold anything

    def where(self, row: Row | BadRow) -> str:
        return place(self.source, row)

    def good_rows(self) -> Iterator[Row]:
        for row in self.rows:
            if isinstance(row, BadRow):
                raise InputError(f"{self.where(row)}: {row.cause}.")
            yield row


def place(source: str, row: Row | BadRow) -> str:
    return f"{source}, row {row.sheet_row}" + (f" (line {row.line})" if row.line else "")


def spoilt(row: Row, cause: str) -> BadRow:
    return BadRow(row.number, row.line, cause, to_json(row.cells), row.skipped)


def keyed(headings: Sequence[str]) -> dict[str, str]:
    """A key for each heading, which differs from it only where it is blank or repeated."""
    columns: dict[str, str] = {}
    taken = set(headings)
    for index, heading in enumerate(headings, 1):
        key = heading
        if not key.strip() or key in columns:
            key = f"{heading.strip() or 'column'}_{index}"
            while key in taken:
                key += "_"
            taken.add(key)
        columns[key] = heading
    return columns


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return to_json(value) if isinstance(value, bool | list | tuple | dict) else _as_text(value)


def to_json(value: Any) -> str:
    """ASCII alone, so that no character of a post can end the line or command a terminal."""
    try:
        return json.dumps(value, allow_nan=False, default=_as_text)
    except ValueError:
        return json.dumps(_finite(value), default=_as_text)


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
