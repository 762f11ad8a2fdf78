"""JSON, read and written a record at a time: a list, an object around a list, or records one after another.

The standard decoder does the parsing. Unlike a streaming parser such as ijson, it tells where each record begins and
ends, which line numbers and `mask` need, and it takes the NaN, raw tabs and lone surrogates of real exports.

The exports of Facebook, Messenger and Instagram are repaired as they are read. Meta escapes each byte of a character's
UTF-8 as if it were a character, so that `é` parses as `Ã©`.
"""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.bytes import BLOCK_BYTES
from sinai_spans.io.files import MAX_JSON_DEPTH, MAX_ROW
from sinai_spans.io.text import SURROGATE, Damaged, HeldText, Overlong, TextStream
from sinai_spans.tables.columns import fold_name, is_pieces
from sinai_spans.tables.rows import (
    BadRow,
    Cells,
    Changes,
    IsHeader,
    Original,
    Outer,
    Request,
    Row,
    Shape,
    Table,
    Write,
    cell_text,
    first_row,
    to_json,
)
from sinai_spans.tables.writing import Output, text_writer
from sinai_spans.text.edits import Edit, apply_edits, edit_escaped

log = logging.getLogger(__name__)

_TOO_DEEP = f"its JSON is nested deeper than the limit of {MAX_JSON_DEPTH}"
_REPEATED_KEY = "it has the key {} twice, and one value would hide the other"
_DECODER = json.JSONDecoder(strict=False)  # a tab inside a string is harmless
_VISIBLE = re.compile(r"[^ \t\r\n]")
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRING_OR_BREAK = re.compile(rf"({_STRING})|[\r\n][ \t\r\n]*", re.DOTALL)
_TOKEN = re.compile(rf"(?P<key>{_STRING})\s*:|{_STRING}|[\[\]{{}},]|[\w.+-]+", re.DOTALL)
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)

_META_CHARACTER = re.compile(r"\\u00[c-f].(?:\\u00[89ab].)+|\\u....|\\.|.", re.DOTALL)
_ESCAPED_BYTES = re.compile(r"\\u00[c-f].\\u00[89ab]")
_TIMESTAMP = re.compile(r'timestamp(?:_ms)?"\s*:\s*\d')
_GOLD = re.compile(r'"(?:spans|labels?|entities|annotations)"\s*:\s*\[')
_GARBLED = (
    "%s, row %d: the text is garbled, as in Meta's exports: its UTF-8 was saved as if it were Latin-1. "
    "It is read as it stands, so abuse in it may be missed."
)


def read(stream: TextStream, request: Request, *, as_lines: bool = False) -> Table:
    """Read a file of JSON in any of its layouts. One that is named `as_lines` may still be one list."""
    original = Original(stream.encode, rewrite)
    shape = Shape(None, for_excel=stream.is_from_windows)
    is_list = stream.head.lstrip().startswith("[")
    if not is_list and (as_lines or _begins_as_lines(stream.head, request.is_header)):
        rows = _repaired_rows(_line_rows(stream, original), stream.source)
        return Table(stream.source, "jsonl", shape, rows, original=original)
    cursor = _Cursor(stream)
    key = _list_of_posts(cursor, request.is_header) if cursor.peek() == "{" else None
    outer = None if key is None else Outer(key, {})
    if outer:
        log.info("%s: reading the list under %s.", stream.source, excerpt(outer.key))
    rows = _repaired_rows(_document_rows(cursor, original, outer), stream.source)
    table = Table(stream.source, "json", shape, rows, original=original, outer=outer)
    first_row(table)  # which reads the file's opening
    return table


def _begins_as_lines(head: str, is_header: IsHeader) -> bool:
    """Whether the first line is a whole record. A pipe may have sent no other yet."""
    first, newline, rest = head.strip(" \t\r").lstrip().partition("\n")
    if not (newline and first.startswith("{") and first.rstrip().endswith("}")):
        return False
    if rest.strip():
        return rest.lstrip()[0] not in ",]}"
    with suppress(ValueError):
        return _choose_list(parse_json(first), is_header) is None
    return False


def _choose_list(members: Cells, is_header: IsHeader) -> str | None:
    """An object is only a wrapper if it has one list with anything in it, and no text of its own."""
    lists = [key for key, value in members.items() if isinstance(value, list) and value]
    others = {fold_name(key) for key in members if key not in lists}
    if len(lists) != 1 or (lists == ["text"] and is_pieces(members["text"])):
        return None
    return None if is_header(others) or others & {"text", "data"} else lists[0]


def _list_of_posts(cursor: "_Cursor", is_header: IsHeader) -> str | None:
    """Look ahead through an object. If it is too long to hold, the list in which the limit falls is the one."""
    members: Cells = {}
    key = ""
    try:
        for key in cursor.members():
            members[key] = [None] if cursor.peek() == "[" else None  # This stays if the value cannot be read.
            members[key] = cursor.value()
        return None if cursor.peek() else _choose_list(members, is_header)
    except _InvalidJson:  # which is reported later, with its own row
        if cursor.held > MAX_ROW:
            return key if members.get(key) == [None] else None
        return _choose_list(members, is_header)
    finally:
        cursor.rewind()


