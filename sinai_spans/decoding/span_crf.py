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
    any_span, open_span = _backward(crfs)
    inside_before = np.cumsum(crfs.inside, 1) - crfs.inside
    # Both tails fall along the post, so a span's start and end are each one binary search.
    starts = _Tails(any_span[:, :-1])
    ends = _Tails(open_span[:, :-1] + inside_before)
    draws = np.arange(len(chosen))
    next_word = np.zeros(len(chosen), np.int64)
    log_odds = any_span[chosen, 0] - crfs.empty[chosen]  # of a further span
    found: list[tuple[Ints, Ints, Ints]] = []
    while len(draws):
        has_more = random.logistic(size=len(draws)) < log_odds
        draws = draws[has_more]
        rows = chosen[draws]
        first = starts.draw(rows, next_word[has_more], random)
        next_word = ends.draw(rows, first, random) + 1
        found.append((draws, first, next_word))
        log_odds = any_span[rows, next_word] + crfs.penalty[rows]
    draws, first, stop = map(np.concatenate, zip(*found, strict=True))
    return draws, first, stop


def _backward(crfs: SpanCrfs) -> tuple[Floats, Floats]:
    """Log weights from each word on, (crfs, words + 1): of one or more spans, and of a span already under way."""
    count, words = crfs.start.shape
    any_span = np.full((words + 1, count), -np.inf)
    open_span = np.full((words + 1, count), -np.inf)
    for word in reversed(range(words)):
        closing = crfs.end[:, word] + np.logaddexp(0, any_span[word + 1] + crfs.penalty)
        open_span[word] = crfs.inside[:, word] + np.logaddexp(closing, open_span[word + 1])
        any_span[word] = np.logaddexp(any_span[word + 1], crfs.start[:, word] + open_span[word])
    return any_span.T, open_span.T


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
