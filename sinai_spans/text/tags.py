"""Spans of words, and the BIO tags that stand for them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sinai_spans.spans import DEFAULT_LABEL, Annotation, LabelledSpan, Offsets, Post
from sinai_spans.text.splitters import Word, is_blank

OUTSIDE = 0


class WordSpan(NamedTuple):
    """The words from `first` up to, and not including, `stop`."""

    first: int
    stop: int
    label: str = DEFAULT_LABEL


class TagScheme:
    """BIO tags for some labels: `O`, and then `B-` and `I-` for each. With no labels, the one label is `toxic`."""

    def __init__(self, labels: Sequence[str] = ()) -> None:
        self.labels, self._is_default = tuple(labels) or (DEFAULT_LABEL,), not labels
        self.names = ("O", *(f"{prefix}-{label}" for label in labels or ["Toxic"] for prefix in "BI"))
        self.tag_labels = ["", *(label for label in self.labels for _ in "BI")]

    def gold_spans(self, post: Post, words: Sequence[Word]) -> list[WordSpan]:
        """With no labels, gold is a set of toxic characters. With some, spans that touch stay apart."""
        if self._is_default:
            return offsets_to_word_spans(post, words)
        return [span for span in annotation_to_word_spans(post.spans, words) if span.label in self.labels]

    def encode(self, spans: Iterable[WordSpan], length: int) -> list[int]:
        tags = [OUTSIDE] * length
        for first, stop, label in spans:
            begin = 2 * self.labels.index(label) + 1
            tags[first:stop] = [begin] + [begin + 1] * (stop - first - 1)
        return tags

    def decode(self, tags: Sequence[int]) -> list[WordSpan]:
        """As in conlleval, an I with nothing to continue begins a span."""
        spans: list[WordSpan] = []
        for index, tag in enumerate(tags):
            if index and self.continues(tags[index - 1], tag):
                spans[-1] = spans[-1]._replace(stop=index + 1)
            elif tag != OUTSIDE:
                spans.append(WordSpan(index, index + 1, self.labels[(tag - 1) // 2]))
        return spans

    @staticmethod
    def continues(previous: int, tag: int) -> bool:
        return _is_inside(tag) and previous in (tag - 1, tag)

    def forbidden_steps(self) -> list[tuple[int, int]]:
        """Each pair of tags in which the second is an I that cannot follow the first. A post begins as if after O."""
        tags = range(len(self.names))
        return [(one, other) for one in tags for other in tags if _is_inside(other) and not self.continues(one, other)]


def _is_inside(tag: int) -> bool:
    return tag != OUTSIDE and tag % 2 == 0


def is_toxic(word: Word, offsets: Offsets) -> bool:
    """A span that cuts a word claims it if it covers half of it or more."""
    return 2 * sum(offset in offsets for offset in range(word.start, word.end)) >= word.end - word.start


def offsets_to_word_spans(post: Post, words: Sequence[Word]) -> list[WordSpan]:
    """Two toxic words are one span unless unmarked visible text lies between them."""
    spans: list[WordSpan] = []
    for index, word in enumerate(words):
        if not is_toxic(word, post.offsets):
            continue
        if spans and spans[-1].stop == index and _gap_is_inside(post, words[index - 1].end, word.start):
            spans[-1] = spans[-1]._replace(stop=index + 1)
        else:
            spans.append(WordSpan(index, index + 1))
    return spans


def _gap_is_inside(post: Post, start: int, end: int) -> bool:
    return all(offset in post.offsets or is_blank(post.text[offset]) for offset in range(start, end))


def annotation_to_word_spans(annotation: Annotation, words: Sequence[Word]) -> list[WordSpan]:
    """A span claims the words that it covers half of. Of two that overlap, the earlier or outer keeps a word."""
    spans: list[WordSpan] = []
    for start, end, label in sorted(annotation, key=lambda span: (span.start, -span.end)):
        first = max(bisect_right(words, start, key=lambda word: word.end), spans[-1].stop if spans else 0)
        touched = range(first, bisect_left(words, end, key=lambda word: word.start))
        if claimed := [index for index in touched if _covers_half(start, end, words[index])]:
            spans.append(WordSpan(claimed[0], claimed[-1] + 1, label))
    return spans


def _covers_half(start: int, end: int, word: Word) -> bool:
    return 2 * (min(end, word.end) - max(start, word.start)) >= word.end - word.start


def word_spans_to_annotation(spans: Iterable[WordSpan], words: Sequence[Word]) -> Annotation:
    """Each span runs from its first word to its last, and so includes the gaps between them."""
    return tuple(LabelledSpan(words[first].start, words[stop - 1].end, label) for first, stop, label in spans)
