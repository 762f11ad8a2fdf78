"""From what one rater would mark to what a panel would agree on: the answer with the highest expected F1.

One rater is a CRF over sets of spans, which gives exact samples. A post's raters are a mixture of two levels.

An annotation is a set of word ranges that do not overlap, though they may touch. Its log weight is the sum, over its
spans, of `start` at the first word, `inside` at every word and `end` at the last, plus `penalty` for each span after
the first. The empty annotation's log weight is `empty`.

The post draws a post component, which all of its raters share. That gives the weights with which each rater draws a
rater component, which is a CRF over spans.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.text.words import Word

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

CANDIDATES = 48  # of each kind
MAX_CELLS = 2**22  # panels times words, which bounds a very long post's memory
MIN_PANELS = 16
Masks = NDArray[np.bool_]


class SpanCrfs(NamedTuple):
    """Several CRFs over the same words, of which there is at least one."""

    start: Floats  # (crfs, words)
    inside: Floats  # (crfs, words)
    end: Floats  # (crfs, words)
    penalty: Floats  # (crfs,)
    empty: Floats  # (crfs,), and -inf where a rater marks at least one span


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


class Columns(NamedTuple):
    """The parts of a head's scores, as arrays or tensors. From `penalty` to `rater_weights`, a post has their mean."""

    start: Any
    inside: Any
    end: Any
    penalty: Any
    empty: Any
    post_weights: Any
    rater_weights: Any
    labels: Any  # whatever follows the others

    @staticmethod
    def widths(rater_components: int, post_components: int) -> list[int]:
        return [rater_components] * 5 + [post_components, post_components * rater_components]

    @classmethod
    def split(cls, scores: Any, rater_components: int, post_components: int) -> Self:
        edges = [0, *accumulate(cls.widths(rater_components, post_components)), None]
        return cls(*(scores[..., start:stop] for start, stop in pairwise(edges)))


@dataclass(frozen=True, slots=True)
class Raters:
    crfs: SpanCrfs
    post_weights: Floats  # (post components,) probabilities
    rater_weights: Floats  # (post components, rater components) probabilities
    labels: Floats  # (words, labels) probabilities

    @classmethod
    def from_scores(cls, scores: Floats, rater_components: int, post_components: int, *, clean_posts: bool) -> Self:
        """`scores` is a head's output, (words, columns)."""
        words = Columns.split(scores, rater_components, post_components)
        post = Columns.split(scores.mean(0), rater_components, post_components)
        empty = post.empty if clean_posts else np.full(rater_components, -np.inf)
        crfs = SpanCrfs(words.start.T, words.inside.T, words.end.T, post.penalty, empty)
        return cls(
            crfs,
            _softmax(post.post_weights),
            _softmax(post.rater_weights.reshape(post_components, rater_components)),
            _softmax(words.labels),
        )

    @classmethod
    def pooled(cls, members: Sequence[Self]) -> Self:
        """An ensemble, in which each panel comes from one member."""
        if len(members) == 1:
            return members[0]
        parts = map(np.concatenate, zip(*(member.crfs for member in members), strict=True))
        blocks = [member.rater_weights for member in members]
        edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
        rows = [np.pad(block, [(0, 0), (edges[at], edges[-1] - edges[at + 1])]) for at, block in enumerate(blocks)]
        post_weights = np.concatenate([member.post_weights for member in members]) / len(members)
        return cls(SpanCrfs(*parts), post_weights, np.vstack(rows), np.mean([member.labels for member in members], 0))

    def draw_components(self, panels: int, panel_size: int, random: np.random.Generator) -> Ints:
        """(panels, panel_size). Each post component gets its share of the panels, as a draw would be noisier."""
        shared = np.searchsorted(self.post_weights.cumsum()[:-1], (np.arange(panels) + 0.5) / panels)
        drawn: Ints = (random.random((panels, panel_size, 1)) >= self.rater_weights.cumsum(1)[shared, None, :-1]).sum(2)
        return drawn


def _softmax(scores: Floats) -> Floats:
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    probabilities: Floats = weights / weights.sum(-1, keepdims=True)
    return probabilities


