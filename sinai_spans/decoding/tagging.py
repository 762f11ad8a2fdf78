"""What every model says about a post, and the detection that follows from it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import fmean
from typing import Self

from sinai_spans.spans import DEFAULT_LABEL, Detection, Span
from sinai_spans.text.splitters import Word, is_blank
from sinai_spans.text.tags import WordSpan


@dataclass(frozen=True, slots=True)
class Tagging:
    """A post's words, the probability that each is in a span, and the spans that were chosen.

    Some models add each word's probability of each label, and scores for the whole post.
    """

    text: str
    words: Sequence[Word] = ()
    probabilities: Sequence[float] = ()
    spans: Sequence[WordSpan] = ()
    label_probabilities: Mapping[str, Sequence[float]] = field(default_factory=dict)
    score: float | None = None
    label_scores: Mapping[str, float] = field(default_factory=dict)

    def with_ranges(self, ranges: Iterable[tuple[int, int]]) -> Self:
        """With these ranges of words as its spans, each under the label that is likeliest over its words."""
        spans = []
        for first, stop in ranges:
            votes = {label: sum(chances[first:stop]) for label, chances in self.label_probabilities.items()}
            spans.append(WordSpan(first, stop, max(votes, key=votes.__getitem__, default=DEFAULT_LABEL)))
        return replace(self, spans=spans)

    def at_threshold(self, threshold: float | None, *, keep_apart: bool = False) -> Self:
        """With a threshold, the words that reach it replace the model's own spans. White space alone joins them.

        With `keep_apart`, it does not join them where two of the model's own spans touch.
        """
        if threshold is None:
            return self
        seams = {one.stop for one, other in pairwise(self.spans) if keep_apart and one.stop == other.first}
        ranges: list[tuple[int, int]] = []
        for index, (word, probability) in enumerate(zip(self.words, self.probabilities, strict=True)):
            if probability < threshold:
                continue
            follows = bool(ranges) and ranges[-1][1] == index and index not in seams
            if follows and is_blank(self.text[self.words[index - 1].end : word.start]):
                ranges[-1] = (ranges[-1][0], index + 1)
            else:
                ranges.append((index, index + 1))
        return self.with_ranges(ranges)

    def detection(self) -> Detection:
        spans = []
        for first, stop, label in self.spans:
            start, end = self.words[first].start, self.words[stop - 1].end
            spans.append(Span(start, end, self.text[start:end], fmean(self.probabilities[first:stop]), label))
        score = max(self.probabilities, default=0.0) if self.score is None else self.score
        return Detection(self.text, bool(spans), score, tuple(spans), dict(self.label_scores))


def join_taggings(text: str, parts: Sequence[Tagging]) -> Tagging:
    """One tagging from those of several passages of a post, in order."""
    words: list[Word] = []
    spans: list[WordSpan] = []
    for part in parts:
        spans += [WordSpan(len(words) + first, len(words) + stop, label) for first, stop, label in part.spans]
        words += part.words
    labels = {
        label: [chance for part in parts for chance in part.label_probabilities[label]]
        for label in (parts[0].label_probabilities if parts else ())
    }
    return Tagging(text, words, [chance for part in parts for chance in part.probabilities], spans, labels)
