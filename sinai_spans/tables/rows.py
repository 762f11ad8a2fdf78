"""What every file of posts is read as: a table of rows, some of which may be bad.

The table of file formats is here too. A new format is a module in this folder and a row in that table.

A format names its functions as `module:function`, so that a command imports only the formats that it uses.
"""

import base64
import datetime
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

from sinai_spans.errors import InputError
from sinai_spans.io.bytes import COMPRESSIONS
from sinai_spans.io.files import MAX_ROW
from sinai_spans.io.text import Overlong
from sinai_spans.spans import Detection
from sinai_spans.text.edits import Edit

Cells = dict[str, Any]
IsHeader = Callable[[set[str]], bool]  # given a row's folded cells
Write = Callable[[str], object]
Location = tuple[str | int, ...]  # the keys and positions in lists that lead to a value in a row
Changes = Mapping[Location, Sequence[Edit]]  # to a row's strings
HEADER_SEARCH_ROWS = 20
SEARCH_ROWS = 1000  # for a text that not every row has
# What the caller knows of a file: nothing but that it has posts, that it is a table with columns that someone has
# named, that it is a table with no header, or that it is a labelled corpus.
Expected = Literal["posts", "table", "no-header", "corpus"]


@dataclass(frozen=True)
class Request:
    """What a format's reader is asked for."""

    source: str  # the file's name, for messages
    is_header: IsHeader
    limit: int | None = None  # of the bytes that the file may unpack to
    sheet: str | None = None
    expects: Expected = "posts"


@dataclass(frozen=True, slots=True)
class Row:
    """`number` counts from 1, without the header. `line` is 0 in a file that has no lines.

    People are shown `sheet_row`: the number that a spreadsheet gives the row, or else the record's place in its file.
    """

    number: int
    line: int
    cells: Cells
    size: int = 0  # in characters, roughly
    skipped: int = 0  # the header, titles and empty rows above it
    raw: str = ""  # as a text file has it
    before: str = ""  # the file's text between the last row and this one

    @property
    def sheet_row(self) -> int:
        return self.number + self.skipped

    def stripped(self, key: str | None) -> str:
        """A cell as text, which is empty where the table has no such column."""
        return cell_text(self.cells.get(key)).strip() if key else ""


@dataclass(frozen=True, slots=True)
class BadRow:
    number: int
    line: int
    cause: str
    raw: str
    skipped: int = 0

    @property
    def sheet_row(self) -> int:
        return self.number + self.skipped


@dataclass(frozen=True)
class Shape:
    """What a writer needs to give a table back as it came."""

    columns: dict[str, str] | None  # each cell's key and its heading; None where rows name their own
    schema: Any = None  # Arrow's
    for_excel: bool = False
    newline: str = "\n"


@dataclass
class Original:
    """What it takes, beside its rows, to give a text file back as it was typed."""

    encode: Callable[[str, bool], bytes]  # a piece of the text, and whether it is the first
    rewrite: Callable[[Row, Changes], str]
    opening: str = ""
    separator: str = ""  # that stands before every row but the first
    closing: str = ""  # known once the last row has been read
    plain: Callable[[str], str] = str  # a piece of the text without stand-ins, for output in another encoding


class Outer(NamedTuple):
    """The object around a JSON file's list: the list's key, and the other members that have been read."""

    key: str
    cells: Cells


class Marked(NamedTuple):
    """A post, for a format that does not keep the input's columns. `others` are the cells beside its text."""

    row: Row
    others: Cells
    detection: Detection


class Listing(NamedTuple):
    """The posts of a file with their detections, and whether the model scores a post as a whole."""

    name: str
    posts: Iterable[Marked]
    has_post_score: bool = True


@dataclass
class Table:
    source: str
    form: str
    shape: Shape
    rows: Iterator[Row | BadRow]
    share_read: Callable[[], float | None] = lambda: None
    sheet: str | None = None  # the one that is read, in a workbook
    sheets: Sequence[str] = ()  # all that hold anything
    original: Original | None = None
    outer: Outer | None = None
    is_live: bool = False  # its rows arrive over time, from a pipe
    may_lack_header: bool = False  # the row that is taken for its header could be a post

    def where(self, row: Row | BadRow) -> str:
        return place(self.source, row)

    def good_rows(self) -> Iterator[Row]:
        for row in self.rows:
            if isinstance(row, BadRow):
                refuse_row(self.source, row)
            yield row


