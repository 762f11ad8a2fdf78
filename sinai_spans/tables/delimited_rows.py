"""The lines of a CSV or TSV file as rows of cells, where one stray quote spoils no more than its own row."""

import csv
import logging
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from sinai_spans.errors import InputError
from sinai_spans.io.limits import MAX_ROW
from sinai_spans.io.streams import Damaged, Overlong, TextStream

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    spaced: bool  # spaces before a cell are skipped
    width: int

    def places(self, raw: str) -> list[tuple[int, int, bool]]:
        """Where each cell of a good row starts and ends, and whether it is in quotes."""
        plain = f"[^{re.escape(self.delimiter)}\r\n]*+"
        if isinstance(raw, _Unquoted):
            pattern = re.compile(f"()({plain})")
        else:
            pattern = re.compile(f'{" *+" * self.spaced}(?=("?))("(?:[^"]|"")*+"|{plain})')
        places, at = list[tuple[int, int, bool]](), 0
        while at <= len(raw) and len(places) < self.width and (cell := pattern.match(raw, at)):
            places.append((*cell.span(2), bool(cell[1])))
            at = cell.end() + 1
        return places


class _Unquoted(str):
    """A line whose quotes are part of its text. Many a TSV gives them no meaning."""


class Split(NamedTuple):
    line: int
    raw: str
    cells: list[str]
    cause: str  # empty, unless it could not be split


class RowSplitter:
    """It keeps the lines that `csv.reader` took for a row, so that a broken row can give back all but its first."""

    def __init__(self, stream: TextStream, dialect: Dialect) -> None:
        self._lines, self._source, self._dialect = stream.lines(), stream.source, dialect
        self._again, self._taken = deque[str](), list[str]()
        self._line, self._size, self._credit, self._has_warned = 1, 0, 4 * MAX_ROW, False

    def skip_lines(self, count: int) -> str:
        self._line += count
        return "".join(islice(self._lines, count))

    def __iter__(self) -> Iterator[Split]:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))
        delimiter, spaced = self._dialect.delimiter, self._dialect.spaced
        reader = csv.reader(iter(self._next_line, None), delimiter=delimiter, strict=True, skipinitialspace=spaced)
        while True:
            self._credit += 16 * sum(map(len, self._taken))
            self._line, self._taken, self._size = self._line + len(self._taken), [], 0
            try:
                if (cells := next(reader, None)) is None:
                    return
            except csv.Error as error:
                # An iterator that has ended stays so, and the lines that are given back need a new one.
                reader = csv.reader(iter(self._next_line, None), reader.dialect)
                split = self._first_line_alone(f"{error}. Look for a quote that is not closed or doubled")
            else:
                is_merged = len(self._taken) > 1 and self._swallows_rows()
                split = self._first_line_alone("") if is_merged else Split(self._line, "".join(self._taken), cells, "")
            damage = next((line.cause for line in self._taken if isinstance(line, Damaged)), "")
            yield split._replace(cause=damage) if damage else split

    def _next_line(self) -> str | None:
        if self._size > MAX_ROW:
            raise csv.Error(Overlong.cause)
        line = self._again.popleft() if self._again else next(self._lines, None)
        if line is not None:
            self._taken.append(line)
            self._size += len(line) + 8  # so that very many short lines reach the limit soon
        if isinstance(line, Overlong):
            raise csv.Error(line.cause)
        return line

    def _first_line_alone(self, cause: str) -> Split:
        self._credit -= self._size
        if self._credit < 0:  # reading the same lines again and again would not be linear
            raise InputError(
                f"{self._source}, line {self._line}: too many quotes are not closed. Export the file again."
            )
        self._again.extendleft(reversed(self._taken[1:]))
        del self._taken[1:]
        cells = self._taken[0].rstrip("\r\n").split("\t", self._dialect.width)
        is_whole = self._dialect.delimiter == "\t" and len(cells) == self._dialect.width
        return Split(self._line, _Unquoted(self._taken[0]), cells, "" if is_whole else cause)

    def _swallows_rows(self) -> bool:
        """Whether the lines inside a pair of quotes are plainly rows of their own. Where they only may be, it warns."""
        delimiter, width = self._dialect.delimiter, self._dialect.width
        rows = [line.rstrip("\r\n").split(delimiter) for line in self._taken if line.strip()]
        if width == 1 or any(len(cells) != width or not cells[0].strip() for cells in rows):
            return False
        if delimiter != "\t" and not _are_numbered(rows):
            return False
        is_plain = delimiter == "\t" and (_are_numbered(rows) or len(rows) > 2 or width > 2)
        if not self._has_warned:
            self._has_warned = True
            outcome = "so it is read as part of the text" if is_plain else "and they are read as one. Check it"
            log.warning(
                "%s, line %d: a quote runs over %d lines that each look like a row, %s.",
                *(self._source, self._line, len(rows), outcome),
            )
        return is_plain


def _are_numbered(rows: Sequence[list[str]]) -> bool:
    return all(cells[0].isdigit() for cells in rows)
