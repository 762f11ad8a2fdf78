"""JSON and JSON Lines, read a record at a time."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any

from sinai_spans.errors import InputError, excerpt
from sinai_spans.formats.columns import fold_name
from sinai_spans.formats.rows import BadRow, Cells, IsHeader, Row, Shape, Table, Write, to_json
from sinai_spans.io.limits import MAX_JSON_DEPTH, MAX_ROW
from sinai_spans.io.streams import HEAD_BYTES, SURROGATE, Damaged, Overlong, TextStream

log = logging.getLogger(__name__)
TOO_DEEP = f"its JSON is nested deeper than the limit of {MAX_JSON_DEPTH}"
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder(strict=False)  # a tab inside a string is harmless


def parse(text: str) -> Any:
    """Raises ValueError with the cause, which quotes nothing of the text."""
    try:
        value = _DECODER.decode(text)
    except (RecursionError, ValueError) as error:
        raise ValueError(_cause(error)) from None
    if _is_too_deep(value, text):
        raise ValueError(TOO_DEEP)
    return value


def _cause(error: Exception) -> str:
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


def read_lines(stream: TextStream) -> Table:
    def rows() -> Iterator[Row | BadRow]:
        filled = ((at, line) for at, line in enumerate(stream.lines(), 1) if line.strip())
        for number, (at, line) in enumerate(filled, 1):
            try:
                if isinstance(line, Damaged):
                    raise ValueError(line.cause)
                yield _row(number, at, parse(line), line)
            except ValueError as error:
                yield BadRow(number, at, str(error), line)

    return Table(stream.source, "jsonl", Shape(None), rows())


def read_document(stream: TextStream, is_header: IsHeader) -> Table:
    """A list of records, records one after another, or one object round such a list."""
    form = "json" if stream.head.lstrip().startswith("[") else "jsonl"
    return Table(stream.source, form, Shape(None), _Document(stream).rows(is_header))


def _row(number: int, line: int, value: Any, raw: str) -> Row | BadRow:
    if not isinstance(value, dict | str):
        return BadRow(number, line, "it is neither an object nor a string", raw)
    return Row(number, line, value if isinstance(value, dict) else {"text": value}, len(raw))


class _Document:
    def __init__(self, stream: TextStream) -> None:
        self._stream, self._buffer, self._at, self._line, self._number = stream, "", 0, 1, 0

    def rows(self, is_header: IsHeader) -> Iterator[Row | BadRow]:
        if not self._skip("["):
            while self._next():
                row = self._record()
                is_whole = self._number == 1 and not self._next()
                yield from self._unwrapped(row, is_header) if is_whole and isinstance(row, Row) else [row]
            return
        while not self._skip("]"):
            if self._number and not self._skip(","):
                raise self._error("a comma or the closing bracket is missing")
            yield self._record()
        if self._next():
            raise self._error("there is more after the closing bracket")

    def _unwrapped(self, row: Row, is_header: IsHeader) -> Iterable[Row | BadRow]:
        lists = [key for key, cell in row.cells.items() if isinstance(cell, list) and cell]
        plain = {fold_name(key) for key, cell in row.cells.items() if not isinstance(cell, list)}
        if len(lists) != 1 or is_header(plain) or plain & {"text", "data"}:
            return [row]
        log.info("%s: reading the list under %s.", self._stream.source, excerpt(lists[0]))
        return (_row(number, 0, item, to_json(item)) for number, item in enumerate(row.cells[lists[0]], 1))

    def _record(self) -> Row | BadRow:
        self._next()
        self._number += 1
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
                if end < len(self._buffer) or not self._more():
                    break
            except json.JSONDecodeError as error:
                # An error at the buffer's end, or in an open string, may only mean that the record goes on.
                is_cut = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                if not (is_cut and self._more()):
                    raise self._error(_cause(error)) from None
            except (RecursionError, ValueError) as error:
                raise self._error(_cause(error)) from None
        line, raw = self._line, self._advance(end)
        if SURROGATE.search(raw) or _is_too_deep(value, raw):
            return BadRow(self._number, line, Damaged.cause if SURROGATE.search(raw) else TOO_DEEP, raw)
        return _row(self._number, line, value, raw)

    def _next(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._buffer) or not self._more():
                return self._buffer[self._at : self._at + 1]

    def _skip(self, character: str) -> bool:
        found = self._next() == character
        self._at += found
        return found

    def _advance(self, end: int) -> str:
        passed, self._at = self._buffer[self._at : end], end
        self._line += passed.count("\n")
        return passed

    def _more(self) -> bool:
        held = len(self._buffer) - self._at
        if held > MAX_ROW:
            raise self._error(f"{Overlong.cause}. Save the records as one list, or as JSON Lines")
        if more := self._stream.read(min(max(held, HEAD_BYTES), MAX_ROW + 1 - held)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self._stream.source}, row {max(self._number, 1)} (line {self._line}): {cause}.")


def write(put: Write, records: Iterable[Cells], *, as_list: bool) -> None:
    count = 0
    for count, record in enumerate(records, 1):
        put(("[\n" if count == 1 else ",\n") + to_json(record) if as_list else to_json(record) + "\n")
    if as_list:
        put("\n]\n" if count else "[]\n")
