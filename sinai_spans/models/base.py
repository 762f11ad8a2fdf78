"""What a model is, the scorer that it is composed of, and what one stage of a scorer gives.

A stage is the part of a network between two early exits, in torch or in ONNX.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.raters import Floats
from sinai_spans.decoding.tagging import Tagging, batches_by_length
from sinai_spans.policy import Policy
from sinai_spans.policy.applying import Tagger, tag_under_policy
from sinai_spans.runtime.threads import FORKS, on_cores
from sinai_spans.spans import Post
from sinai_spans.text.analyzer import Analyzer, Context

BATCH_POSTS = 256
GROUP_SUBWORDS = 1024  # the most in one run of an exported network, which bounds its memory

Array = NDArray[Any]
Ids = tuple[int, ...]
Input = TypeVar("Input", bound=tuple[Ids, Any])  # a window's sub-words, and all else that its score depends on
Score = TypeVar("Score")


class Scorer(Protocol):
    """From words to numbers. Each torch network is one, and so is the ONNX runtime."""

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        """An array of (words, columns) for each post, which has one word or more. The family gives them a meaning."""


class Model(Protocol):
    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that a span can have."""

    @property
    def threshold(self) -> float | None:
        """The score that flags a post by default, if the model has a post-level score."""

    def tag(self, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
        """Each post's words, their probabilities and its spans, in the order of `posts`."""


def tag_in_batches(model: Model, posts: Iterable[Post], policy: Policy) -> Iterator[Tagging]:
    """A model with a post-level score follows a whole policy itself. Around a tagger, the policy is applied here."""
    tag: Tagger = model.tag
    if model.threshold is None and (policy.overrules_model or policy.markup != "plain"):
        tag = partial(tag_under_policy, model.tag, model.labels)
    remaining = iter(posts)
    while True:
        batch = list(islice(remaining, BATCH_POSTS))
        if not batch:
            return
        with FORKS.delaying():
            taggings = tag(batch, policy)
        yield from taggings


def score_words(
    scorer: Scorer, analyzer: Analyzer, posts: Sequence[Post], context_words: int
) -> tuple[list[Tagging], list[Floats]]:
    """Each post's words, and the scorer's array for them, which it reads with those around them. There may be none."""
    untagged = [Tagging(post.text, analyzer.words(post)) for post in posts]
    contexts = [Context.of(post, analyzer, context_words) for post in posts]
    pairs = list(zip(untagged, contexts, strict=True))
    shown = [[*before, *[word.text for word in post.words], *after] for post, (before, after) in pairs if post.words]
    found = iter(scorer.word_scores(shown) if shown else [])
    scores = [
        next(found)[len(context.before) :][: len(post.words)] if post.words else np.zeros((0, 1))
        for post, context in pairs
    ]
    return untagged, scores


def score_by_length(
    score: Callable[[list[Input]], dict[Input, Score]], windows: Iterable[Input], threads: int
) -> dict[Input, Score]:
    """Score each distinct window once, in groups of one length. Padding would cost time and change their scores."""
    distinct = list(dict.fromkeys(windows))
    batches = batches_by_length([len(window[0]) for window in distinct], GROUP_SUBWORDS, least_fill=1)
    groups = [[distinct[index] for index in batch] for batch in batches]
    by_group = on_cores(score, groups, threads, size=lambda group: len(group) * len(group[0][0]))
    return {window: found for scores in by_group for window, found in scores.items()}


class StageOutput(NamedTuple):
    """Each array has a row for each window."""

    logits: Array  # (windows, 1 + labels): that the window is toxic, and that it is of each kind
    values: Array  # the next stage's input or, from the last stage, scores of (windows, sub-words, columns)
    states: Array  # (windows, sub-words, width): the encoder's