def _line_rows(stream: TextStream, original: Original) -> Iterator[Row | BadRow]:
    number = 0
    blank_lines = HeldText(stream.source)
    for line_number, line in enumerate(stream.lines(), 1):
        if line.strip():
            number += 1
            yield _parse_row(number, line_number, line, blank_lines.take())
        else:
            blank_lines.add(line)
    original.closing = blank_lines.take()


def _document_rows(cursor: "_Cursor", original: Original, outer: Outer | None) -> Iterator[Row | BadRow]:
    """The records of the list in an outer object, or of a bare list, or else those that follow one another."""
    if outer:
        for key in cursor.members():
            if key == outer.key and (original.opening or key in outer.cells):
                raise cursor.error(_REPEATED_KEY.format(excerpt(key)))
            if key == outer.key and cursor.skip("["):
                yield from _list_rows(cursor, original)
            else:
                outer.cells[key] = cursor.value()
    elif cursor.skip("["):
        yield from _list_rows(cursor, original)
    while cursor.peek():
        if original.opening:
            raise cursor.error("there is more after the closing bracket")
        yield cursor.record()
    original.closing = cursor.take()


def _list_rows(cursor: "_Cursor", original: Original) -> Iterator[Row | BadRow]:
    original.opening = cursor.take()
    original.separator = ","
    while not cursor.skip("]"):
        if cursor.number and not cursor.skip(","):
            raise cursor.error("a comma or the closing bracket is missing")
        yield cursor.record()


class _InvalidJson(InputError):
    """The fault is in the JSON, and not in the file's bytes."""


class _Cursor:
    """A place in a stream of JSON. It holds the text that has been passed until that is taken."""

    def __init__(self, stream: TextStream) -> None:
        self._stream = stream
        self._buffer = ""
        self._taken = 0  # how much of the buffer has been taken
        self._at = 0
        self._line = 1  # on which the text that is not yet taken begins
        self.number = 0  # of the last record

    @property
    def held(self) -> int:
        return len(self._buffer) - self._taken

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            visible = _VISIBLE.search(self._buffer, self._at)
            self._at = visible.start() if visible else len(self._buffer)
            if visible or not self._more():
                return self._buffer[self._at : self._at + 1]

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except (RecursionError, ValueError) as error:
                # An error at the buffer's end, or in an open string, may only mean that the record goes on.
                is_cut = getattr(error, "pos", 0) > len(self._buffer) - 16 or str(error).startswith("Unterminated")
                if is_cut and self._more():
                    continue
                raise self.error(_cause_of(error)) from None
            # A number at the buffer's end may go on, even past a point or an exponent that ended it here.
            if isinstance(value, dict | list | str) or end <= len(self._buffer) - 3 or not self._more():
                self._at = end
                return value

    def members(self) -> Iterator[str]:
        """Each key of the next object, with the cursor at its value."""
        is_first = self.skip("{")
        while not self.skip("}"):
            if not (is_first or self.skip(",")):
                raise self.error("a comma or the closing brace is missing")
            key = self.value() if self.peek() == '"' else None
            if key is None or not self.skip(":"):
                raise self.error("it is not valid JSON (a key in double quotes or its colon is missing)")
            yield key
            is_first = False

    def record(self) -> Row | BadRow:
        self.peek()
        self.number += 1
        before = self.take()
        line = self._line
        self.value()  # which finds the record's end, even if it is a bad row
        raw = self.take()
        return _parse_row(self.number, line, Damaged(raw) if SURROGATE.search(raw) else raw, before)

    def take(self) -> str:
        """Give the text that has been passed, and let go of it."""
        passed = self._buffer[self._taken : self._at]
        self._taken = self._at
        self._line += passed.count("\n")
        return passed

    def rewind(self) -> None:
        """Go back to the start of the text that has not been taken."""
        self._at = self._taken

    def error(self, cause: str) -> InputError:
        line = self._line + self._buffer.count("\n", self._taken, self._at)
        return _InvalidJson(f"{self._stream.source}, row {max(self.number, 1)} (line {line}): {cause}.")

    def _more(self) -> bool:
        if self.held > MAX_ROW:
            raise self.error(f"{Overlong.cause}. Save the records as one list, or as JSON Lines")
        more = self._stream.read(min(max(self.held, BLOCK_BYTES), MAX_ROW + 1 - self.held))
        if more:
            self._buffer = self._buffer[self._taken :] + more
            self._at -= self._taken
            self._taken = 0
        return bool(more)


