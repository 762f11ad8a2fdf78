"""Any file of posts as a table. Its first bytes, its name and its first lines tell the format, in that order."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from sinai_spans.errors import InputError
from sinai_spans.io.packing import unpacker
from sinai_spans.io.peeking import is_pipe, peek, sample_beyond_ascii
from sinai_spans.io.spellings import Spellings
from sinai_spans.io.streams import TextStream
from sinai_spans.tables import guessing
from sinai_spans.tables.columns import TextColumn, find_column, find_text, fold_name, has_text, listing
from sinai_spans.tables.nesting import nested_names, replaced, strings_in, value_at
from sinai_spans.tables.registry import FORMATS, SUFFIXES, InputFormat, suffix_of
from sinai_spans.tables.rows import BadRow, IsHeader, Request, Row, Table, cell_text, first_row
from sinai_spans.tables.selection import select_texts

STDIN = Path("-")


@contextmanager
def open_table(path: Path, is_header: IsHeader, form: InputFormat | None = None, **options: Any) -> Iterator[Table]:
    """Open the file at a path, or stdin for `-`. The other arguments are those of `read_table`."""
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        source = "stdin" if path == STDIN else str(path)
        yield stack.enter_context(read_table(file, source, is_header, form, **options))


@contextmanager
def read_table(
    file: IO[bytes],
    source: str,
    is_header: IsHeader,
    form: InputFormat | None = None,
    limit: int | None = None,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    verbatim: bool = False,
) -> Iterator[Table]:
    """Read an open file as a table, whose rows are read as they are asked for.

    Args:
        file: The bytes, which may be packed.
        source: The file's name, for messages and for its suffix.
        is_header: Says whether a row has the wanted column names.
        form: The format, if the user has named it.
        limit: The most bytes that a packed file may unpack to.
        sheet: The sheet of a workbook.
        encoding: The text's encoding, if the user has named it.
        verbatim: Whether the table's `original` must encode each row's `raw` to exactly the bytes that it came from.

    Raises:
        InputError: The file is damaged, or in no format that is read.
    """
    request = Request(source, is_header, limit, sheet)
    is_plain_file = file.seekable() and not is_pipe(file)
    sample = sample_beyond_ascii(file, source) if is_plain_file else b""
    head, whole = peek(file, source, limit)
    unpacked = unpacker(head, whole)
    if unpacked:
        head, whole = peek(unpacked, source, limit)
        sample = b""
    form = guessing.binary_format(head, source) or form or SUFFIXES.get(suffix_of(source))
    with ExitStack() as stack:
        if form and FORMATS[form].magic:
            if unpacked or not is_plain_file:  # The binary formats need a file that can seek.
                file = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(whole, file)
            table = FORMATS[form].read(file, request)
        else:
            stream = TextStream(whole, source, encoding, sample, verbatim=verbatim)
            table = FORMATS[guessing.text_format(stream, is_header, form)].read(stream, request)
            if verbatim and table.original:
                table.original.plain = stream.spellings.plain
                table.rows = (_without_stand_ins(row, stream.spellings) for row in table.rows)
            size = _size(file)
            table.share_read = lambda: file.tell() / size if size else None
            table.is_live = is_pipe(file)
        if sheet is not None and table.sheet is None:
            raise InputError(f"{source} is not a workbook, so it has no sheet to choose.")
        yield table


def _without_stand_ins(row: Row | BadRow, spellings: Spellings) -> Row | BadRow:
    """Only a good row's `raw` is written back. The model and people get the real characters."""
    if not spellings:
        return row
    if isinstance(row, BadRow):
        return replace(row, raw=spellings.plain(row.raw))
    cells = row.cells
    for location, _, _ in strings_in(row.cells):
        value = value_at(cells, location)
        if isinstance(value, str):
            cells = replaced(cells, location, spellings.plain(value))
    return replace(row, cells=cells)


def _size(file: IO[bytes]) -> int:
    try:
        return os.fstat(file.fileno()).st_size if file.seekable() else 0
    except io.UnsupportedOperation:
        return 0


def column_names(table: Table) -> list[str]:
    """The names that could be given for the text's column, for a person to choose from."""
    columns, first = first_row(table)
    cells = first.cells if first else {}
    plain = [key for key in columns if not isinstance(cells.get(key), dict)]
    return [*plain, *nested_names(cells)]


def text_column(table: Table, wanted: str | None, option: str = "--column NAME") -> TextColumn:
    """Find the text in a table with one post in each row. `select_texts` also takes several, and those in lists."""
    columns, first = first_row(table)
    if not columns and not first:
        return TextColumn((wanted or "text",))
    return find_text(columns, first.cells if first else {}, wanted, table.source, option)


def table_texts(table: Table, column: str | None, option: str = "--column NAME") -> Iterator[str]:
    for item in select_texts(table, [] if column is None else [column], option).posts(table.rows):
        if isinstance(item, BadRow):
            raise InputError(f"{table.where(item)}: {item.cause}.")
        yield from item.texts.values()


def read_texts(path: Path, column: str | None) -> list[str]:
    with open_table(path, has_text(column)) as table:
        return list(table_texts(table, column))


def read_columns(path: Path, names: Sequence[str], optional: Sequence[str] = ()) -> Iterator[tuple[str, list[str]]]:
    """Where each row is, for messages, and its cells as text. An `optional` column that is absent has empty cells."""
    with open_table(path, set(map(fold_name, names)).issubset) as table:
        columns, _ = first_row(table)
        keys = [find_column(columns, name, table.source) for name in (*names, *optional)]
        if None in keys[: len(names)]:
            needed = " and ".join(map(repr, names))
            raise InputError(f"{path} has no header with {needed}. Its columns are {listing(columns.values())}.")
        for row in table.good_rows():
            yield table.where(row), ["" if key is None else cell_text(row.cells.get(key)) for key in keys]
