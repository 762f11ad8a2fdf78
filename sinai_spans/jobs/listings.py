"""The outputs of `detect` that list posts in a way of their own, and so are no table with the input's columns."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import IO, TYPE_CHECKING, Literal

from sinai_spans.tables.registry import FORMATS, TABLE_FORMATS
from sinai_spans.tables.rows import Listing


@dataclass(frozen=True)
class ListingFormat:
    """`writer` is named as `module:function`, so that a command imports only the one that it uses."""

    name: str
    suffixes: tuple[str, ...]
    writer: str

    def write(self, file: IO[bytes], listing: Listing) -> None:
        """Write the detections of a file's posts."""
        write: Callable[[IO[bytes], Listing], None] = resolve_name(f"sinai_spans.{self.writer}")
        write(file, listing)


_ROWS = (
    ListingFormat("conll", FORMATS["conll"].suffixes, "corpus.formats.conll:write_detections"),
    ListingFormat("text", (".txt",), "reports.highlight:write"),
    ListingFormat("html", (".html", ".htm"), "reports.review_page:write"),
    ListingFormat("semeval", (), "corpus.formats.submission:write_lines"),
    ListingFormat("zip", (".zip",), "corpus.formats.submission:write_zip"),
)
LISTING_FORMATS = {row.name: row for row in _ROWS}
OUTPUT_SUFFIXES = {
    **{suffix: name for name in TABLE_FORMATS for suffix in FORMATS[name].suffixes},
    **{suffix: row.name for row in _ROWS for suffix in row.suffixes},
}

# The choices of `detect --format`. A zip is asked for by its suffix alone.
if TYPE_CHECKING:
    DetectFormat = str
else:
    DetectFormat = Literal[tuple(name for name in (*TABLE_FORMATS, *LISTING_FORMATS) if name != "zip")]
