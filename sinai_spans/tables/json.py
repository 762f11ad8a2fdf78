"""JSON, read and written a record at a time: a list, an object round a list, or records one after another.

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
from sinai_spans.io.bytes import HEAD_BYTES
from sinai_spans.io.files import MAX_JSON_DEPTH, MAX_ROW
from sinai_spans.io.text import SURROGATE, Damaged, HeldText, Overlong, TextStream
from sinai_spans.tables.columns import fold_name, is_pieces
from sinai_spans.tables.rows import (
    BadRow,
    Cells,
    Changes,
    IsHeader,
    Location,
    Original,
    Outer,
    Request,
    Row,
    Shape,
    Table,
    Write,
    cell_text,
    to_json,
)
from sinai_spans.tables.writing import Output, text_writer
from sinai_spans.text.edits import Edit, apply_edits, edit_escaped

log = logging.getLogger(__name__)

TOO_DEEP = f"its JSON is nested deeper than the limit of {MAX_JSON_DEPTH}"
DECODER = json.JSONDecoder(strict=False)  # a tab inside a string is harmless
_SPACE = re.compile(r"[ \t\r\n]*")
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)
_STRING_OR_BREAK = re.compile(r'"(?:[^"\\]|\\.)*+"|[\r\n][ \t\r\n]*', re.DOTALL)

ESCAPED_CHARACTER = re.compile(r"\\u00[c-f].(?:\\u00[89ab].)+|\\u....|\\.|.", re.DOTALL)
_ESCAPED_BYTES = re.compile(r"\\u00[c-f].\\u00[89ab]")
_TIMESTAMP = re.compile(r'timestamp(?:_ms)?"\s*:\s*\d')
_GOLD = re.compile(r'"(?:spans|labels?|entities|annotations)"\s*:\s*\[')
_GARBLED = (
    "%s, row %d: the text is garbled, as in Meta's exports: its UTF-8 was saved as if it were Latin-1. "
    "It is read as it stands, so abuse in it may be missed."
)


def read_lines(stream: TextStream, request: Request) -> Table:
    """Read a file that is named as JSON Lines, though it may still be one list."""
    return read(stream, request) if stream.head.lstrip().startswith("[") else read_strict_lines(stream)


def read(stream: TextStream, request: Request) -> Table:
    """Read a file of JSON in any of its layouts as a table."""
    if _begins_as_lines(stream.head, request.is_header):
        return read_strict_lines(stream)
    cursor = _Cursor(stream)
    original = Original(stream.encode, rewrite)
    key = _list_of_posts(cursor, request.is_header) if cursor.peek() == "{" else None
    outer = None if key is None else Outer(key, {})
    if outer:
        log.info("%s: reading the list under %s.", stream.source, excerpt(outer.key))
        _read_members(cursor, outer, after_list=False)
    if cursor.skip("["):
        original.opening = cursor.take()
        original.separator = ","
        rows = _list(cursor, original, outer)
    else:
        rows = _sequence(cursor, original)
    shape = Shape(None, for_excel=stream.is_from_windows)
    return Table(stream.source, "json", shape, repaired_rows(rows, stream.source), original=original, outer=outer)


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
    key = None
    try:
        for key in _keys(cursor):
            members[key] = [None] if cursor.peek() == "[" else None  # This stays if the value is too long to read.
            members[key] = cursor.value()
        key = None if cursor.peek() else _choose_list(members, is_header)
    except _TooLong:
        key = key if key is not None and members[key] == [None] else None
    except InputError:
        key = _choose_list(members, is_header)  # so that the fault is reported with its own row
    cursor.rewind()
    return key


def _keys(cursor: "_Cursor", *, is_open: bool = False) -> Iterator[str]:
    """Each key of an object, with the cursor at its value."""
    is_first = not is_open and cursor.skip("{")
    while not cursor.skip("}"):
        if not (is_first or cursor.skip(",")):
            raise cursor.error("a comma or the closing brace is missing")
        if cursor.peek() != '"':
            raise cursor.error("it is not valid JSON (a key in double quotes is missing)")
        key = cursor.value()
        is_first = False
        if not cursor.skip(":"):
            raise cursor.error("it is not valid JSON (a colon is missing)")
        yield key


def _read_members(cursor: "_Cursor", outer: Outer, *, after_list: bool) -> None:
    """Read the outer object's members before its list, or those after it."""
    for key in _keys(cursor, is_open=after_list):
        is_list_of_posts = key == outer.key and cursor.peek() == "["
        if key == outer.key and (after_list or key in outer.cells):
            raise cursor.error(str(RepeatedKeyError(key)))
        if is_list_of_posts:
            return
        outer.cells[key] = cursor.value()


