"""Changing a text without losing its offsets: replacements, and a reader's view that leads back to the source."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# What stands where something was left out. It is no word, and no split word or phrase reaches across it.
GAP = " \0\0 "


class Edit(NamedTuple):
    """`new` takes the place of `text[start:end]`. A text's edits are in order and do not overlap."""

    start: int
    end: int
    new: str = ""


class Character(Edit):
    """An edit that gives a character of the text, as an entity or an escape does. A tag gives none."""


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


class Prose:
    """A reader's view of a source. All that no edit covers is read as it stands, so a parser's miss hides nothing.

    Args:
        source: The text as it was written.
        edits: In any order. One that lies within another is dropped.
        under: An earlier view whose text has the offsets of `source`. `in_source` leads back through it too.
    """

    def __init__(self, source: str, edits: Iterable[Edit] = (), under: "Prose | None" = None) -> None:
        self.source = source
        self.edits: list[Edit] = []  # in order, and without overlaps
        self._under = under
        self._places: list[int] = []  # where each edit begins in the text
        position = 0  # in the source
        length = 0  # of the text so far
        for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end, edit.new != GAP)):
            if edit.end <= position:  # It lies within an earlier one.
                continue
            if edit.start < position:
                edit = edit._replace(start=position)
            length += edit.start - position
            self.edits.append(edit)
            self._places.append(length)
            position = edit.end
            length += len(edit.new)
        self.text = apply_edits(source, self.edits)
        self._markup_starts = [edit.start for edit in self.edits if not isinstance(edit, Character)]

    def in_source(self, start: int, end: int) -> tuple[int, int]:
        """The source's range for the text's `[start, end)`, which is not empty. It includes any markup within."""
        place = self._character(start)[0], self._character(end - 1)[1]
        return self._under.in_source(*place) if self._under else place

    def has_markup(self, start: int, end: int) -> bool:
        """Whether something that is not text begins in the source's `[start, end)`."""
        return bisect_left(self._markup_starts, start) < bisect_left(self._markup_starts, end)

    def characters(self, start: int, end: int) -> Iterator[Edit]:
        """Each character of text in the source's `[start, end)`, with its place there."""
        index = bisect_right(self.edits, start, key=lambda edit: edit.end)
        while start < end:
            if index < len(self.edits) and self.edits[index].start <= start:
                edit = self.edits[index]
                if isinstance(edit, Character):
                    yield edit
                start = edit.end
                index += 1
            else:
                yield Character(start, start + 1, self.source[start])
                start += 1

    def _character(self, offset: int) -> tuple[int, int]:
        index = bisect_right(self._places, offset) - 1
        if index < 0:
            return offset, offset + 1
        edit = self.edits[index]
        past = offset - self._places[index] - len(edit.new)
        return (edit.start, edit.end) if past < 0 else (edit.end + past, edit.end + past + 1)


class Region(NamedTuple):
    """A part of a Markdown post in which a backslash escapes nothing."""

    start: int
    end: int
    kind: Literal["code", "html"]


@dataclass
class Structure:
    """What a parser found, at the source's offsets. `emphasis` holds Markdown's opening and closing signs."""

    edits: list[Edit] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    emphasis: list[tuple[Edit, Edit]] = field(default_factory=list)
