"""What every model says about a post, the detection that follows from it, and the arithmetic that taggers share."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from statistics import fmean
from string import punctuation
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sinai_spans.spans import DEFAULT_LABEL, Detection, Markup, PolicyKey, Span
from sinai_spans.text.tags import WordSpan
from sinai_spans.text.words import Word, is_blank


@dataclass(frozen=True, slots=True)
class Tagging:
    """A post's words, the probability that each is in a span, and the spans that were chosen.

    Some models add each word's probability of each label, scores for the whole post, and the inner spans of words that
    have a further label. A policy adds the spans that its lists have marked, its say, and how the text was read.

    A model that scores whole spans gives `confidences`: that of each span that some threshold would keep, in the order
    of reading. With `may_overlap`, its spans can lie inside or across one another.
    """

    text: str
    words: Sequence[Word] = ()
    probabilities: Sequence[float] = ()
    spans: Sequence[WordSpan] = ()
    label_probabilities: Mapping[str, Sequence[float]] = field(default_factory=dict)
    score: float | None = None
    label_scores: Mapping[str, float] = field(default_factory=dict)
    listed: Sequence[Span] = ()
    decided_by: tuple[PolicyKey, ...] = ()
    markup: Markup = "plain"
    reasons: tuple[str, ...] = ()
    inner_spans: Sequence[WordSpan] = ()
    confidences: Mapping[WordSpan, float] | None = None
    may_overlap: bool = False

    def with_ranges(self, ranges: Iterable[tuple[int, int]]) -> Self:
        """With these ranges of words as its spans, each under the label that is likeliest over its words."""
        spans = []
        for first, stop in ranges:
            votes = {label: sum(by_word[first:stop]) for label, by_word in self.label_probabilities.items()}
            spans.append(WordSpan(first, stop, max(votes, key=votes.__getitem__, default=DEFAULT_LABEL)))
        return replace(self, spans=spans)

    def at_threshold(self, threshold: float | None) -> Self:
        """With a threshold, the words that reach it replace the model's own spans. White space alone joins them.

        Where whole spans have confidences, the threshold keeps or drops each one whole instead.
        """
        if threshold is None:
            return self
        if self.confidences is not None:
            return replace(self, spans=[span for span, score in self.confidences.items() if score >= threshold])
        ranges: list[tuple[int, int]] = []
        for index, (word, probability) in enumerate(zip(self.words, self.probabilities, strict=True)):
            if probability < threshold:
                continue
            follows = bool(ranges) and ranges[-1][1] == index
            if follows and is_blank(self.text[self.words[index - 1].end : word.start]):
                ranges[-1] = (ranges[-1][0], index + 1)
            else:
                ranges.append((index, index + 1))
        return self.with_ranges(ranges)

    def detection(self) -> Detection:
        spans = [self._span(*span) for span in self.spans]
        if self.listed and self.may_overlap:
            spans = sorted([*spans, *self.listed], key=lambda span: (span.start, -span.end))
        elif self.listed:
            spans = self._spans_beside_listed()
        # A mask of one label still hides all that the model gave that label, though a slur in it has its own.
        inner_spans = [*self.inner_spans, *self.spans] if "slurs" in self.decided_by else self.inner_spans
        score = max(self.probabilities, default=0.0) if self.score is None else self.score
        return Detection(
            self.text,
            bool(spans),
            score,
            tuple(spans),
            dict(self.label_scores),
            self.decided_by,
            self.markup,
            self.reasons,
            inner_spans=(*(self._span(*span) for span in inner_spans), *self.listed),
        )

    def _span(self, first: int, stop: int, label: str) -> Span:
        start = self.words[first].start
        end = self.words[stop - 1].end
        score = (self.confidences or {}).get(WordSpan(first, stop, label))
        if score is None:
            score = fmean(self.probabilities[first:stop])
        return Span(start, end, self.text[start:end], score, label)

    def _spans_beside_listed(self) -> list[Span]:
        """A listed word is a span of its own. Unless it is a slur, it takes the label of the model's span there."""
        listed = list(self.listed)
        ends = [span.end for span in self.listed]
        own: list[Span] = []

        def listed_at(index: int) -> int | None:
            at = bisect_right(ends, self.words[index].start)
            return at if at < len(ends) and self.listed[at].start < self.words[index].end else None

        for first, stop, label in self.spans:
            for at, run in groupby(range(first, stop), listed_at):
                indexes = list(run)
                span = self._span(indexes[0], indexes[-1] + 1, label)
                if at is not None:
                    is_slur = listed[at].decided_by == "slurs"
                    listed[at] = replace(self._joined(listed[at], span), label=listed[at].label if is_slur else label)
                elif len(indexes) == stop - first or span.text.strip(punctuation + " "):
                    own.append(span)
        spans: list[Span] = []
        for span in sorted(own + listed, key=lambda span: span.start):
            spans.append(self._joined(spans.pop(), span) if spans and span.start < spans[-1].end else span)
        return spans

    def _joined(self, span: Span, other: Span) -> Span:
        start = min(span.start, other.start)
        end = max(span.end, other.end)
        return replace(span, start=start, end=end, text=self.text[start:end])


def join_taggings(text: str, parts: Sequence[Tagging]) -> Tagging:
    """One tagging from those of several passages of a post, in order."""
    words: list[Word] = []
    probabilities: list[float] = []
    spans: list[WordSpan] = []
    inner_spans: list[WordSpan] = []
    for part in parts:
        shift = len(words)
        spans += [WordSpan(shift + first, shift + stop, label) for first, stop, label in part.spans]
        inner_spans += [WordSpan(shift + first, shift + stop, label) for first, stop, label in part.inner_spans]
        words += part.words
        probabilities += part.probabilities
    return Tagging(text, words, probabilities, spans, inner_spans=inner_spans)


def batches_by_length(lengths: Sequence[int], size: int = 2048, least_fill: float = 0.75) -> Iterator[list[int]]:
    """The indexes of the sequences that are not empty, longest first, in batches that are padded together.

    Args:
        lengths: The length of each sequence.
        size: A batch is full when its padded sequences are this long in all.
        least_fill: A batch takes no sequence that is shorter than this share of its longest.
    """
    batch: list[int] = []
    for index in sorted(filter(lengths.__getitem__, range(len(lengths))), key=lambda index: -lengths[index]):
        longest = lengths[batch[0]] if batch else 0
        if len(batch) * longest >= size or lengths[index] < least_fill * longest:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def sigmoid(odds: NDArray[Any]) -> NDArray[Any]:
    """In this form no log odds are large enough to overflow."""
    probabilities: NDArray[Any] = np.exp(-np.logaddexp(0, -odds))
    return probabilities
