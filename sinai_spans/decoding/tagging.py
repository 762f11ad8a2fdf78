"""What every model says about a post, and the detection that follows from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from sinai_spans.spans import DEFAULT_LABEL, Detection, Span
from sinai_spans.text.splitters import Word, is_blank
from sinai_spans.text.tags import BEGIN, INSIDE, OUTSIDE, tags_to_word_ranges


@dataclass(frozen=True, slots=True)
class Tagging:
    """A post's words, the probability that each is toxic, and the model's own choice of BIO tags.

    Some models add each word's probability of each label, given that it is toxic, and scores for the whole post.
    """

    text: str
    words: Sequence[Word]
    probabilities: Sequence[float]
    tags: Sequence[int]
    labels: Mapping[str, Sequence[float]] = field(default_factory=dict)
    score: float | None = None
    label_scores: Mapping[str, float] = field(default_factory=dict)


def tag_by_threshold(text: str, words: Sequence[Word], probabilities: Sequence[float], threshold: float) -> Tagging:
    """Flag each word at or over the threshold. Flagged words with only white space between them are one span."""
    tags: list[int] = []
    for index, (word, probability) in enumerate(zip(words, probabilities, strict=True)):
        if probability < threshold:
            tags.append(OUTSIDE)
        elif index and tags[-1] != OUTSIDE and is_blank(text[words[index - 1].end : word.start]):
            tags.append(INSIDE)
        else:
            tags.append(BEGIN)
    return Tagging(text, words, probabilities, tags)


def tagging_to_detection(tagging: Tagging, threshold: float | None = None) -> Detection:
    """Decode the model's own tags or, given a threshold, the words that reach it."""
    text, words, probabilities = tagging.text, tagging.words, tagging.probabilities
    tags = tagging.tags if threshold is None else tag_by_threshold(text, words, probabilities, threshold).tags
    spans = []
    for first, stop in tags_to_word_ranges(tags):
        start, end = words[first].start, words[stop - 1].end
        votes = {label: sum(chances[first:stop]) for label, chances in tagging.labels.items()}
        label = max(votes, key=votes.__getitem__, default=DEFAULT_LABEL)
        spans.append(Span(start, end, text[start:end], fmean(probabilities[first:stop]), label))
    score = max(probabilities, default=0.0) if tagging.score is None else tagging.score
    return Detection(text, bool(spans), score, tuple(spans), dict(tagging.label_scores))
