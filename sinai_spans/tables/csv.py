"""CSV and TSV, as programs and spreadsheets write them. One stray quote spoils no more than its own row."""

import codecs
import csv
import logging
import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from types import SimpleNamespace
from typing import IO, NamedTuple

from sinai_spans.errors import InputError
from sinai_spans.io.files import MAX_ROW
from sinai_spans.io.text import Damaged, HeldText, Overlong, TextStream
from sinai_spans.tables.columns import DELIMITERS, Header, choose_header, split_top_rows
from sinai_spans.tables.rows import BadRow, Changes, Original, Request, Row, Shape, Table, cell_text, keyed
from sinai_spans.tables.writing import Output, text_writer
from sinai_spans.text.edits import Edit, apply_edits

log = logging.getLogger(__name__)
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+@-])")
_NUMBER = re.compile(r"[+-][0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?")
_QUOTED_ROWS = "%s, line %d: a quote runs over %d lines that each look like a row, %s."
Split = tuple[int, str, list[str], str]  # a row's first line, its text, its cells, and why it could not be split

REREADS = 16  # how often, on average, a character may be read again after a stray quote. This keeps reading linear.


class Dialect(NamedTuple):
    delimiter: str
    skips_spaces: bool  # before a cell
    width: int


class _Unquoted(str):
    """A line whose quotes are part of its text. Many a TSV gives them no meaning."""


def escape(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    is_formula = _FORMULA.match(cell) and not (len(cell) < 64 and _NUMBER.fullmatch(cell))
    return "'" + cell if is_formula else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and escape(cell[1:]) == cell else cell


def read(stream: TextStream, request: Request, delimiters: str = DELIMITERS) -> Table:
    """Read a table whose cells are separated by one of the `delimiters`. Where several fit, the first counts."""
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
    lines = stream.lines()
    original = Original(stream.encode, partial(_rewrite, dialect), opening="".join(islice(lines, header.last_line)))
    splits = _split_rows(lines, header.last_line + 1, dialect, stream.source)
    rows = _rows(splits, header, columns, original, HeldText(stream.source))
    form = "tsv" if header.delimiter == "\t" else "csv"
    shape = Shape(columns, for_excel=stream.is_from_windows)
    return Table(stream.source, form, shape, rows, original=original, may_lack_header=header.may_be_post)


def _split_rows(lines: Iterator[str], line_number: int, dialect: Dialect, source: str) -> Iterator[Split]:
    """Of the lines that `csv.reader` took for a broken row, all but the first are read again."""
    given_back: deque[str] = deque()
    taken: list[str] = []  # the lines of the row
    reread_budget = 4 * MAX_ROW  # in characters
    has_warned = False

    def row_lines() -> Iterator[str]:
        size = 0
        while size <= MAX_ROW and not (taken and isinstance(taken[-1], Overlong)):
            line = given_back.popleft() if given_back else next(lines, None)
            if line is None:
                return
            taken.append(line)
            size += len(line) + 8  # so that very many short lines reach the limit soon
            yield line
        raise csv.Error(Overlong.cause)

    options = csv.reader([], delimiter=dialect.delimiter, strict=True, skipinitialspace=dialect.skips_spaces).dialect
    while True:
        taken.clear()
        cause = ""
        try:
            cells = next(csv.reader(row_lines(), options))
        except StopIteration:
            return
        except csv.Error as error:
            cause = f"{error}. Look for a quote that is not closed or doubled"
        raw = "".join(taken)
        look_like_rows, are_rows = _quoted_rows(taken, dialect) if taken[1:] and not cause else (False, False)
        if look_like_rows and not has_warned:
            has_warned = True
            outcome = "so it is read as part of the text" if are_rows else "and they are read as one. Check it"
            log.warning(_QUOTED_ROWS, source, line_number, sum(bool(line.strip()) for line in taken), outcome)
        if cause or are_rows:
            reread_budget -= len(raw) + 8 * len(taken)
            if reread_budget < 0:
                raise InputError(f"{source}, line {line_number}: too many quotes are not closed. Export it again.")
            given_back.extendleft(reversed(taken[1:]))
            del taken[1:]
            raw = _Unquoted(taken[0])
            cells = raw.rstrip("\r\n").split("\t", dialect.width)
            cause = "" if dialect.delimiter == "\t" and len(cells) == dialect.width else cause
        yield line_number, raw, cells, next((line.cause for line in taken if isinstance(line, Damaged)), cause)
        line_number += len(taken)
        reread_budget += REREADS * len(raw)


def _quoted_rows(lines: Sequence[str], dialect: Dialect) -> tuple[bool, bool]:
    """Whether the lines inside a pair of quotes could be rows of their own, and whether they plainly are."""
    rows = [line.rstrip("\r\n").split(dialect.delimiter) for line in lines if line.strip()]
    if dialect.width == 1 or any(len(cells) != dialect.width or not cells[0].strip() for cells in rows):
        return False, False
    has_tabs = dialect.delimiter == "\t"
    are_numbered = all(cells[0].isdigit() for cells in rows)
    return has_tabs or are_numbered, has_tabs and (are_numbered or len(rows) > 2 or dialect.width > 2)


def _rows(
    splits: Iterator[Split], header: Header, columns: dict[str, str], original: Original, blank_lines: HeldText
) -> Iterator[Row | BadRow]:
    width = len(columns)
    named_width = header.width  # without the empty headings at the end
    skipped = header.sheet_row
    number = 0
    for line, raw, cells, cause in splits:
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
    has_quoting = not isinstance(row.raw, _Unquoted)
    spaces = " *+" if has_quoting and dialect.skips_spaces else ""
    quoted = '"(?:[^"]|"")*+"' if has_quoting else "(?!)"
    cells = re.finditer(f"(?s){spaces}(({quoted})|[^{re.escape(dialect.delimiter)}\r\n]*+).?", row.raw)
    edits = []
    for key, cell in zip(row.cells if changes else (), cells, strict=False):
        if (key,) in changes:
            typed = _edited_cell(cell[1], bool(cell[2]), row.cells[key], changes[key,], dialect.delimiter)
            edits.append(Edit(*cell.span(1), typed))
    return apply_edits(row.raw, edits)


def _edited_cell(typed: str, is_quoted: bool, text: str, edits: Sequence[Edit], delimiter: str) -> str:
    """Edit a cell as the file spells it. The edits count in `text`, which lacks any apostrophe before a formula."""
    unquoted = typed[1:-1].replace('""', '"') if is_quoted else typed
    shift = len(unquoted) - len(text)
    edited = unquoted[:shift] + apply_edits(unquoted[shift:], edits)
    opens_quote = edited.startswith('"') and not typed.startswith('"')
    needs_quotes = is_quoted or opens_quote or any(mark in edited for mark in (delimiter, "\r", "\n"))
    return '"' + edited.replace('"', '""') + '"' if needs_quotes else edited


def write(file: IO[bytes], output: Output, delimiter: str = ",") -> None:
    with output.as_grid() as grid:
        if output.shape.for_excel:
            file.write(codecs.BOM_UTF8)  # Without it, Excel does not read UTF-8.
        writer = csv.writer(SimpleNamespace(write=text_writer(file)), delimiter=delimiter)
        writer.writerows([escape(cell_text(cell)) for cell in row] for row in chain([grid.headings], grid.rows))
