"""Replacements in a text, such as those that mask its spans."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple


class Edit(NamedTuple):
    """`new` takes the place of `text[start:end]`. A text's edits are in order and do not overlap."""

    start: int
    end: int
    new: str


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    parts = []
    position = 0
    for start, end, new in edits:
        parts += [text[position:start], new]
        position = end
    return "".join(parts) + text[position:]


def edit_escaped(typed: str, edits: Iterable[Edit], character: re.Pattern[str], escape: Callable[[str], str]) -> str:
    """Edit a text as a file spells it, and keep the spelling of the rest. `character` matches one, escaped or not."""
    offsets = [*(match.start() for match in character.finditer(typed)), len(typed)]
    return apply_edits(typed, (Edit(offsets[start], offsets[end], escape(new)) for start, end, new in edits))


def edits_of_piece(edits: Sequence[Edit], begin: int, length: int) -> Iterator[Edit]:
    """The edits that touch one piece of a text, at the piece's own offsets.

    A replacement as long as its span is shared out by character. Any other goes whole to the piece where it starts.
    """
    for start, end, new in edits:
        first = max(start, begin)
        last = min(end, begin + length)
        if first < last:
            if len(new) == end - start:
                yield Edit(first - begin, last - begin, new[first - start : last - start])
            else:
                yield Edit(first - begin, last - begin, new if first == start else "")


def blank(text: str, ranges: Iterable[tuple[int, int]], filler: str = " ") -> str:
    """The text with `filler` in place of each character of the ranges, so that every other keeps its offset."""
    return apply_edits(text, (Edit(start, end, filler * (end - start)) for start, end in ranges))
