"""A JSON file, read a record at a time: a list, an object round a list, or records one after another.

The standard decoder does the parsing. Unlike a streaming parser such as ijson, it tells where each record begins and
ends, which line numbers and `mask` need, and it takes the NaN, raw tabs and lone surrogates of real exports.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.limits import MAX_ROW
from sinai_spans.io.peeking import HEAD_BYTES
from sinai_spans.io.streams import SURROGATE, Damaged, Overlong, TextStream
from sinai_spans.tables import json_records
from sinai_spans.tables.columns import fold_name
from sinai_spans.tables.json_records import DECODER, RepeatedKeyError, cause_of
from sinai_spans.tables.meta_exports import repaired_rows
from sinai_spans.tables.nesting import is_pieces
from sinai_spans.tables.rows import BadRow, Cells, IsHeader, Original, Outer, Request, Row, Shape, Table

log = logging.getLogger(__name__)


def read_lines(stream: TextStream, request: Request) -> Table:
    """Read a file that is named as JSON Lines, though it may still be one list."""
    return read(stream, request) if stream.head.lstrip().startswith("[") else json_records.read_lines(stream)


def read(stream: TextStream, request: Request) -> Table:
    """Read a file of JSON in any of its layouts as a table."""
    if _begins_as_lines(stream.head, request.is_header):
        return json_records.read_lines(stream)
    cursor = _Cursor(stream)
    original = Original(stream.encode, json_records.rewrite)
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
        return _choose_list(json_records.parse(first), is_header) is None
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
    return json_records.parse_row(cursor.number, line, Damaged(raw) if SURROGATE.search(raw) else raw, before)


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
            self._at = json_records.past_space(self._buffer, self._at)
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
