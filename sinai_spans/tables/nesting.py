"""Texts inside objects and lists, as JSON exports hold them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from sinai_spans.tables.rows import Cells, Changes, Location
from sinai_spans.text.edits import Edit, edits_of_piece

Keys = tuple[str, ...]  # a location without its positions in lists


def is_pieces(value: Any) -> bool:
    """Whether a list is one text in pieces, as Telegram stores a message with a link or a bold word."""
    if not isinstance(value, list) or all(isinstance(item, str) for item in value):
        return False
    return all(isinstance(item, str) or _is_piece(item) for item in value)


def _is_piece(item: Any) -> bool:
    """A record with other keys, such as an id or an author, is a message of its own."""
    if not (isinstance(item, dict) and "type" in item and isinstance(item.get("text"), str)):
        return False
    return item.keys() <= {"type", "text", "href", "user_id", "document_id", "language", "collapsed"}


def joined(pieces: Sequence[Any]) -> str:
    return "".join(piece if isinstance(piece, str) else piece["text"] for piece in pieces)


def strings_in(value: Any, location: Location = (), keys: Keys = ()) -> Iterator[tuple[Location, Keys, str]]:
    """Every text in a value, in the file's order."""
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for step, item in items:
        if not isinstance(item, str | dict | list):
            continue
        inner_location = (*location, step)
        inner_keys = (*keys, step) if isinstance(step, str) else keys
        if isinstance(item, str):
            yield inner_location, inner_keys, item
        elif isinstance(item, list) and is_pieces(item) and _holds_pieces(step):
            yield inner_location, inner_keys, joined(item)
        else:
            yield from strings_in(item, inner_location, inner_keys)


def _holds_pieces(key: str | int) -> bool:
    """Under a name such as `messages`, the same list would be several posts."""
    return isinstance(key, str) and (not key.endswith("s") or key.endswith("entities"))


@lru_cache(4096)
def path_name(keys: Keys) -> str:
    """The name for `--column`. A stretch that repeats counts once, so `replies.text` names replies at any depth."""
    steps: list[str] = []
    for step in ".".join(keys).split("."):
        steps.append(step)
        for length in range(1, min(len(steps) // 2, 8) + 1):
            if steps[-length:] == steps[-2 * length : -length]:
                del steps[-length:]
                break
    return ".".join(steps)


def location_name(location: Location) -> str:
    """Spell a location for people, as in `replies[2].text`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).removeprefix(".")


def nested_names(cells: Cells, outer: Keys = ()) -> dict[str, Keys]:
    """The values that objects alone lead to, under dotted names. A row has at most one of each."""
    names: dict[str, Keys] = {}
    for key, cell in cells.items():
        if isinstance(cell, dict):
            names |= nested_names(cell, (*outer, key))
        elif outer:
            names[".".join((*outer, key))] = (*outer, key)
    return names


def value_at(value: Any, location: Location) -> Any:
    for step in location:
        value = value[step]
    return value


def replaced(value: Any, location: Location, new: Any) -> Any:
    """A copy with `new` at a location. It shares all else with the original."""
    copy = value.copy()
    copy[location[0]] = replaced(value[location[0]], location[1:], new) if location[1:] else new
    return copy


def changes_at(cells: Cells, location: Location, edits: Sequence[Edit]) -> Changes:
    """A post's edits, for each string that holds a part of it."""
    value = value_at(cells, location)
    if not isinstance(value, list):
        return {location: edits} if edits else {}
    changes: dict[Location, Sequence[Edit]] = {}
    start = 0
    for index, piece in enumerate(value):
        inner: Location = (index,) if isinstance(piece, str) else (index, "text")
        length = len(value_at(value, inner))
        own_edits = list(edits_of_piece(edits, start, length))
        if own_edits:
            changes[location + inner] = own_edits
        start += length
    return changes
