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
    if not (top := split_top_rows(stream.head, delimiters)):
        raise InputError(f"{stream.source} is empty. It needs a header that names its columns.")
    header, doubt = choose_header(top, request.is_header)
    if doubt:
        log.warning("%s: %s.", stream.source, doubt)
    elif header.above:
        log.info("%s: the header is taken to be on line %d.", stream.source, header.last_line)
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    if spaced:
        log.warning(
            "%s has a space after each %r of its header, so spaces before a cell are skipped.",
            *(stream.source, header.delimiter),
        )
    columns = keyed([unescape(cell.lstrip(" ") if spaced else cell) for cell in header.cells])
    splitter = RowSplitter(stream, dialect := Dialect(header.delimiter, spaced, len(columns)))
    original = Original(stream.encode, partial(_rewrite, dialect), opening=splitter.skip_lines(header.last_line))
    form, shape = "tsv" if header.delimiter == "\t" else "csv", Shape(columns, for_excel=stream.is_from_windows)
    return Table(stream.source, form, shape, _rows(splitter, header, columns, original), original=original)


def _rows(splitter: RowSplitter, header: Header, columns: dict[str, str], original: Original) -> Iterator[Row | BadRow]:
    width, named = len(columns), header.width
    number, skipped, blank = 0, header.sheet_row, list[str]()
    for line, raw, cells, cause in splitter:
        if not cause and not any(cell.strip() for cell in cells) and not (cells and width == 1):
            skipped += 1
            blank.append(raw)
            continue
        number += 1
        if not cause and (len(cells) < named or any(cells[width:])):
            cause = (
                f"{len(cells)} cell(s) under a header of {named}. "
                f"Put quotes round any text that holds {header.delimiter!r} or a line break"
            )
        if cause:
            yield BadRow(number, line, cause, raw, skipped)
        else:
            padded = dict(zip(columns, chain(map(unescape, cells), [""] * width), strict=False))
            yield Row(number, line, padded, len(raw), skipped, raw, "".join(blank))
        blank.clear()
    original.closing = "".join(blank)


def _rewrite(dialect: Dialect, row: Row, changes: Changes) -> str:
    """The row as it was typed, with edits to some of its cells."""
    if not changes:
        return row.raw
    edits = []
    for key, (start, end, is_quoted) in zip(row.cells, dialect.places(row.raw), strict=False):
        if not (own := changes.get((key,))):
            continue
        typed = row.raw[start + is_quoted : end - is_quoted]
        cell = typed.replace('""', '"') if is_quoted else typed
        apostrophe = len(cell) - len(row.cells[key])
        own = [Edit(first + apostrophe, last + apostrophe, new) for first, last, new in own]
        if is_quoted:
            typed = f'"{edit_escaped(typed, own, _QUOTED_CHARACTER, _double_quotes)}"'
        else:
            typed = apply_edits(typed, own)
            opens_quote = typed.startswith('"') and not cell.startswith('"')
            if opens_quote or any(mark in typed for mark in (dialect.delimiter, "\r", "\n")):
                typed = f'"{_double_quotes(typed)}"'
        edits.append(Edit(start, end, typed))
    return apply_edits(row.raw, edits)


def _double_quotes(text: str) -> str:
    return text.replace('"', '""')


def write_tsv(file: IO[bytes], output: Output) -> None:
    write_csv(file, output, "\t")


def write_csv(file: IO[bytes], output: Output, delimiter: str = ",") -> None:
    with output.as_grid() as grid:
        file.write(codecs.BOM_UTF8 * output.shape.for_excel)  # without it, Excel does not read UTF-8
        write(text_writer(file), grid.headings, grid.rows, delimiter)


def write(put: Write, headings: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    writer = csv.writer(SimpleNamespace(write=put), delimiter=delimiter)
    writer.writerows([escape(cell_text(cell)) for cell in row] for row in chain([headings], rows))
