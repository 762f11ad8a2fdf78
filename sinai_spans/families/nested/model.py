"""The nested tagger: it scores every candidate span under every label, and keeps the likely ones.

The score is biaffine in the span's first and last words, as in Yu, Bohnet and Poesio (2020), with further terms for
its width and for the words inside it. The network only has to score words, so it is exported like any other tagger's.
Training calls these functions with torch's tensors and prediction with NumPy's arrays.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.raters import Floats
from sinai_spans.decoding.tagging import Tagging, sigmoid
from sinai_spans.families.nested.settings import NestedSettings
from sinai_spans.models.base import Scorer, score_words
from sinai_spans.policy import Policy
from sinai_spans.spans import Post
from sinai_spans.text.tags import TagScheme, WordSpan, annotation_to_word_spans, in_reading_order, offsets_to_word_spans
from sinai_spans.text.words import Word, split_sentences

LEAST_CONFIDENCE = 0.05  # a span under it is forgotten, unless the policy has a lower threshold
BLOCK = 20_000  # candidates that are scored at once, which bounds the memory that a long post takes

RANK = 64  # of the bilinear term
WIDTH_BUCKETS = (1, 2, 3, 4, 5, 7, 9, 13, 17, 25)  # the least number of words in each
Indexes = NDArray[np.int64]


class Candidates(NamedTuple):
    """Spans, as the index of each one's first word and of its last."""

    first: Indexes
    last: Indexes

    @property
    def widths(self) -> Indexes:
        return self.last - self.first + 1

    @property
    def buckets(self) -> Indexes:
        return np.searchsorted(WIDTH_BUCKETS, self.widths, side="right") - 1


def candidate_spans(words: int, max_width: int) -> Candidates:
    """Every span of up to `max_width` words in a text of `words` words, in order."""
    first, extra_words = np.indices((words, max_width)).reshape(2, -1)
    last = first + extra_words
    return Candidates(first[last < words], last[last < words])


def column_sizes(labels: int) -> dict[str, int]:
    """The groups of columns that the network gives for a word, in order."""
    return {
        "start": labels,  # that it starts a span of each label
        "end": labels,
        "inside": labels,
        "link": 1,  # that a span of any label runs over it
        "start_width": len(WIDTH_BUCKETS),  # how wide a span that starts here is
        "end_width": len(WIDTH_BUCKETS),
        "query": RANK,  # what a span that starts here wants of its last word
        "key": RANK,
    }


def span_logits(columns: Any, labels: int, candidates: Candidates) -> Any:
    """Logits of (candidates, labels), from columns of (words, columns)."""
    sizes = column_sizes(labels)
    bounds = pairwise(accumulate(sizes.values(), initial=0))
    group = {name: columns[:, start:stop] for name, (start, stop) in zip(sizes, bounds, strict=True)}
    first, last = candidates
    buckets = candidates.buckets

    match = (group["query"][first] * group["key"][last]).sum(1) / RANK**0.5
    width = group["start_width"][first, buckets] + group["end_width"][last, buckets]
    is_span = match[:, None] + width[:, None] + _sum_over_words(group["link"], candidates)

    word_counts = _sum_over_words(group["link"] * 0 + 1, candidates)  # in the same kind of array, on the same device
    mean_inside = _sum_over_words(group["inside"], candidates) / word_counts
    return is_span + group["start"][first] + group["end"][last] + mean_inside


def _sum_over_words(values: Any, candidates: Candidates) -> Any:
    totals = values.cumsum(0)
    return totals[candidates.last] - totals[candidates.first] + values[candidates.first]


