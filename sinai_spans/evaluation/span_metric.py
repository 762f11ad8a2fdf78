"""Exact-span F1 as conlleval counts it, and F1 over tokens. Both pool their counts over all posts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sinai_spans.corpus.formats.token_tags import tokens_of
from sinai_spans.evaluation.metric import resamples
from sinai_spans.spans import DEFAULT_LABEL, Annotation, LabelledSpan, Post
from sinai_spans.text.splitters import Word
from sinai_spans.text.tags import annotation_to_word_spans, word_spans_to_annotation


class Counts(NamedTuple):
    """How many spans or tokens are correct, were predicted, and are in the gold."""

    correct: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float:
        return self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.correct / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 2 * self.correct / max(self.predicted + self.gold, 1)

    def scores(self, unit: str) -> dict[str, float]:
        return {f"{unit}_f1": self.f1, f"{unit}_precision": self.precision, f"{unit}_recall": self.recall}


class Pair(NamedTuple):
    """What one post's gold and prediction hold: spans, or the tokens in them."""

    gold: frozenset[LabelledSpan]
    predicted: frozenset[LabelledSpan]


def span_f1(posts: Sequence[Post], predictions: Sequence[Annotation]) -> float:
    """A span is right if its start, its end and its label are all the gold's."""
    return count(span_pairs(posts, predictions)).f1


def token_f1(posts: Sequence[Post], predictions: Sequence[Annotation]) -> float:
    """A token is right if it lies in a span of the gold's label. Where in the span it lies does not matter."""
    return count(token_pairs(posts, span_pairs(posts, predictions))).f1


def has_labels(annotations: Iterable[Annotation]) -> bool:
    """Whether any span says more than that it is toxic."""
    return any(span.label.casefold() != DEFAULT_LABEL for annotation in annotations for span in annotation)


def span_pairs(posts: Sequence[Post], predictions: Sequence[Annotation]) -> list[Pair]:
    """Where gold only says `toxic`, any label counts as that. Where it has tokens, spans are made of whole ones."""
    gold = [post.spans for post in posts]
    found = [_on_tokens(post, spans) for post, spans in zip(posts, predictions, strict=True)]
    keep_labels = has_labels(gold)
    return [
        Pair(_as_set(one, keep_labels), _as_set(other, keep_labels)) for one, other in zip(gold, found, strict=True)
    ]


def _as_set(annotation: Annotation, keep_labels: bool) -> frozenset[LabelledSpan]:
    """Tools spell the default label as `toxic`, `Toxic` and `TOXIC`. Any other label must match as it is spelt."""
    return frozenset(
        span if keep_labels and span.label.casefold() != DEFAULT_LABEL else span._replace(label=DEFAULT_LABEL)
        for span in annotation
    )


def _on_tokens(post: Post, spans: Annotation) -> Annotation:
    """Each span moves to its tokens by itself, so that one which overlaps another, or claims no token, still counts."""
    if post.tokens is None or not spans:
        return spans
    tokens = tokens_of(post)
    moved: list[LabelledSpan] = []
    for span in spans:
        moved += word_spans_to_annotation(annotation_to_word_spans((span,), tokens), tokens) or (span,)
    return tuple(moved)


def token_pairs(posts: Sequence[Post], pairs: Sequence[Pair]) -> list[Pair]:
    """Turn each post's spans into their tokens. A token in nested spans counts once for each label that it has."""
    by_post = []
    for post, (gold, predicted) in zip(posts, pairs, strict=True):
        tokens = tokens_of(post, tuple(gold)) if gold or predicted else []
        by_post.append(Pair(frozenset(_labelled(tokens, gold)), frozenset(_labelled(tokens, predicted))))
    return by_post


def _labelled(tokens: Sequence[Word], spans: frozenset[LabelledSpan]) -> Iterator[LabelledSpan]:
    for span in spans:
        for first, stop, label in annotation_to_word_spans((span,), tokens):
            yield from (LabelledSpan(token.start, token.end, label) for token in tokens[first:stop])


def count(pairs: Iterable[Pair], label: str | None = None) -> Counts:
    """Pool the posts' counts, over all labels or for one."""

    def size(spans: frozenset[LabelledSpan]) -> int:
        return sum(label in (None, span.label) for span in spans)

    correct = predicted = gold = 0
    for pair in pairs:
        correct += size(pair.gold & pair.predicted)
        predicted += size(pair.predicted)
        gold += size(pair.gold)
    return Counts(correct, predicted, gold)


def scores_by_label(spans: Sequence[Pair], tokens: Sequence[Pair]) -> dict[str, dict[str, float]]:
    """The span and token figures of each label that the gold or the predictions have."""
    by_label = {}
    for label in sorted({span.label for gold, predicted in spans for span in gold | predicted}):
        counts = count(spans, label)
        sizes = {"gold_spans": counts.gold, "predicted_spans": counts.predicted}
        by_label[label] = counts.scores("span") | count(tokens, label).scores("token") | sizes
    return by_label


def bootstrap_f1(pairs: Sequence[Pair]) -> NDArray[np.float64]:
    """The F1 of each resample of the posts."""
    correct = np.array([len(gold & predicted) for gold, predicted in pairs])
    sizes = np.array([len(gold) + len(predicted) for gold, predicted in pairs])
    return np.array([2 * correct[chosen].sum() / max(sizes[chosen].sum(), 1) for chosen in resamples(len(pairs))])
