"""CSV and TSV, as programs and spreadsheets write them. One stray quote spoils no more than its own row."""

import codecs
import csv
import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

from sinai_spans.errors import InputError
from sinai_spans.io.files import MAX_ROW
from sinai_spans.io.text import Damaged, HeldText, Overlong, TextStream
from sinai_spans.tables.columns import DELIMITERS, Header, choose_header, split_top_rows
from sinai_spans.tables.rows import BadRow, Changes, Original, Request, Row, Shape, Table, Write, cell_text, keyed
from sinai_spans.tables.writing import Output, text_writer
from sinai_spans.text.edits import Edit, apply_edits, edit_escaped

log = logging.getLogger(__name__)
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+@-])")
_NUMBER = re.compile(r"[+-][0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?")
_QUOTED_CHARACTER = re.compile('""|.', re.DOTALL)

REREADS = 16  # how often, on average, a character may be read again after a stray quote. This keeps reading linear.


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    skips_spaces: bool  # before a cell
    width: int

    def places(self, raw: str) -> list[tuple[int, int, bool]]:
        """Where each cell of a good row starts and ends, and whether it is in quotes."""
        plain = f"[^{re.escape(self.delimiter)}\r\n]*+"
        if isinstance(raw, _Unquoted):
            pattern = re.compile(f"()({plain})")
        else:
            spaces = " *+" if self.skips_spaces else ""
            pattern = re.compile(f'{spaces}(?=("?))("(?:[^"]|"")*+"|{plain})')
        places: list[tuple[int, int, bool]] = []
        position = 0
        while position <= len(raw) and len(places) < self.width:
            cell = pattern.match(raw, position)
            assert cell  # The pattern also matches an empty cell.
            places.append((*cell.span(2), bool(cell[1])))
            position = cell.end() + 1
        return places


class _Unquoted(str):
    """A line whose quotes are part of its text. Many a TSV gives them no meaning."""


class Split(NamedTuple):
    line: int
    raw: str
    cells: list[str]
    cause: str  # empty, unless it could not be split


class RowSplitter:
    """Splits a stream into rows. Of the lines that `csv.reader` took for a broken row, all but one are read again."""

    def __init__(self, stream: TextStream, dialect: Dialect) -> None:
        self._lines = stream.lines()
        self.source = stream.source
        self._dialect = dialect
        self._line_number = 1  # of the row's first line
        self._row_lines: list[str] = []
        self._row_size = 0
        self._given_back: deque[str] = deque()
        self._reread_budget = 4 * MAX_ROW  # in characters
        self._has_warned = False

    def skip_lines(self, count: int) -> str:
        self._line_number += count
        return "".join(islice(self._lines, count))

    def __iter__(self) -> Iterator[Split]:
        reader = self._new_reader()
        while True:
            self._reread_budget += REREADS * sum(map(len, self._row_lines))
            self._line_number += len(self._row_lines)
            self._row_lines = []
            self._row_size = 0
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                reader = self._new_reader()  # The old one may have ended, and would not see the lines given back.
                split = self._first_line_alone(f"{error}. Look for a quote that is not closed or doubled")
            else:
                if len(self._row_lines) > 1 and self._swallows_rows():
                    split = self._first_line_alone("")
                else:
                    split = Split(self._line_number, "".join(self._row_lines), cells, "")
            damage = next((line.cause for line in self._row_lines if isinstance(line, Damaged)), "")
            yield split._replace(cause=damage) if damage else split

    def _new_reader(self) -> Iterator[list[str]]:
        dialect = self._dialect
        lines = iter(self._next_line, None)
        return csv.reader(lines, delimiter=dialect.delimiter, strict=True, skipinitialspace=dialect.skips_spaces)

    def _next_line(self) -> str | None:
        if self._row_size > MAX_ROW:
            raise csv.Error(Overlong.cause)
        line = self._given_back.popleft() if self._given_back else next(self._lines, None)
        if line is not None:
            self._row_lines.append(line)
            self._row_size += len(line) + 8  # so that very many short lines reach the limit soon
        if isinstance(line, Overlong):
            raise csv.Error(line.cause)
        return line

    def _first_line_alone(self, cause: str) -> Split:
        self._reread_budget -= self._row_size
        if self._reread_budget < 0:
            where = f"{self.source}, line {self._line_number}"
            raise InputError(f"{where}: too many quotes are not closed. Export the file again.")
        first, *others = self._row_lines
        self._given_back.extendleft(reversed(others))
        self._row_lines = [first]
        cells = first.rstrip("\r\n").split("\t", self._dialect.width)
        is_whole = self._dialect.delimiter == "\t" and len(cells) == self._dialect.width
        return Split(self._line_number, _Unquoted(first), cells, "" if is_whole else cause)

    def _swallows_rows(self) -> bool:
        """Whether the lines inside a pair of quotes are plainly rows of their own. Where they only may be, it warns."""
        width = self._dialect.width
        has_tabs = self._dialect.delimiter == "\t"
        rows = [line.rstrip("\r\n").split(self._dialect.delimiter) for line in self._row_lines if line.strip()]
        if width == 1 or any(len(cells) != width or not cells[0].strip() for cells in rows):
            return False
        are_numbered = all(cells[0].isdigit() for cells in rows)
        if not (has_tabs or are_numbered):
            return False
        are_rows = has_tabs and (are_numbered or len(rows) > 2 or width > 2)
        if not self._has_warned:
            self._has_warned = True
            outcome = "so it is read as part of the text" if are_rows else "and they are read as one. Check it"
            message = "%s, line %d: a quote runs over %d lines that each look like a row, %s."
            log.warning(message, self.source, self._line_number, len(rows), outcome)
        return are_rows


