"""Judged posts as what a moderator's loss takes: their windows, and the targets of the post and of its words."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sinai_spans.families.raters.network import SpanExample, annotations_to_targets, label_votes
from sinai_spans.moderator.passages import Passage, PassageSplitter
from sinai_spans.moderator.scoring import NgramRegression
from sinai_spans.moderator.settings import ModeratorSettings
from sinai_spans.moderator.train.augment import WholePost
from sinai_spans.networks.base import Example
from sinai_spans.spans import JudgedPost
from sinai_spans.text.subwords import Window
from sinai_spans.text.tags import annotation_to_word_ranges
from sinai_spans.text.words import Word

KIND_WEIGHT = 0.3  # of each rated kind's loss, against the post's
SHORT_SPAN_WORDS = 3
MOST_SOURCE_BIAS = 2.0
CLEAN_WINDOWS = 2  # of a clean post, which are trained on
TOXIC_WINDOWS = 3  # of a toxic post without spans, among which the network finds the worst
NO_SPANS = torch.zeros(0)
PROFANITY = "profanity"
STATEMENT_KINDS = ("threat", "identity_attack", "self_harm")  # abuse that may have no abusive word


@dataclass(frozen=True, slots=True)
class PostExample:
    windows: list[Window]  # with `spans`, those of its sentences come first
    targets: Tensor  # (1 + labels,): that it is toxic, and that it is of each kind
    weights: Tensor  # (1 + labels,)
    ngram_logits: Sequence[float] = ()  # of each window, where the network has to choose among them
    source_bias: float = 0.0
    spans: SpanExample | None = None  # whose window is its sentences' windows, end to end
    abusive: Tensor | None = None  # (words,): with `spans`, how abusive each word is
    has_abusive_word: bool = False  # without `spans`, whether some word must be

    @property
    def toxic(self) -> bool:
        return bool(self.targets[0])


def make_examples(
    posts: Sequence[JudgedPost], splitter: PassageSplitter, settings: ModeratorSettings, ngrams: NgramRegression | None
) -> list[Example[PostExample]]:
    """The examples of each post that has a word. Whole posts are the first phase, and sentences the second."""
    swear_words = _swear_words(posts)
    whole = splitter._replace(unit="post")
    made: list[tuple[JudgedPost, Example[PostExample]]] = []
    for post in posts:
        is_whole = isinstance(post, WholePost)
        own = _post_examples(post, whole if is_whole else splitter, settings, ngrams, swear_words)
        made += [(post, replace(example, phase=0 if is_whole else 1)) for example in own]

    biases = {phase: source_biases([post for post, example in made if example.phase == phase]) for phase in (0, 1)}
    examples = []
    for post, example in made:
        bias = biases[example.phase].get((post.source, post.language), 0.0)
        examples.append(replace(example, inputs=replace(example.inputs, source_bias=bias)))
    return examples


def _post_examples(
    post: JudgedPost,
    splitter: PassageSplitter,
    settings: ModeratorSettings,
    ngrams: NgramRegression | None,
    swear_words: set[str],
) -> list[Example[PostExample]]:
    passages = splitter.split(post.text)
    if not passages:
        return []
    source = settings.sources[post.source]
    kind_targets, kind_weights = _kind_targets(post, settings)
    targets = torch.tensor([float(post.toxic), *kind_targets])
    weights = torch.tensor([source.weight, *kind_weights])

    sentences = [passage for passage in passages if not passage.is_extra]
    words = [word for sentence in sentences for word in splitter.located_words(sentence)] if post.raters else []
    annotations = list(filter(None, (annotation_to_word_ranges(annotation, words) for annotation in post.raters)))
    if annotations:
        windows = [window for passage in passages for window in passage.windows]
        spans = SpanExample(
            _end_to_end([window for sentence in sentences for window in sentence.windows]),
            _word_kinds(post, words, settings.labels, swear_words),
            settings.teacher_weight if source.pseudo_label else 1.0,
        )
        inputs = PostExample(windows, targets, weights, spans=spans, abusive=_abusive_words(annotations, len(words)))
        return [Example(_length(windows), inputs, annotations_to_targets(annotations, len(words)))]

    windows, logits = _most_suspect_first(passages, ngrams)
    has_topic = any(post.kinds.get(kind, 0.0) >= 0.5 for kind in settings.topic_kinds)
    if not post.toxic and not has_topic:  # Each part of a clean post is clean.
        kept = windows[:CLEAN_WINDOWS] if ngrams else windows
        return [Example(len(window.ids), PostExample([window], targets, weights), NO_SPANS) for window in kept]
    most = TOXIC_WINDOWS if ngrams else len(windows)
    is_statement = any(post.kinds.get(kind, 0.0) >= 0.5 for kind in STATEMENT_KINDS)
    inputs = PostExample(
        windows[:most], targets, weights, logits[:most], has_abusive_word=post.toxic and not is_statement
    )
    return [Example(len(windows[0].ids), inputs, NO_SPANS)]


def _most_suspect_first(
    passages: Sequence[Passage], ngrams: NgramRegression | None
) -> tuple[list[Window], list[float]]:
    """The passages' windows and the regression's logit for each. The plainest sentences of a post teach little."""
    scored = [
        (window, ngrams.logit(passage.words[window.words]) if ngrams else 0.0)
        for passage in passages
        for window in passage.windows
    ]
    scored.sort(key=lambda pair: -pair[1])
    return [window for window, _ in scored], [logit for _, logit in scored]


def _length(windows: Sequence[Window]) -> int:
    return sum(len(window.ids) for window in windows)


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
