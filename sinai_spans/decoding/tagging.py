"""What every model says about a post, and the detection that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from sinai_spans.spans import Detection, Span
from sinai_spans.text.bio import BEGIN, INSIDE, OUTSIDE, tags_to_word_ranges
from sinai_spans.text.words import Word, is_blank


@dataclass(frozen=True, slots=True)
class Tagging:
    """A post's words, the probability that each is toxic, and the model's own choice of BIO tags."""

    text: str
    words: Sequence[Word]
    probabilities: Sequence[float]
    tags: Sequence[int]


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
        spans.append(Span(start, end, text[start:end], fmean(probabilities[first:stop])))
    return Detection(text, bool(spans), max(probabilities, default=0.0), tuple(spans))
