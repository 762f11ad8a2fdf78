"""Any file of posts as a table. Its first bytes, its name and its first lines tell the format, in that order."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Literal, cast

from sinai_spans.errors import InputError
from sinai_spans.formats import conll, delimited, json_records
from sinai_spans.formats.columns import TextColumn, find_column, find_text, fold_name, has_text, listing, nested_names
from sinai_spans.formats.rows import BadRow, IsHeader, Row, Shape, Table, cell_text, spoilt
from sinai_spans.io.limits import MAX_XLSX_BYTES
from sinai_spans.io.streams import Damaged, Overlong, TextStream, peek

InputFormat = Literal["csv", "tsv", "xlsx", "json", "jsonl", "parquet", "lines", "conll"]
STDIN = Path("-")
SUFFIXES: dict[str, InputFormat] = {
    **{".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".xlsx": "xlsx", ".json": "json", ".jsonl": "jsonl"},
    **{".ndjson": "jsonl", ".parquet": "parquet", ".conll": "conll"},
}
_MAGIC: dict[bytes, InputFormat] = {b"PK\x03\x04": "xlsx", b"PAR1\x15": "parquet"}
_JSON = re.compile(r'\s*(?:\[\s*(?:\{\s*"|\]\s*$|".*"\s*[,\]])|\{\s*")')


def suffix_of(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_table(
    path: Path, is_header: IsHeader, form: InputFormat | None = None, *, sheet: str | None = None
) -> Iterator[Table]:
    """`-` is stdin."""
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        yield stack.enter_context(
            read_table(file, "stdin" if path == STDIN else str(path), is_header, form, sheet=sheet)
        )


@contextmanager
def read_table(
    file: IO[bytes],
    source: str,
    is_header: IsHeader,
    form: InputFormat | None = None,
    limit: int | None = None,
    *,
    sheet: str | None = None,
) -> Iterator[Table]:
    """`limit` bounds the bytes that a packed file may unpack to. `sheet` names a workbook's sheet."""
    size = _size(file)
    head, whole = peek(file, source)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source} is an old or password-protected Excel file. Save it as xlsx or CSV.")
    form = next((name for magic, name in _MAGIC.items() if head.startswith(magic)), form)
    form = form or SUFFIXES.get(suffix_of(source))
    if sheet is not None and form != "xlsx":
        raise InputError(f"{source} is not a workbook, so it has no sheet to choose.")
    if form not in ("xlsx", "parquet"):
        unpacked = cast(IO[bytes], gzip.GzipFile(fileobj=whole)) if head.startswith(b"\x1f\x8b") else whole
        table = _read_text(TextStream(unpacked, source, limit), is_header, form)
        table.share_read = lambda: file.tell() / size if size else None
        yield table
        return
    with ExitStack() as stack:
        if not file.seekable():
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(whole, file)
        if form == "xlsx":
            from sinai_spans.formats import xlsx

            yield xlsx.read(file, source, is_header, limit or MAX_XLSX_BYTES, sheet)
        else:
            from sinai_spans.formats import parquet

            yield parquet.read(file, source, limit)


def _size(file: IO[bytes]) -> int:
    try:
        return os.fstat(file.fileno()).st_size if file.seekable() else 0
    except io.UnsupportedOperation:
        return 0


def _read_text(stream: TextStream, is_header: IsHeader, form: InputFormat | None) -> Table:
    if form == "tsv" and conll.begins_with_row(stream.head):  # column files are often named .tsv
        form = "conll"
    form = form or _guess(stream, is_header)
    if form == "jsonl" and not stream.head.lstrip().startswith("["):
        return json_records.read_lines(stream)
    if form in ("json", "jsonl"):
        return json_records.read_document(stream, is_header)
    if form == "conll":
        return conll.read(stream)
    if form == "lines":
        newline = "\r\n" if stream.head.partition("\n")[0].endswith("\r") else "\n"
        return Table(stream.source, form, Shape({"text": "text"}, newline=newline), _lines(stream))
    return delimited.read(stream, is_header, form)


def _guess(stream: TextStream, is_header: IsHeader) -> InputFormat:
    if _JSON.match(stream.head):
        first, _, rest = stream.head.strip().partition("\n")
        return "jsonl" if rest and first.rstrip().endswith("}") else "json"
    if conll.begins_with_row(stream.head):
        return "conll"
    if header := delimited.find_header(stream.head, is_header):
        is_alone = len(header.cells) == 1
        if (header.row == 0 and suffix_of(stream.source) != ".txt") if is_alone else header.fits_next_row:
            return "csv"
    return "lines"


def _lines(stream: TextStream) -> Iterator[Row | BadRow]:
    for number, line in enumerate(stream.lines(), 1):
        if isinstance(line, Damaged):
            yield BadRow(number, number, line.cause, line)
        else:
            yield Row(number, number, {"text": line.rstrip("\r\n")}, len(line))


def first_row(table: Table) -> tuple[dict[str, str], Row | None]:
    """The columns, and the first row, which stays in the table. Where rows name the columns, the first good one."""
    passed: list[Row | BadRow] = []
    for row in table.rows:
        passed.append(row)
        if isinstance(row, Row) or table.shape.columns or len(passed) == 100 or row.cause == Overlong.cause:
            break
    table.rows = chain(passed, table.rows)
    first = passed[-1] if passed and isinstance(passed[-1], Row) else None
    return table.shape.columns or {key: key for key in (first.cells if first else ())}, first


def column_names(table: Table) -> list[str]:
    """The names that could be given for the text's column, for a person to choose from."""
    columns, first = first_row(table)
    cells = first.cells if first else {}
    plain = [key for key in columns if not isinstance(cells.get(key), dict)]
    return [*plain, *nested_names(cells)]


def text_column(table: Table, wanted: str | None, option: str = "--column NAME") -> TextColumn:
    columns, first = first_row(table)
    if not columns and not first:
        return TextColumn((wanted or "text",))
    return find_text(columns, first.cells if first else {}, wanted, table.source, option)


def with_texts(table: Table, column: TextColumn) -> Iterator[tuple[Row, str] | BadRow]:
    for row in table.rows:
        try:
            yield row if isinstance(row, BadRow) else (row, column.read(row.cells))
        except ValueError as error:
            assert isinstance(row, Row)
            yield spoilt(row, str(error))


def table_texts(table: Table, column: str | None, option: str = "--column NAME") -> Iterator[str]:
    for item in with_texts(table, text_column(table, column, option)):
        if isinstance(item, BadRow):
            raise InputError(f"{table.where(item)}: {item.cause}.")
        yield item[1]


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
