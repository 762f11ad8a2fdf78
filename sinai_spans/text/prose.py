"""The text that a reader sees, with the way back from each of its characters to the source."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# What stands where something was left out. It is no word, and no split word or phrase reaches across it.
GAP = " \0\0 "


class Rendering(NamedTuple):
    """The source's `[start, end)` reads as something else. An entity or an escape is text; a tag is not."""

    start: int
    end: int
    reads_as: str = ""
    is_text: bool = False


class Prose:
    """All of the source that no edit covers is read as it stands, so what a parser misses is never hidden."""

    def __init__(self, source: str, edits: Iterable[Rendering] = ()) -> None:
        self.source = source
        self.edits: list[Rendering] = []  # in order, and without overlaps
        self._places: list[int] = []  # where each edit begins in the text
        pieces = []
        position = 0  # in the source
        length = 0  # of the text so far
        for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end, edit.reads_as != GAP)):
            if edit.end <= position:  # It lies within an earlier one.
                continue
            if edit.start < position:
                edit = edit._replace(start=position)
            length += edit.start - position
            pieces += [source[position : edit.start], edit.reads_as]
            self.edits.append(edit)
            self._places.append(length)
            position = edit.end
            length += len(edit.reads_as)
        self.text = "".join(pieces) + source[position:]
        self._markup_starts = [edit.start for edit in self.edits if not edit.is_text]

    def in_source(self, start: int, end: int) -> tuple[int, int]:
        """The source's range for the text's `[start, end)`, which is not empty. It includes any markup within."""
        return self._character(start)[0], self._character(end - 1)[1]

    def has_markup(self, start: int, end: int) -> bool:
        """Whether something that is not text begins in the source's `[start, end)`."""
        return bisect_left(self._markup_starts, start) < bisect_left(self._markup_starts, end)

    def characters(self, start: int, end: int) -> Iterator[Rendering]:
        """Each character of text in the source's `[start, end)`, with its place there."""
        index = bisect_right(self.edits, start, key=lambda edit: edit.end)
        while start < end:
            if index < len(self.edits) and self.edits[index].start <= start:
                edit = self.edits[index]
                if edit.is_text:
                    yield edit
                start = edit.end
                index += 1
            else:
                yield Rendering(start, start + 1, self.source[start], is_text=True)
                start += 1

    def _character(self, offset: int) -> tuple[int, int]:
        index = bisect_right(self._places, offset) - 1
        if index < 0:
            return offset, offset + 1
        edit = self.edits[index]
        past = offset - self._places[index] - len(edit.reads_as)
        return (edit.start, edit.end) if past < 0 else (edit.end + past, edit.end + past + 1)
