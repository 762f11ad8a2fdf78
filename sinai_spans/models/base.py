"""What a model is, the scorer that it is composed of, and what one stage of a scorer gives.

A stage is the part of a network between two early exits, in torch or in ONNX.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.raters import Floats
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.policy import Policy
from sinai_spans.policy.applying import Tagger, tag_under_policy
from sinai_spans.runtime.threads import FORKS
from sinai_spans.spans import Post
from sinai_spans.text.analyzer import Context

BATCH_POSTS = 256

Array = NDArray[Any]


class Scorer(Protocol):
    """From words to numbers. Each torch network is one, and so is the ONNX runtime."""

    @property
    def threads(self) -> int:
        """How many posts are worth scoring at the same time."""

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


def score_in_context(scorer: Scorer, posts: Sequence[Tagging], contexts: Sequence[Context]) -> list[Floats]:
    """A scorer's array for each post's words, which it reads with those around them. A post may have no word."""
    shown = [
        [*context.before, *(word.text for word in post.words), *context.after]
        for post, context in zip(posts, contexts, strict=True)
        if post.words
    ]
    scores = iter(scorer.word_scores(shown))
    return [
        next(scores)[len(context.before) :][: len(post.words)] if post.words else np.zeros((0, 1))
        for post, context in zip(posts, contexts, strict=True)
    ]


class StageOutput(NamedTuple):
    """Each array has a row for each window."""

    logits: Array  # (windows, 1 + labels): that the window is toxic, and that it is of each kind
    values: Array  # the next stage's input or, from the last stage, scores of (windows, sub-words, columns)
    states: Array  # (windows, sub-words, width): the encoder's