@dataclass(frozen=True, slots=True)
class Decoder:
    panel_size: int
    panels: int
    temperature: float = 1.0
    empty_margin: float = 0.0
    labels: Sequence[str] = ()

    def tag(self, text: str, words: Sequence[Word], raters: Raters) -> Tagging:
        """A word's probability is that of its being gold. Every post gets the same random numbers."""
        panels = min(self.panels, max(MIN_PANELS, MAX_CELLS // len(words)))
        panel, first, stop = self.sample_golds(raters, panels)
        # Words and the gaps between them alternate as pieces. Pieces that no gold span parts are one segment.
        cuts = np.unique(np.concatenate([[0, 2 * len(words) - 1], 2 * first, 2 * stop - 1]))
        golds = _cover(panels, len(cuts) - 1, panel, *np.searchsorted(cuts, [2 * first, 2 * stop - 1]))
        edges = np.array([(word.start, word.end) for word in words]).ravel()
        best = self._choose(golds, np.diff(edges[cuts]))
        # A span begins and ends at a word, so its edges among the pieces are twice its edges among the words.
        pieces = np.concatenate([[False], np.repeat(best, np.diff(cuts)), [False]])
        ranges = (np.flatnonzero(pieces[1:] != pieces[:-1]).reshape(-1, 2) + 1) // 2
        probabilities = np.repeat(golds.mean(0), np.diff(cuts))[::2].tolist()
        labels = dict(zip(self.labels, raters.labels.T.tolist(), strict=True))
        tagging = Tagging(text, words, probabilities, label_probabilities=labels)
        return tagging.with_ranges((first, stop) for first, stop in ranges.tolist())

    def sample_golds(self, raters: Raters, panels: int) -> tuple[Ints, Ints, Ints]:
        """The gold spans of sampled panels: each one's panel, first word and last word plus one."""
        random = np.random.default_rng(0)
        components = raters.draw_components(panels, self.panel_size, random)
        crfs = SpanCrfs(*(part / self.temperature for part in raters.crfs))
        draws, first, stop = sample_annotations(crfs, components.ravel(), random)
        base = raters.crfs.start.shape[1] + 1
        spans, votes = np.unique((draws // self.panel_size * base + first) * base + stop, return_counts=True)
        gold = spans[2 * votes >= self.panel_size]
        return gold // base**2, gold // base % base, gold % base

    def _choose(self, golds: Masks, lengths: Ints) -> Masks:
        """`golds` is (panels, segments). The candidates are the commonest golds and the likeliest segments."""
        packed = np.packbits(golds, 1)
        _, rows, counts = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_counts=True)
        distinct = golds[rows]
        shares = counts / len(golds)
        commonest = distinct[np.argsort(-counts, kind="stable")[:CANDIDATES]]
        levels = np.ceil(golds.mean(0) * CANDIDATES)
        likeliest = levels >= np.unique(levels[levels > 0])[:, None]
        candidates = np.concatenate([commonest[commonest.any(1)], likeliest])
        nothing = np.zeros(len(lengths), np.bool_)
        if not len(candidates):
            return nothing
        expected = _f1(candidates, distinct, lengths) @ shares
        best: Masks = candidates[expected.argmax()]
        return nothing if shares[~distinct.any(1)].sum() + self.empty_margin > expected.max() else best


def _cover(rows: int, columns: int, row: Ints, start: Ints, stop: Ints) -> Masks:
    changes = np.bincount(row * (columns + 1) + start, minlength=rows * (columns + 1))
    changes -= np.bincount(row * (columns + 1) + stop, minlength=rows * (columns + 1))
    return np.ascontiguousarray(changes.reshape(rows, -1).cumsum(1)[:, :-1] > 0)


def _f1(candidates: Masks, golds: Masks, lengths: Ints) -> Floats:
    """(candidates, golds), for candidates that are not empty. The products are of whole numbers, and so exact."""
    weighted = candidates * lengths.astype(np.float64)
    f1: Floats = 2 * (weighted @ golds.T) / (weighted.sum(1)[:, None] + golds @ lengths)
    return f1
