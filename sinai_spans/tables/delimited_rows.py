"""The lines of a CSV or TSV file as rows of cells, where one stray quote spoils no more than its own row."""

import csv
import logging
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from sinai_spans.errors import InputError
from sinai_spans.io.limits import MAX_ROW
from sinai_spans.io.streams import Damaged, Overlong, TextStream

log = logging.getLogger(__name__)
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
        self._source = stream.source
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
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))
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
            where = f"{self._source}, line {self._line_number}"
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
            log.warning(message, self._source, self._line_number, len(rows), outcome)
        return are_rows
