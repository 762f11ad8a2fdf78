"""A CRF over sets of spans: the distribution of what one rater marks, and exact samples from it.

An annotation is a set of word ranges that do not overlap, though they may touch. Its log weight is the sum, over its
spans, of `start` at the first word, `inside` at every word and `end` at the last, plus `penalty` for each span after
the first. The empty annotation's log weight is `empty`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class SpanCrfs:
    """Several CRFs over the same words, of which there is at least one."""

    start: Floats  # (crfs, words)
    inside: Floats  # (crfs, words)
    end: Floats  # (crfs, words)
    penalty: Floats  # (crfs,)
    empty: Floats  # (crfs,), and -inf where a rater marks at least one span

    def at_temperature(self, temperature: float) -> "SpanCrfs":
        return SpanCrfs(*(part / temperature for part in (self.start, self.inside, self.end, self.penalty, self.empty)))


def sample_annotations(crfs: SpanCrfs, chosen: Ints, random: np.random.Generator) -> tuple[Ints, Ints, Ints]:
    """Draw an annotation from each of the `chosen` CRFs. Gives each span's draw, first word and last word plus one."""
    some, going_on = _backward(crfs)
    before = np.cumsum(crfs.inside, 1) - crfs.inside
    # Both tails fall along the post, so a span's start and end are each one binary search.
    starts, ends = _Tails(some[:, :-1]), _Tails(going_on[:, :-1] + before)
    draws, at = np.arange(len(chosen)), np.zeros(len(chosen), np.int64)
    odds = some[chosen, 0] - crfs.empty[chosen]
    found: list[tuple[Ints, Ints, Ints]] = []
    while len(draws):
        more = random.logistic(size=len(draws)) < odds
        draws, at = draws[more], at[more]
        rows = chosen[draws]
        first = starts.draw(rows, at, random)
        at = ends.draw(rows, first, random) + 1
        found.append((draws, first, at))
        odds = some[rows, at] + crfs.penalty[rows]
    draws, first, stop = map(np.concatenate, zip(*found, strict=True))
    return draws, first, stop


def _backward(crfs: SpanCrfs) -> tuple[Floats, Floats]:
    """Log weights from each word on, (crfs, words + 1): of one or more spans, and of a span already under way."""
    count, words = crfs.start.shape
    some, going_on = np.full((2, words + 1, count), -np.inf)
    start, inside, end = crfs.start.T, crfs.inside.T, crfs.end.T
    for word in reversed(range(words)):
        closing = end[word] + np.logaddexp(0, some[word + 1] + crfs.penalty)
        going_on[word] = inside[word] + np.logaddexp(closing, going_on[word + 1])
        some[word] = np.logaddexp(some[word + 1], start[word] + going_on[word])
    return some.T, going_on.T


class _Tails:
    """Rows of log weights, each of an event at that word or later."""

    def __init__(self, tails: Floats) -> None:
        # The rows are stacked into one rising array. The running maximum removes dips of rounding.
        rising = np.maximum.accumulate(tails[:, :1] - tails, 1)
        self._words = tails.shape[1]
        self._flat = (rising + np.arange(len(tails))[:, None] * (rising.max() + 1)).ravel()

    def draw(self, rows: Ints, at: Ints, random: np.random.Generator) -> Ints:
        """The word of an event that is known to be at `at` or later."""
        origin = rows * self._words
        reach = self._flat[origin + at] + random.exponential(size=len(rows))
        found: Ints = np.minimum(np.searchsorted(self._flat, reach, "right") - 1 - origin, self._words - 1)
        return found