def _list(cursor: "_Cursor", original: Original, outer: Outer | None) -> Iterator[Row | BadRow]:
    while not cursor.skip("]"):
        if cursor.number and not cursor.skip(","):
            raise cursor.error("a comma or the closing bracket is missing")
        yield _record(cursor)
    if outer:
        _read_members(cursor, outer, after_list=True)
    if cursor.peek():
        raise cursor.error("there is more after the closing bracket")
    original.closing = cursor.take()


def _sequence(cursor: "_Cursor", original: Original) -> Iterator[Row | BadRow]:
    while cursor.peek():
        yield _record(cursor)
    original.closing = cursor.take()


def _record(cursor: "_Cursor") -> Row | BadRow:
    cursor.peek()
    cursor.number += 1
    before = cursor.take()
    line = cursor.line
    cursor.value()  # which finds the record's end, even if it is a bad row
    raw = cursor.take()
    return parse_row(cursor.number, line, Damaged(raw) if SURROGATE.search(raw) else raw, before)


class _TooLong(InputError):
    pass


class _Cursor:
    """A place in a stream of JSON. It holds the text that has been passed until that is taken."""

    def __init__(self, stream: TextStream) -> None:
        self._stream = stream
        self._buffer = ""
        self._taken = 0  # how much of the buffer has been taken
        self._at = 0
        self.line = 1  # on which the text that is not yet taken begins
        self.number = 0  # of the last record

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            self._at = past_space(self._buffer, self._at)
            if self._at < len(self._buffer) or not self._more():
                return self._buffer[self._at : self._at + 1]

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._buffer, self._at)
                # A number at the buffer's end may go on, even past a point or an exponent that ended it here.
                may_go_on = not isinstance(value, dict | list | str) and end > len(self._buffer) - 3
                if not (may_go_on and self._more()):
                    self._at = end
                    return value
            except json.JSONDecodeError as error:
                # An error at the buffer's end, or in an open string, may only mean that the record goes on.
                is_cut = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                if not (is_cut and self._more()):
                    raise self.error(cause_of(error)) from None
            except (RecursionError, ValueError) as error:
                raise self.error(cause_of(error)) from None

    def take(self) -> str:
        """Give the text that has been passed, and let go of it."""
        passed = self._buffer[self._taken : self._at]
        self._taken = self._at
        self.line += passed.count("\n")
        return passed

    def rewind(self) -> None:
        """Go back to the start of the text that has not been taken."""
        self._at = self._taken

    def error(self, cause: str, kind: type[InputError] = InputError) -> InputError:
        line = self.line + self._buffer.count("\n", self._taken, self._at)
        return kind(f"{self._stream.source}, row {max(self.number, 1)} (line {line}): {cause}.")

    def _more(self) -> bool:
        held = len(self._buffer) - self._taken
        if held > MAX_ROW:
            raise self.error(f"{Overlong.cause}. Save the records as one list, or as JSON Lines", _TooLong)
        more = self._stream.read(min(max(held, HEAD_BYTES), MAX_ROW + 1 - held))
        if more:
            self._buffer = self._buffer[self._taken :] + more
            self._at -= self._taken
            self._taken = 0
        return bool(more)


class RepeatedKeyError(ValueError):
    """An object has one key twice. Parsers differ in which value they keep, so the other could hide a text."""

    def __init__(self, key: str) -> None:
        super().__init__(f"it has the key {excerpt(key)} twice, and one value would hide the other")


def _unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key that has only numbers can hide no text, and is let pass."""
    members = dict(pairs)
    if len(members) < len(pairs):
        uses = Counter(key for key, _ in pairs)
        for key, value in pairs:
            if uses[key] > 1 and isinstance(value, str | dict | list):
                raise RepeatedKeyError(key)
    return members


_CHECKING_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_unique_members)


def parse_json(text: str) -> Any:
    """Parse one record. Raises ValueError with the cause, which quotes none of the record's values."""
    try:
        value = _CHECKING_DECODER.decode(text)
    except RepeatedKeyError:
        raise
    except (RecursionError, ValueError) as error:
        raise ValueError(cause_of(error)) from None
    if _is_too_deep(value, text):
        raise ValueError(TOO_DEEP)
    return value