def _unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ in which value of a repeated key they keep, so one could hide a text. Numbers hide none."""
    members = dict(pairs)
    if len(members) < len(pairs):
        uses = Counter(key for key, _ in pairs)
        for key, value in pairs:
            if uses[key] > 1 and isinstance(value, str | dict | list):
                raise KeyError(key)
    return members


_CHECKING_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_unique_members)


def parse_json(text: str) -> Any:
    """Parse one record. Raises ValueError with the cause, which quotes none of the record's values."""
    try:
        value = _CHECKING_DECODER.decode(text)
    except KeyError as error:
        raise ValueError(_REPEATED_KEY.format(excerpt(error.args[0]))) from None
    except (RecursionError, ValueError) as error:
        raise ValueError(_cause_of(error)) from None
    level = [value] if text.count("[") + text.count("{") > MAX_JSON_DEPTH else []
    for _ in range(MAX_JSON_DEPTH if level else 0):
        groups = (item.values() if isinstance(item, dict) else item for item in level if not isinstance(item, str))
        level = [item for group in groups for item in group if isinstance(item, dict | list)]
    if level:
        raise ValueError(_TOO_DEEP)
    return value


def _cause_of(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON ({error.msg.removesuffix(' at')})"
    return _TOO_DEEP if isinstance(error, RecursionError) else "it holds a number of thousands of digits"


def _parse_row(number: int, line: int, raw: str, before: str) -> Row | BadRow:
    """Make a row of a record as it was typed. A bare string becomes the cell `text`."""
    if isinstance(raw, Damaged):
        return BadRow(number, line, raw.cause, raw)
    try:
        value = parse_json(raw)
    except ValueError as error:
        return BadRow(number, line, str(error), raw)
    if not isinstance(value, dict | str):
        return BadRow(number, line, "it is neither an object nor a string", raw)
    return Row(number, line, value if isinstance(value, dict) else {"text": value}, len(raw), raw=raw, before=before)


class _MetaRecord(str):
    """A record as it was typed, whose strings are escaped in Meta's way."""


def _repaired_rows(rows: Iterable[Row | BadRow], source: str) -> Iterator[Row | BadRow]:
    """Give Meta's records the texts that people typed. They are known by their escapes and their numeric timestamps.

    A text in any other record stays as it parses, since gold offsets may count its characters, and gets a warning.
    """
    has_warned = False
    for row in rows:
        if isinstance(row, Row) and _ESCAPED_BYTES.search(row.raw) and row.raw.isascii():
            with suppress(UnicodeError):
                cells = _repaired(row.cells)
                if _TIMESTAMP.search(row.raw) and not _GOLD.search(row.raw):
                    row = replace(row, cells=cells, raw=_MetaRecord(row.raw))
                elif not has_warned:
                    has_warned = True
                    log.warning(_GARBLED, source, row.sheet_row)
        yield row


def _repaired(value: Any) -> Any:
    """Decode each string in a parsed value as UTF-8. Raises UnicodeError if one is not escaped in Meta's way."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode("latin-1").decode("utf-8"))


def rewrite(row: Row, changes: Changes) -> str:
    """The record as it was typed, with edits to some of its strings. Numbers, escapes and spacing stay."""
    is_from_meta = isinstance(row.raw, _MetaRecord)

    def escape(text: str) -> str:
        return to_json(text.encode("utf-8", "replace").decode("latin-1") if is_from_meta else text)[1:-1]

    edits = []
    location: list[Any] = []  # of the token
    for token in _TOKEN.finditer(row.raw) if changes else ():
        typed = token[0]
        if token["key"]:
            key = _DECODER.decode(token["key"])
            location[-1] = _repaired(key) if is_from_meta else key
        elif typed in ("[", "{"):
            location.append(0)
        elif typed in ("]", "}"):
            location.pop()
        elif typed == ",":
            location[-1] = location[-1] + 1 if isinstance(location[-1], int) else None
        else:
            own = changes.get(tuple(location) or ("text",))  # A bare string is the cell `text`.
            if own and typed.startswith('"'):
                new = edit_escaped(typed[1:-1], own, _META_CHARACTER if is_from_meta else _CHARACTER, escape)
                edits.append(Edit(*token.span(), f'"{new}"'))
            elif own:  # a number, which was read as its text
                edits.append(Edit(*token.span(), to_json(apply_edits(cell_text(json.loads(typed)), own))))
    return apply_edits(row.raw, edits)


def on_one_line(raw: str) -> str:
    """A record as it was typed, without its line breaks and indentation."""
    return _STRING_OR_BREAK.sub(lambda match: (match[1] or "").replace("\r", r"\r").replace("\n", r"\n"), raw).strip()


def write(file: IO[bytes], output: Output, *, as_list: bool = False) -> None:
    write_records(text_writer(file), map(to_json, output.merged()), as_list=as_list)


def write_records(put: Write, records: Iterable[str], *, as_list: bool) -> None:
    opening = "[\n"
    for record in records:
        put(opening + record if as_list else record + "\n")
        opening = ",\n"
    if as_list:
        put("[]\n" if opening == "[\n" else "\n]\n")
