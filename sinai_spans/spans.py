"""Posts, spans and detections. Every offset counts code points of the original text."""

from collections.abc import Iterable
from dataclasses import dataclass

Offsets = frozenset[int]
Marking = tuple[tuple[int, int], ...]  # the `[start, end)` ranges that one rater chose


@dataclass(frozen=True, slots=True)
class Post:
    """A text, the offsets of its toxic characters and, where they are known, each rater's own spans."""

    text: str
    offsets: Offsets = frozenset()
    raters: tuple[Marking, ...] = ()

    @property
    def markings(self) -> tuple[Marking, ...]:
        """What each rater marked. Without raters, the offsets count as one rater's."""
        return self.raters or (tuple(offsets_to_ranges(self.offsets)),)


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `[start, end)` of a post. `score` is the mean probability that its words are toxic."""

    start: int
    end: int
    text: str
    score: float
    label: str = "toxic"


@dataclass(frozen=True, slots=True)
class Detection:
    """What a model found in one post. `score` is the highest probability of any word in it."""

    text: str
    toxic: bool
    score: float
    spans: tuple[Span, ...]


def offsets_of(spans: Iterable[Span]) -> Offsets:
    return frozenset(offset for span in spans for offset in range(span.start, span.end))


def offsets_to_ranges(offsets: Iterable[int]) -> list[tuple[int, int]]:
    """Group offsets into the fewest `[start, end)` ranges."""
    ranges: list[tuple[int, int]] = []
    for offset in sorted(set(offsets)):
        if ranges and ranges[-1][1] == offset:
            ranges[-1] = (ranges[-1][0], offset + 1)
        else:
            ranges.append((offset, offset + 1))
    return ranges