def cause_of(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON ({error.msg.removesuffix(' at')})"
    return TOO_DEEP if isinstance(error, RecursionError) else "it holds a number of thousands of digits"


def _is_too_deep(value: Any, text: str) -> bool:
    level = [value] if text.count("[") + text.count("{") > MAX_JSON_DEPTH else []
    for _ in range(MAX_JSON_DEPTH):
        if not level:
            return False
        groups = (item.values() if isinstance(item, dict) else item for item in level if not isinstance(item, str))
        level = [item for group in groups for item in group if isinstance(item, dict | list)]
    return bool(level)


def past_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def parse_row(number: int, line: int, raw: str, before: str) -> Row | BadRow:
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


def read_strict_lines(stream: TextStream) -> Table:
    original = Original(stream.encode, rewrite)
    rows = repaired_rows(_line_rows(stream, original), stream.source)
    return Table(stream.source, "jsonl", Shape(None, for_excel=stream.is_from_windows), rows, original=original)


def _line_rows(stream: TextStream, original: Original) -> Iterator[Row | BadRow]:
    number = 0
    blank_lines = HeldText(stream.source)
    for line_number, line in enumerate(stream.lines(), 1):
        if line.strip():
            number += 1
            yield parse_row(number, line_number, line, blank_lines.take())
        else:
            blank_lines.add(line)
    original.closing = blank_lines.take()


def rewrite(row: Row, changes: Changes) -> str:
    """The record as it was typed, with edits to some of its strings. Numbers, escapes and spacing stay."""
    if not changes:
        return row.raw
    start = past_space(row.raw, 0)
    if row.raw[start] == '"':  # a bare string, whose row has the one cell `text`
        changes = {(): changes["text",]}
    wanted = {location[:length] for location in changes for length in range(len(location) + 1)}
    places: dict[Location, tuple[int, int]] = {}
    _locate(row.raw, start, (), wanted, places)
    is_from_meta = isinstance(row.raw, MetaRecord)
    character = ESCAPED_CHARACTER if is_from_meta else _CHARACTER
    escape = _escape_as_meta if is_from_meta else _escape
    edits = []
    for location, own in changes.items():
        start, end = places[location]
        if row.raw[start] == '"':
            new = edit_escaped(row.raw[start + 1 : end - 1], own, character, escape)
        else:  # a number, which was read as its text
            new = escape(apply_edits(cell_text(DECODER.decode(row.raw[start:end])), own))
        edits.append(Edit(start, end, f'"{new}"'))
    return apply_edits(row.raw, sorted(edits))


def _escape(text: str) -> str:
    return to_json(text)[1:-1]


def _escape_as_meta(text: str) -> str:
    return _escape(garbled(text))


def _locate(
    raw: str, start: int, location: Location, wanted: set[Location], places: dict[Location, tuple[int, int]]
) -> int:
    """Note where the value at `start` and the `wanted` ones inside it lie, and give its end. `raw` is valid JSON."""
    if location in wanted and raw[start] in "{[":
        position = past_space(raw, start + 1)
        index = 0
        while raw[position] not in "}]":
            step: str | int = index
            if raw[start] == "{":
                step, position = DECODER.raw_decode(raw, position)
                if isinstance(raw, MetaRecord):
                    step = repaired(step)
                colon = past_space(raw, position)
                position = past_space(raw, colon + 1)
            position = past_space(raw, _locate(raw, position, (*location, step), wanted, places))
            if raw[position] == ",":
                position = past_space(raw, position + 1)
            index += 1
        end = position + 1
    else:
        end = DECODER.raw_decode(raw, start)[1]
    places[location] = start, end
    return end


def on_one_line(raw: str) -> str:
    """A record as it was typed, without its line breaks and indentation."""

    def unbroken(match: re.Match[str]) -> str:
        return match[0].replace("\r", r"\r").replace("\n", r"\n") if match[0].startswith('"') else ""

    return _STRING_OR_BREAK.sub(unbroken, raw).strip()


def write_list(file: IO[bytes], output: Output) -> None:
    write_records(text_writer(file), map(to_json, output.merged()), as_list=True)


def write_lines(file: IO[bytes], output: Output) -> None:
    write_records(text_writer(file), map(to_json, output.merged()), as_list=False)


def write_records(put: Write, records: Iterable[str], *, as_list: bool) -> None:
    if not as_list:
        for record in records:
            put(record + "\n")
        return
    is_empty = True
    for record in records:
        put(("[\n" if is_empty else ",\n") + record)
        is_empty = False
    put("[]\n" if is_empty else "\n]\n")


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
