"""Which row of a table is its header, and which character parts the cells of a text file."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from sinai_spans.tables.columns import fold_name
from sinai_spans.tables.rows import HEADER_SEARCH_ROWS, IsHeader

DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"\s*[+-]?\d[\d.,:/ -]*")


@dataclass(frozen=True)
class Header:
    """A row near the top of a table, which may be its header."""

    cells: list[str]
    sheet_row: int
    above: Sequence["Header"] = field(repr=False)  # the rows that hold anything
    below: Sequence[list[str]] = field(repr=False)
    last_line: int = 0
    delimiter: str = ""

    @property
    def width(self) -> int:
        """Up to its last filled cell."""
        return max(index for index, cell in enumerate(self.cells, 1) if cell.strip())

    @property
    def follows_gap(self) -> bool:
        return bool(self.above) and self.above[-1].sheet_row < self.sheet_row - 1


def top_rows(rows: Iterable[tuple[list[str], int, int]], delimiter: str = "") -> list[Header]:
    """Each row comes as its cells, its number in a spreadsheet and its last line."""
    filled = [row for row in rows if any(cell.strip() for cell in row[0])]
    found: list[Header] = []
    for index, (cells, number, line) in enumerate(filled):
        found.append(Header(cells, number, found[:], [row[0] for row in filled[index + 1 :]], line, delimiter))
    return found


def split_top_rows(head: str, delimiters: str = DELIMITERS) -> list[Header]:
    """The first rows of a text, as each delimiter would split them: the earliest first, and then the widest."""
    declared = re.match(r'"?sep=(.)"?(?:\r|\n)', head)
    found = []
    for delimiter in declared[1] if declared else delimiters:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
        rows = enumerate(islice(reader, bool(declared), HEADER_SEARCH_ROWS + 1), 1)  # Excel hides a `sep=` line
        found += top_rows(((cells, number, reader.line_num) for number, cells in rows), delimiter)
    return sorted(found, key=lambda row: (row.last_line, -len(row.cells)))


def _first_named(rows: Sequence[Header], is_header: IsHeader) -> Header | None:
    """The first row with the wanted names. Below the top, one with a whole number in it is data."""
    named = (row for row in rows if is_header(set(map(fold_name, row.cells))))
    return next((row for row in named if not (row.above and any(map(str.isdigit, row.cells)))), None)


def _rival_above(header: Header, rows: Sequence[Header]) -> Header | None:
    """A row further up that could be the header too. Then `header` may be data, with a cell such as "comment"."""
    splits = [row for row in rows if row.last_line == header.last_line and row.width > 1]
    if not splits:  # a single column, where only an empty row tells a title from a header
        return header.above[0] if header.above and not header.follows_gap else None
    for row in splits:
        for above in row.above:
            if above.width >= row.width and not _is_note(above) and not _is_title_of(above, row):
                return above
    return None


def _is_title_of(above: Header, row: Header) -> bool:
    """Whether a line such as "Forum posts, April" has cells only by chance. It takes two of these three signs."""
    reads_as_prose = _has_space_after_delimiter(above) and not _has_space_after_delimiter(row)
    has_figure = any(cell[:1].isdigit() for cell in above.cells)
    signs = [reads_as_prose or has_figure, row.follows_gap, _heads_numbers(row)]
    return sum(signs) >= 2


def _has_space_after_delimiter(row: Header) -> bool:
    return any(cell.startswith(" ") for cell in row.cells[1:])


def _heads_numbers(row: Header) -> bool:
    """Whether one of its cells is a word with only numbers below it, which a row of data would not have."""
    return any(heading.strip() and not _NUMBER.fullmatch(heading) for heading in _above_numbers(row))


def _above_numbers(row: Header) -> list[str]:
    """The cells that have only numbers below them."""
    columns = zip(*(cells for cells in row.below if len(cells) == len(row.cells)), strict=True)
    return [cell for cell, column in zip(row.cells, columns, strict=False) if all(map(_NUMBER.fullmatch, column))]


def _is_note(row: Header) -> bool:
    """A title, or a label with its value, such as "Exported" and "2024-05-01"."""
    filled = [cell.strip() for cell in row.cells if cell.strip()]
    if len(filled) == 2:
        return filled[0].endswith(":") or (filled[1][0].isdigit() and not filled[0].isdigit())
    return len(filled) == 1 and row.width != 2  # pandas leaves the heading of its index empty


def find_header(head: str, is_header: IsHeader) -> Header | None:
    """A row is the header only if nothing above it could be."""
    rows = split_top_rows(head)
    header = _first_named(rows, is_header)
    return None if header is None or _rival_above(header, rows) else header


def _guess_header(rows: Sequence[Header]) -> Header:
    """Guess the header of a table that lacks the wanted names, so that an error can list those that it has."""
    wide = (row for row in rows if row.width > 1 and row.below and len(row.below[0]) <= len(row.cells))
    return next((row for row in wide if not _is_note(row) and (not row.delimiter or fits_rows_below(row))), rows[0])


def fits_rows_below(header: Header) -> bool:
    """Whether the next row has as many cells, and most of those after it. The last may have been cut short."""
    fits = [len(cells) == len(header.cells) for cells in header.below]
    return not fits or (fits[0] and 2 * sum(fits) > len(fits[:-1]))


def plainly_heads_a_table(header: Header) -> bool:
    """Lines of prose have commas too, and one of them may begin with the word "Content"."""
    if not fits_rows_below(header):
        return False
    if header.delimiter == "\t" or _above_numbers(header):
        return True
    reads_as_prose = any(cell.startswith(" ") or cell.endswith((".", "!")) for cell in header.cells)
    is_set_apart = header.follows_gap or all(len(row.cells) == len(header.cells) for row in header.above)
    return is_set_apart and not reads_as_prose


def choose_header(rows: Sequence[Header], is_header: IsHeader) -> tuple[Header, str]:
    """The header, and a sentence to warn with if a row below it might be the header instead."""
    header = _first_named(rows, is_header)
    if header is None:
        return _guess_header(rows), ""
    rival = _rival_above(header, rows)
    if rival is None:
        return header, ""
    warning = f"row {rival.sheet_row} is taken for the header. If row {header.sheet_row} is, delete the rows above it"
    return rival, warning
