"""CSV and TSV, as programs and spreadsheets write them."""

import codecs
import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import IO, Any

from sinai_spans.errors import InputError
from sinai_spans.io.streams import TextStream
from sinai_spans.tables.delimited_rows import Dialect, RowSplitter
from sinai_spans.tables.headers import DELIMITERS, Header, choose_header, split_top_rows
from sinai_spans.tables.rows import BadRow, Changes, Original, Request, Row, Shape, Table, Write, cell_text, keyed
from sinai_spans.tables.writing import Output, text_writer
from sinai_spans.text.edits import Edit, apply_edits, edit_escaped

log = logging.getLogger(__name__)
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+@-])")
_NUMBER = re.compile(r"[+-][0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?")
_QUOTED_CHARACTER = re.compile('""|.', re.DOTALL)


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
    header, warning = choose_header(top, request.is_header)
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
    return Table(stream.source, form, shape, _rows(splitter, header, columns, original), original=original)


def _rows(splitter: RowSplitter, header: Header, columns: dict[str, str], original: Original) -> Iterator[Row | BadRow]:
    width = len(columns)
    named_width = header.width  # without the empty headings at the end
    skipped = header.sheet_row
    number = 0
    blank_lines: list[str] = []
    for line, raw, cells, cause in splitter:
        is_empty_post = width == 1 and bool(cells)
        if not (cause or is_empty_post or any(map(str.strip, cells))):
            skipped += 1
            blank_lines.append(raw)
            continue
        number += 1
        if not cause and (len(cells) < named_width or any(cells[width:])):
            cause = (
                f"{len(cells)} cell(s) under a header of {named_width}. "
                f"Put quotes round any text that holds {header.delimiter!r} or a line break"
            )
        if cause:
            yield BadRow(number, line, cause, raw, skipped)
        else:
            padded = dict(zip(columns, chain(map(unescape, cells), [""] * width), strict=False))
            yield Row(number, line, padded, len(raw), skipped, raw, "".join(blank_lines))
        blank_lines.clear()
    original.closing = "".join(blank_lines)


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