class NestedTagger:
    """A word's probability is that of the likeliest candidate span that holds it."""

    threshold = None

    def __init__(self, settings: NestedSettings, scorer: Scorer) -> None:
        self.settings = settings
        self.scorer = scorer
        self.analyzer = settings.analyzer()
        self.labels = TagScheme(settings.labels).labels

    def tag(self, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
        threshold = policy.threshold_or(self.settings.threshold)
        untagged, columns = score_words(self.scorer, self.analyzer, posts, self.settings.context)
        least = min(LEAST_CONFIDENCE, threshold, *policy.thresholds.values())
        return [
            self._decoded(post, of_post, least).at_threshold(threshold)
            for post, of_post in zip(untagged, columns, strict=True)
        ]

    def _decoded(self, post: Tagging, columns: Floats, least: float) -> Tagging:
        """With the confidence of each span that reaches `least` and that the decoder keeps."""
        likely: dict[WordSpan, float] = {}
        word_probabilities = np.zeros(len(columns))
        for candidates, probabilities in self._scored_blocks(columns):
            for index, label in np.argwhere(probabilities >= least):
                span = WordSpan(int(candidates.first[index]), int(candidates.last[index]) + 1, self.labels[label])
                likely[span] = float(probabilities[index, label])
            _raise_to_spans(word_probabilities, candidates, probabilities.max(1))
        spans = list(likely) if self.settings.crossing else choose_nested(likely)
        confidences = {span: likely[span] for span in in_reading_order(spans)}
        return replace(post, probabilities=word_probabilities.tolist(), confidences=confidences, may_overlap=True)

    def _scored_blocks(self, columns: Floats) -> Iterator[tuple[Candidates, Floats]]:
        """The candidates that start in each run of words, with their probabilities of (candidates, labels)."""
        max_width = self.settings.max_width
        step = BLOCK // max_width
        for start in range(0, len(columns), step):
            reached = columns[start : start + step + max_width - 1]
            first, last = candidate_spans(len(reached), max_width)
            own = Candidates(first[first < step], last[first < step])
            logits = span_logits(reached, len(self.labels), own)
            yield Candidates(own.first + start, own.last + start), sigmoid(logits)


def _raise_to_spans(word_probabilities: Floats, candidates: Candidates, probabilities: Floats) -> None:
    """Raise each word's probability to that of any of these candidates that holds it."""
    widths = candidates.widths
    for offset in range(widths.max()):
        reaches = widths > offset
        np.maximum.at(word_probabilities, candidates.first[reaches] + offset, probabilities[reaches])


def clash(one: WordSpan, other: WordSpan) -> bool:
    """Whether two spans cannot stand in one tree: they cross, or they have the very same words."""
    if (one.first, one.stop) == (other.first, other.stop):
        return True
    return one.first < other.first < one.stop < other.stop or other.first < one.first < other.stop < one.stop


def choose_nested(probabilities: Mapping[WordSpan, float]) -> list[WordSpan]:
    """Take the spans from the likeliest down, and keep each one that clashes with none that is already kept.

    A span's fate depends only on likelier spans, so a higher threshold drops spans and never changes the others.
    """
    kept: list[WordSpan] = []
    kept_by_word: dict[int, list[WordSpan]] = {}
    for span in sorted(probabilities, key=lambda span: (-probabilities[span], span)):
        # A span that clashes with this one holds its first word or its last.
        rivals = [*kept_by_word.get(span.first, ()), *kept_by_word.get(span.stop - 1, ())]
        if any(clash(span, rival) for rival in rivals):
            continue
        kept.append(span)
        for word in range(span.first, span.stop):
            kept_by_word.setdefault(word, []).append(span)
    return kept


def gold_spans(post: Post, words: Sequence[Word], labels: Sequence[str]) -> list[WordSpan]:
    """Every span of these labels, sorted, whatever it overlaps. With no labels, gold is a set of toxic characters."""
    if not labels:
        return offsets_to_word_spans(post, words)
    wanted = [span for span in post.spans if span.label in labels]
    return sorted({on_words for span in wanted for on_words in annotation_to_word_spans((span,), words)})


def crossing_share(posts: Sequence[Post]) -> float:
    """The share of gold spans that no tree could hold: each crosses an earlier span, or is a second label on it."""
    spans = [dict.fromkeys((WordSpan(*span) for span in post.spans), 1.0) for post in posts]
    total = sum(map(len, spans))
    return 1 - sum(len(choose_nested(of_post)) for of_post in spans) / total if total else 0.0


def sentence_starts(text: str, words: Sequence[Word], spans: Sequence[WordSpan]) -> list[int]:
    """The words that start a sentence, outside any span. A training window that ends before one cuts no span."""
    starts = {bisect_left(words, start, key=lambda word: word.start) for start, _ in split_sentences(text)}
    continuing = {index for span in spans for index in range(span.first + 1, span.stop)}
    return sorted(starts - continuing)
