"""The JSON that Facebook, Messenger and Instagram export, whose texts a JSON parser garbles.

Meta escapes each byte of a character's UTF-8 as if it were a character, so that `é` parses as `Ã©`.
"""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from sinai_spans.tables.rows import BadRow, Row

log = logging.getLogger(__name__)
ESCAPED_CHARACTER = re.compile(r"\\u00[c-f].(?:\\u00[89ab].)+|\\u....|\\.|.", re.DOTALL)
_ESCAPED_BYTES = re.compile(r"\\u00[c-f].\\u00[89ab]")
_TIMESTAMP = re.compile(r'timestamp(?:_ms)?"\s*:\s*\d')
_GOLD = re.compile(r'"(?:spans|labels?|entities|annotations)"\s*:\s*\[')
_GARBLED = (
    "%s, row %d: the text is garbled, as in Meta's exports: its UTF-8 was saved as if it were Latin-1. "
    "It is read as it stands, so abuse in it may be missed."
)


class MetaRecord(str):
    """A record as it was typed, whose strings are escaped in Meta's way."""


def repaired_rows(rows: Iterable[Row | BadRow], source: str) -> Iterator[Row | BadRow]:
    """Give Meta's records the texts that people typed. They are known by their escapes and their numeric timestamps.

    A text in any other record stays as it parses, since gold offsets may count its characters, and gets a warning.
    """
    has_warned = False
    for row in rows:
        cells = _repaired_cells(row) if isinstance(row, Row) else None
        if cells and isinstance(row, Row) and _TIMESTAMP.search(row.raw) and not _GOLD.search(row.raw):
            row = replace(row, cells=cells, raw=MetaRecord(row.raw))
        elif cells and not has_warned:
            has_warned = True
            log.warning(_GARBLED, source, row.sheet_row)
        yield row


def repaired(value: Any) -> Any:
    """Decode each string in a parsed value as UTF-8. Raises UnicodeError if one is not escaped in Meta's way."""
    if isinstance(value, str):
        return value.encode("latin-1").decode("utf-8")
    if isinstance(value, dict):
        return {repaired(key): repaired(item) for key, item in value.items()}
    if isinstance(value, list):
        return [repaired(item) for item in value]
    return value


def garbled(text: str) -> str:
    """Spell a text as it would parse from Meta's export."""
    return text.encode("utf-8", "replace").decode("latin-1")


def _repaired_cells(row: Row) -> Any:
    if not _ESCAPED_BYTES.search(row.raw) or not row.raw.isascii():
        return None
    try:
        return repaired(row.cells)
    except UnicodeError:
        return None