def look_ahead(table: Table, is_wanted: Callable[[Row], object]) -> Row | None:
    """Find a row near the top of a table. It stays in the table, and so do those above it."""
    passed: list[Row | BadRow] = []
    size = 0
    found = None
    for row in islice(table.rows, SEARCH_ROWS):
        passed.append(row)
        size += row.size if isinstance(row, Row) else len(row.raw)
        if isinstance(row, Row) and is_wanted(row):
            found = row
        if found or size > MAX_ROW or (isinstance(row, BadRow) and row.cause == Overlong.cause):
            break
    table.rows = chain(passed, table.rows)
    return found


def first_row(table: Table) -> tuple[dict[str, str], Row | None]:
    """The columns, and the first good row, which stays in the table."""
    first = look_ahead(table, lambda row: True)
    return table.shape.columns or {key: key for key in (first.cells if first else ())}, first


def place(source: str, row: Row | BadRow) -> str:
    return f"{source}, row {row.sheet_row}" + (f" (line {row.line})" if row.line else "")


def refuse_row(source: str, row: BadRow, advice: str = "") -> NoReturn:
    raise InputError(f"{place(source, row)}: {row.cause}.{advice}")


def as_bad_row(row: Row, cause: str) -> BadRow:
    return BadRow(row.number, row.line, cause, to_json(row.cells), row.skipped)


def keyed(headings: Sequence[str]) -> dict[str, str]:
    """A key for each heading, which differs from it only where it is blank or repeated."""
    columns: dict[str, str] = {}
    taken = set(headings)
    for index, heading in enumerate(headings, 1):
        key = heading
        if not key.strip() or key in columns:
            key = f"{heading.strip() or 'column'}_{index}"
            while key in taken:
                key += "_"
            taken.add(key)
        columns[key] = heading
    return columns


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return to_json(value) if isinstance(value, bool | list | tuple | dict) else _as_text(value)


def to_json(value: Any) -> str:
    """ASCII alone, so that no character of a post can end the line or command a terminal."""
    try:
        return json.dumps(value, allow_nan=False, default=_as_text)
    except ValueError:  # JSON has no NaN or infinity, so they become null.
        return json.dumps(json.loads(json.dumps(value, default=_as_text), parse_constant=lambda _: None))


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


@dataclass(frozen=True)
class Format:
    """A format has a reader, and a writer if it can hold any table."""

    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Any, Request], Table]  # given a `TextStream`, or a seekable file if it is binary
    write_table: Callable[[IO[bytes], Any], None] | None = None  # given an `Output`; it keeps the input's columns
    magic: bytes = b""  # a binary format's first bytes
    spans_as: Literal["flat", "nested", "json"] = "flat"  # which columns `detect` adds to a table
    why_unwritable: Callable[[Iterable[Any]], str] | None = None  # given a row's cells; empty if it can be


def _lazy(name: str, **options: Any) -> Callable[..., Any]:
    return lambda *arguments: resolve_name(f"sinai_spans.tables.{name}")(*arguments, **options)


_ROWS = (
    Format("csv", (".csv",), _lazy("csv:read"), _lazy("csv:write")),
    Format("tsv", (".tsv", ".tab"), _lazy("csv:read", delimiters="\t,;|"), _lazy("csv:write", delimiter="\t")),
    Format(
        "xlsx", (".xlsx",), _lazy("xlsx:read"), _lazy("xlsx:write"), b"PK\x03\x04", "flat", _lazy("xlsx:why_unwritable")
    ),
    Format("json", (".json",), _lazy("json:read"), _lazy("json:write", as_list=True), spans_as="json"),
    Format("jsonl", (".jsonl", ".ndjson"), _lazy("json:read", as_lines=True), _lazy("json:write"), spans_as="json"),
    Format("parquet", (".parquet",), _lazy("parquet:read"), _lazy("parquet:write"), b"PAR1\x15", spans_as="nested"),
    Format("lines", (), _lazy("reading:read_plain_lines")),
    Format("conll", (".conll", ".conllu", ".iob", ".iob2", ".bio"), _lazy("column_file:read")),
)
FORMATS = {row.name: row for row in _ROWS}
READ_FORMATS = tuple(FORMATS)
TABLE_FORMATS = tuple(row.name for row in _ROWS if row.write_table)
SUFFIXES = {suffix: row.name for row in _ROWS for suffix in row.suffixes}

# The choices of the commands' options.
if TYPE_CHECKING:
    InputFormat = str
    MaskFormat = str
else:
    InputFormat = Literal[READ_FORMATS]
    MaskFormat = Literal[("text", *TABLE_FORMATS)]


def suffix_of(name: str) -> str:
    """The suffix that tells a file's format, which for `a.csv.gz` is `.csv`."""
    path = Path(name.lower())
    return Path(path.stem).suffix if path.suffix in COMPRESSIONS else path.suffix
