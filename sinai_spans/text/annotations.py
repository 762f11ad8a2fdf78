"""A rater's character ranges as ranges of words."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from sinai_spans.spans import Annotation
from sinai_spans.text.splitters import Word


def annotation_to_word_ranges(annotation: Annotation, words: Sequence[Word]) -> list[tuple[int, int]]:
    """A span claims each word that it touches. Spans that share a word merge, and neighbours stay apart."""
    ranges: list[tuple[int, int]] = []
    for start, end, _ in sorted(annotation):
        first = bisect_right(words, start, key=lambda word: word.end)
        stop = bisect_left(words, end, key=lambda word: word.start)
        if first >= stop:
            continue
        if ranges and first < ranges[-1][1]:
            ranges[-1] = (ranges[-1][0], max(stop, ranges[-1][1]))
        else:
            ranges.append((first, stop))
    return ranges


def clip_ranges(ranges: Sequence[tuple[int, int]], start: int, length: int) -> list[tuple[int, int]]:
    """What lies within the `length` places from `start`, counted from there."""
    clipped = ((max(first - start, 0), min(stop - start, length)) for first, stop in ranges)
    return [(first, stop) for first, stop in clipped if first < stop]
