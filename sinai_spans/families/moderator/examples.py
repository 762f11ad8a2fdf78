"""Judged posts as what a moderator's loss takes: their windows, and the targets of the post and of its words."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sinai_spans.families.moderator.passages import PassageSplitter
from sinai_spans.families.moderator.settings import ModeratorSettings
from sinai_spans.families.raters.network import SpanExample, annotations_to_targets, label_votes
from sinai_spans.networks.base import Example
from sinai_spans.spans import JudgedPost
from sinai_spans.text.annotations import annotation_to_word_ranges
from sinai_spans.text.splitters import Word
from sinai_spans.text.subwords import Window

KIND_WEIGHT = 0.3  # of each rated kind's loss, against the post's
SHORT_SPAN_WORDS = 3
MOST_SOURCE_BIAS = 2.0
PROFANITY = "profanity"
STATEMENT_KINDS = ("threat", "identity_attack", "self_harm")  # abuse that may have no abusive word


@dataclass(frozen=True, slots=True)
class PostExample:
    windows: list[Window]  # those of its sentences, and then those of its joined sentences
    targets: Tensor  # (1 + labels,): that it is toxic, and that it is of each kind
    weights: Tensor  # (1 + labels,)
    source_bias: float
    spans: SpanExample | None = None  # whose window is its sentences' windows, end to end
    abusive: Tensor | None = None  # (words,): with `spans`, how abusive each word is
    has_abusive_word: bool = False  # without `spans`, whether some word must be

    @property
    def toxic(self) -> bool:
        return bool(self.targets[0])


def make_examples(
    posts: Sequence[JudgedPost], splitter: PassageSplitter, settings: ModeratorSettings
) -> list[Example[PostExample]]:
    """An example for each post that has a word."""
    biases = source_biases(posts)
    swear_words = _swear_words(posts)
    examples = []
    for post in posts:
        passages = splitter.split(post.text)
        if not passages:
            continue
        source = settings.sources[post.source]
        windows = [window for passage in passages for window in passage.windows]
        kind_targets, kind_weights = _kind_targets(post, settings)
        targets = torch.tensor([float(post.toxic), *kind_targets])
        weights = torch.tensor([source.weight, *kind_weights])
        bias = biases.get((post.source, post.language), 0.0)
        length = sum(len(window.ids) for window in windows)

        sentences = [passage for passage in passages if not passage.is_joined]
        words = [word for sentence in sentences for word in splitter.located_words(sentence)] if post.raters else []
        annotations = [annotation_to_word_ranges(annotation, words) for annotation in post.raters]
        if not any(annotations):
            is_statement = any(post.kinds.get(kind, 0.0) >= 0.5 for kind in STATEMENT_KINDS)
            inputs = PostExample(windows, targets, weights, bias, has_abusive_word=post.toxic and not is_statement)
            examples.append(Example(length, inputs, torch.zeros(0)))
            continue
        spans = SpanExample(
            _end_to_end([window for sentence in sentences for window in sentence.windows]),
            _word_kinds(post, words, settings.labels, swear_words),
            settings.teacher_weight if source.pseudo_label else 1.0,
        )
        inputs = PostExample(windows, targets, weights, bias, spans, _abusive_words(annotations, len(words)))
        examples.append(Example(length, inputs, annotations_to_targets(list(filter(None, annotations)), len(words))))
    return examples


def source_biases(posts: Sequence[JudgedPost]) -> dict[tuple[str, str], float]:
    """The log odds that a post of each source and language is toxic, where it has both classes.

    Training adds them to the post's logit and prediction does not. Otherwise the model would learn each source's toxic
    share as a prior for its language.
    """
    toxic = Counter((post.source, post.language) for post in posts if post.toxic)
    clean = Counter((post.source, post.language) for post in posts if not post.toxic)
    odds = {key: math.log(toxic[key] / clean[key]) for key in toxic if key in clean}
    return {key: min(max(value, -MOST_SOURCE_BIAS), MOST_SOURCE_BIAS) for key, value in odds.items()}


def _kind_targets(post: JudgedPost, settings: ModeratorSettings) -> tuple[list[float], list[float]]:
    """Each kind's target and weight. One that no one rated gives no loss."""
    kinds = settings.scored_labels
    return [post.kinds.get(kind, 0.0) for kind in kinds], [KIND_WEIGHT * (kind in post.kinds) for kind in kinds]


def _end_to_end(windows: Sequence[Window]) -> Window:
    ids: list[int] = []
    positions: list[int] = []
    for window in windows:
        positions += [len(ids) + position for position in window.positions]
        ids += window.ids
    return Window(tuple(ids), 0, positions)


def _abusive_words(annotations: Sequence[Sequence[tuple[int, int]]], words: int) -> Tensor:
    """Raters leave many abusive words unmarked, so half of them are enough for a word in a short span."""
    votes = torch.zeros(words)
    for ranges in annotations:
        for first, stop in ranges:
            votes[first:stop] += (2 if stop - first <= SHORT_SPAN_WORDS else 1) / len(annotations)
    return votes.clamp(max=1)


def _word_kinds(post: JudgedPost, words: Sequence[Word], labels: Sequence[str], swear_words: set[str]) -> Tensor:
    """(words, labels). A rater gives a whole span one label, but a swear word inside it is profanity as well."""
    votes = label_votes(post, words, labels)
    if PROFANITY in labels:
        column = labels.index(PROFANITY)
        for row, word in enumerate(words):
            if word.text.lower() in swear_words:
                others = votes[row].sum() - votes[row, column]
                votes[row, column] = max(votes[row, column], others)
    return votes


def _swear_words(posts: Sequence[JudgedPost]) -> set[str]:
    """The words that are mostly labelled as profanity where they are a span by themselves."""
    spans = Counter[str]()
    profane = Counter[str]()
    for post in posts:
        for annotation in post.raters:
            for start, end, label in annotation:
                text = post.text[start:end].lower()
                spans[text] += 1
                profane[text] += label == PROFANITY
    return {text for text, count in profane.items() if count >= 2 and 2 * count > spans[text]}
