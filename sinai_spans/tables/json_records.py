"""Single JSON records: parsing one, changing only its texts, and reading and writing one to a line."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, Any

from sinai_spans.errors import excerpt
from sinai_spans.io.limits import MAX_JSON_DEPTH
from sinai_spans.io.streams import Damaged, TextStream
from sinai_spans.tables import meta_exports
from sinai_spans.tables.rows import BadRow, Changes, Location, Original, Row, Shape, Table, Write, cell_text, to_json
from sinai_spans.tables.writing import Output, text_writer
from sinai_spans.text.edits import Edit, apply_edits, edit_escaped

TOO_DEEP = f"its JSON is nested deeper than the limit of {MAX_JSON_DEPTH}"
DECODER = json.JSONDecoder(strict=False)  # a tab inside a string is harmless
_SPACE = re.compile(r"[ \t\r\n]*")
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)
_STRING_OR_BREAK = re.compile(r'"(?:[^"\\]|\\.)*+"|[\r\n][ \t\r\n]*', re.DOTALL)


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


def parse(text: str) -> Any:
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
        value = parse(raw)
    except ValueError as error:
        return BadRow(number, line, str(error), raw)
    if not isinstance(value, dict | str):
        return BadRow(number, line, "it is neither an object nor a string", raw)
    return Row(number, line, value if isinstance(value, dict) else {"text": value}, len(raw), raw=raw, before=before)


def read_lines(stream: TextStream) -> Table:
    original = Original(stream.encode, rewrite)
    rows = meta_exports.repaired_rows(_line_rows(stream, original), stream.source)
    return Table(stream.source, "jsonl", Shape(None, for_excel=stream.is_from_windows), rows, original=original)


def _line_rows(stream: TextStream, original: Original) -> Iterator[Row | BadRow]:
    number = 0
    blank_lines: list[str] = []
    for line_number, line in enumerate(stream.lines(), 1):
        if line.strip():
            number += 1
            yield parse_row(number, line_number, line, "".join(blank_lines))
            blank_lines.clear()
        else:
            blank_lines.append(line)
    original.closing = "".join(blank_lines)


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
    is_from_meta = isinstance(row.raw, meta_exports.MetaRecord)
    character = meta_exports.ESCAPED_CHARACTER if is_from_meta else _CHARACTER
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
    return _escape(meta_exports.garbled(text))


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
                if isinstance(raw, meta_exports.MetaRecord):
                    step = meta_exports.repaired(step)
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
    write(text_writer(file), map(to_json, output.merged()), as_list=True)


def write_lines(file: IO[bytes], output: Output) -> None:
    write(text_writer(file), map(to_json, output.merged()), as_list=False)


def write(put: Write, records: Iterable[str], *, as_list: bool) -> None:
    if not as_list:
        for record in records:
            put(record + "\n")
        return
    is_empty = True
    for record in records:
        put(("[\n" if is_empty else ",\n") + record)
        is_empty = False
    put("[]\n" if is_empty else "\n]\n")
