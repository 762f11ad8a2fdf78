"""CSV and TSV, as programs and spreadsheets write them."""

import csv
import io
import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, Self

from sinai_spans.errors import InputError
from sinai_spans.formats.columns import fold_name
from sinai_spans.formats.rows import HEADER_SEARCH_ROWS, BadRow, IsHeader, Row, Shape, Table, Write, cell_text, keyed
from sinai_spans.io.limits import MAX_ROW
from sinai_spans.io.streams import Damaged, Overlong, TextStream

log = logging.getLogger(__name__)
DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+@-])")
_NUMBER = re.compile(r"[+-][0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?")


def escape(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return "'" + cell if _needs_escape(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_escape(cell[1:]) else cell


def _needs_escape(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not (len(cell) < 64 and _NUMBER.fullmatch(cell))


@dataclass(frozen=True)
class Header:
    cells: list[str]
    delimiter: str
    row: int
    last_line: int
    sheet_row: int
    fits_next_row: bool


def find_header(head: str, is_header: IsHeader, delimiters: str = DELIMITERS) -> Header | None:
    """Below the first row, one with a number in it is data, even if its post is the one word "message"."""
    rows = (row for row in _top_rows(head, delimiters) if not (row.row and any(map(str.isdigit, row.cells))))
    return next((row for row in rows if is_header(set(map(fold_name, row.cells)))), None)


def _top_rows(head: str, delimiters: str) -> list[Header]:
    declared, found = re.match(r'"?sep=(.)"?(?:\r|\n)', head), []
    for delimiter in declared[1] if declared else delimiters:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
        rows = [(row, reader.line_num) for row in islice(reader, HEADER_SEARCH_ROWS)][bool(declared) :]
        filled = [(row, line, at) for at, (row, line) in enumerate(rows, 1) if any(cell.strip() for cell in row)]
        for index, (row, line, at) in enumerate(filled):
            fits = all(len(after) == len(row) for after, *_ in filled[index + 1 : index + 2])
            found.append(Header(row, delimiter, index, line, at, fits))
    return sorted(found, key=lambda header: (header.last_line, -len(header.cells)))


def read(stream: TextStream, is_header: IsHeader, form: str) -> Table:
    """Where no row passes `is_header`, the likeliest is taken, so that an error can list its names."""
    delimiters = "\t,;|" if form == "tsv" else DELIMITERS
    if not (header := find_header(stream.head, is_header, delimiters)):
        if not (rows := _top_rows(stream.head, delimiters)):
            raise InputError(f"{stream.source} is empty. It needs a header that names its columns.")
        wide = (row for row in rows if len(row.cells) > 1 and row.fits_next_row and row.row < rows[-1].row)
        header = next(wide, rows[0])
    elif header.row:
        log.info("%s: the header is taken to be on line %d.", stream.source, header.last_line)
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    if spaced:
        log.warning(
            "%s has a space after each %r of its header, so spaces before a cell are skipped.",
            *(stream.source, header.delimiter),
        )
    columns = keyed([unescape(cell.lstrip(" ") if spaced else cell) for cell in header.cells])
    form = "tsv" if header.delimiter == "\t" else "csv"
    return Table(stream.source, form, Shape(columns, for_excel=stream.has_bom), _rows(stream, header, columns, spaced))


class _Feed:
    """Lines for `csv.reader`, which keeps the current row's so that a broken row can give back all but its first."""

    def __init__(self, stream: TextStream) -> None:
        self._lines, self._source, self._again = stream.lines(), stream.source, deque[str]()
        self.taken: list[str] = []
        self.line, self.size, self._credit = 1, 0, 4 * MAX_ROW

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if self.size > MAX_ROW:
            raise csv.Error(Overlong.cause)
        line = self._again.popleft() if self._again else next(self._lines)
        self.taken.append(line)
        self.size += len(line) + 8  # so that very many short lines reach the limit soon
        if isinstance(line, Overlong):
            raise csv.Error(line.cause)
        return line

    def start_row(self) -> None:
        self._credit += 16 * sum(map(len, self.taken))
        self.line, self.taken, self.size = self.line + len(self.taken), [], 0

    def give_back(self) -> None:
        self._credit -= self.size
        if self._credit < 0:  # reading the same lines again and again would not be linear
            raise InputError(
                f"{self._source}, line {self.line}: too many quotes are not closed. Export the file again."
            )
        self._again.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]


def _rows(stream: TextStream, header: Header, columns: dict[str, str], spaced: bool) -> Iterator[Row | BadRow]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))
    feed, width, number, skipped = _Feed(stream), len(columns), 0, header.sheet_row
    named = max(index for index, heading in enumerate(columns.values(), 1) if heading.strip())
    deque(islice(feed, header.last_line), 0)
    reader = csv.reader(feed, delimiter=header.delimiter, strict=True, skipinitialspace=spaced)
    while True:
        feed.start_row()
        cause = ""
        try:
            if (cells := next(reader, None)) is None:
                return
        except csv.Error as error:
            feed.give_back()
            cells = feed.taken[0].rstrip("\r\n").split("\t", width)  # many a TSV gives quotes no meaning
            if header.delimiter != "\t" or len(cells) != width:
                cause = f"{error}. Look for a quote that is not closed or doubled"
        if not cause and not any(cell.strip() for cell in cells) and not (cells and width == 1):
            skipped += 1
            continue
        number += 1
        if not cause and (len(cells) < named or any(cells[width:])):
            cause = (
                f"{len(cells)} cell(s) under a header of {named}. "
                f"Put quotes round any text that holds {header.delimiter!r} or a line break"
            )
        if cause := next((line.cause for line in feed.taken if isinstance(line, Damaged)), cause):
            yield BadRow(number, feed.line, cause, "".join(feed.taken), skipped)
        else:
            padded = chain(map(unescape, cells), [""] * width)
            yield Row(number, feed.line, dict(zip(columns, padded, strict=False)), feed.size, skipped)


def write(put: Write, headings: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    writer = csv.writer(SimpleNamespace(write=put), delimiter=delimiter)
    writer.writerows([escape(cell_text(cell)) for cell in row] for row in chain([headings], rows))
