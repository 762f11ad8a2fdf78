"""The table of file formats. A new one is a module in this folder and a row here.

A row names its functions as `module:function`, so that a command imports only the formats that it uses.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, TYPE_CHECKING, Any, Literal

from sinai_spans.io.packing import PACKINGS
from sinai_spans.tables.rows import Request, Table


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


def _lazy(name: str) -> Callable[..., Any]:
    return lambda *arguments: resolve_name(f"sinai_spans.tables.{name}")(*arguments)


_ROWS = (
    Format("csv", (".csv",), _lazy("delimited:read_csv"), _lazy("delimited:write_csv")),
    Format("tsv", (".tsv", ".tab"), _lazy("delimited:read_tsv"), _lazy("delimited:write_tsv")),
    Format(
        "xlsx",
        (".xlsx",),
        _lazy("xlsx:read"),
        _lazy("xlsx_writer:write"),
        magic=b"PK\x03\x04",
        why_unwritable=_lazy("xlsx:why_unwritable"),
    ),
    Format("json", (".json",), _lazy("json_document:read"), _lazy("json_records:write_list"), spans_as="json"),
    Format(
        "jsonl",
        (".jsonl", ".ndjson"),
        _lazy("json_document:read_lines"),
        _lazy("json_records:write_lines"),
        spans_as="json",
    ),
    Format("parquet", (".parquet",), _lazy("parquet:read"), _lazy("parquet:write"), b"PAR1\x15", spans_as="nested"),
    Format("lines", (), _lazy("lines:read")),
    Format("conll", (".conll", ".conllu", ".iob", ".iob2", ".bio"), _lazy("token_lines:read")),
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
    return Path(path.stem).suffix if path.suffix in PACKINGS else path.suffix