def escape(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return "'" + cell if _needs_escape(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_escape(cell[1:]) else cell


def _needs_escape(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not (len(cell) < 64 and _NUMBER.fullmatch(cell))


def read_tsv(stream: TextStream, request: Request) -> Table:
    return read_csv(stream, request, "\t,;|")


def read_csv(stream: TextStream, request: Request, delimiters: str = DELIMITERS) -> Table:
    top = split_top_rows(stream.head, delimiters)
    if not top:
        raise InputError(f"{stream.source} is empty. It needs a header that names its columns.")
    header, warning = choose_header(top, request)
    if warning:
        log.warning("%s: %s.", stream.source, warning)
    elif header.above:
        log.info("%s: the header is taken to be on line %d.", stream.source, header.last_line)
    skips_spaces = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    if skips_spaces:
        message = "%s has a space after each %r of its header, so spaces before a cell are skipped."
        log.warning(message, stream.source, header.delimiter)
    columns = keyed([unescape(cell.lstrip(" ") if skips_spaces else cell) for cell in header.cells])
    dialect = Dialect(header.delimiter, skips_spaces, len(columns))
    splitter = RowSplitter(stream, dialect)
    original = Original(stream.encode, partial(_rewrite, dialect), opening=splitter.skip_lines(header.last_line))
    form = "tsv" if header.delimiter == "\t" else "csv"
    shape = Shape(columns, for_excel=stream.is_from_windows)
    rows = _rows(splitter, header, columns, original)
    return Table(stream.source, form, shape, rows, original=original, may_lack_header=header.may_be_post)


def _rows(splitter: RowSplitter, header: Header, columns: dict[str, str], original: Original) -> Iterator[Row | BadRow]:
    width = len(columns)
    named_width = header.width  # without the empty headings at the end
    skipped = header.sheet_row
    number = 0
    blank_lines = HeldText(splitter.source)
    for line, raw, cells, cause in splitter:
        is_empty_post = width == 1 and bool(cells)
        if not (cause or is_empty_post or any(map(str.strip, cells))):
            skipped += 1
            blank_lines.add(raw)
            continue
        number += 1
        before = blank_lines.take()
        if not cause and (len(cells) < named_width or any(cells[width:])):
            cause = (
                f"{len(cells)} cell(s) under a header of {named_width}. "
                f"Put quotes round any text that holds {header.delimiter!r} or a line break"
            )
        if cause:
            yield BadRow(number, line, cause, raw, skipped)
        else:
            padded = dict(zip(columns, chain(map(unescape, cells), [""] * width), strict=False))
            yield Row(number, line, padded, len(raw), skipped, raw, before)
    original.closing = blank_lines.take()


def _rewrite(dialect: Dialect, row: Row, changes: Changes) -> str:
    """The row as it was typed, with edits to some of its cells."""
    if not changes:
        return row.raw
    edits = []
    for key, (start, end, is_quoted) in zip(row.cells, dialect.places(row.raw), strict=False):
        if (key,) in changes:
            typed = _edited_cell(row.raw[start:end], is_quoted, row.cells[key], changes[key,], dialect.delimiter)
            edits.append(Edit(start, end, typed))
    return apply_edits(row.raw, edits)


def _edited_cell(typed: str, is_quoted: bool, text: str, edits: Sequence[Edit], delimiter: str) -> str:
    """Edit a cell as the file spells it. The edits count in `text`, which lacks any apostrophe before a formula."""
    inner = typed[1:-1] if is_quoted else typed
    unquoted = inner.replace('""', '"') if is_quoted else inner
    shift = len(unquoted) - len(text)
    edits = [Edit(start + shift, end + shift, new) for start, end, new in edits]
    if is_quoted:
        return f'"{edit_escaped(inner, edits, _QUOTED_CHARACTER, _double_quotes)}"'
    edited = apply_edits(typed, edits)
    opens_quote = edited.startswith('"') and not typed.startswith('"')
    needs_quotes = opens_quote or any(mark in edited for mark in (delimiter, "\r", "\n"))
    return f'"{_double_quotes(edited)}"' if needs_quotes else edited


def _double_quotes(text: str) -> str:
    return text.replace('"', '""')


def write_tsv(file: IO[bytes], output: Output) -> None:
    write_csv(file, output, "\t")


def write_csv(file: IO[bytes], output: Output, delimiter: str = ",") -> None:
    with output.as_grid() as grid:
        if output.shape.for_excel:
            file.write(codecs.BOM_UTF8)  # Without it, Excel does not read UTF-8.
        write(text_writer(file), grid.headings, grid.rows, delimiter)


def write(put: Write, headings: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    writer = csv.writer(SimpleNamespace(write=put), delimiter=delimiter)
    writer.writerows([escape(cell_text(cell)) for cell in row] for row in chain([headings], rows))
