"""The raters of one post, as a mixture of two levels.

The post draws a post component, which all of its raters share. That gives the weights with which each rater draws a
rater component, which is a CRF over spans.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from sinai_spans.decoding.span_crf import Floats, Ints, SpanCrfs


class Columns(NamedTuple):
    """The parts of a head's scores, as arrays or tensors. From `penalty` to `rater_weights`, a post has their mean."""

    start: Any
    inside: Any
    end: Any
    penalty: Any
    empty: Any
    post_weights: Any
    rater_weights: Any
    labels: Any  # whatever follows the others

    @staticmethod
    def widths(rater_components: int, post_components: int) -> list[int]:
        return [rater_components] * 5 + [post_components, post_components * rater_components]

    @classmethod
    def split(cls, scores: Any, rater_components: int, post_components: int) -> Self:
        edges = [0, *accumulate(cls.widths(rater_components, post_components)), None]
        return cls(*(scores[..., start:stop] for start, stop in pairwise(edges)))


@dataclass(frozen=True, slots=True)
class Raters:
    crfs: SpanCrfs
    post_weights: Floats  # (post components,) probabilities
    rater_weights: Floats  # (post components, rater components) probabilities
    labels: Floats  # (words, labels) probabilities

    @classmethod
    def from_scores(cls, scores: Floats, rater_components: int, post_components: int, *, clean_posts: bool) -> Self:
        """`scores` is a head's output, (words, columns)."""
        words = Columns.split(scores, rater_components, post_components)
        post = Columns.split(scores.mean(0), rater_components, post_components)
        empty = post.empty if clean_posts else np.full(rater_components, -np.inf)
        crfs = SpanCrfs(words.start.T, words.inside.T, words.end.T, post.penalty, empty)
        return cls(
            crfs,
            _softmax(post.post_weights),
            _softmax(post.rater_weights.reshape(post_components, rater_components)),
            _softmax(words.labels),
        )

    @classmethod
    def pooled(cls, members: Sequence[Self]) -> Self:
        """An ensemble, in which each panel comes from one member."""
        if len(members) == 1:
            return members[0]
        parts = (np.concatenate([getattr(member.crfs, part.name) for member in members]) for part in fields(SpanCrfs))
        rater_weights = _block_diagonal([member.rater_weights for member in members])
        post_weights = np.concatenate([member.post_weights for member in members]) / len(members)
        return cls(SpanCrfs(*parts), post_weights, rater_weights, np.mean([member.labels for member in members], 0))

    def draw_components(self, panels: int, panel_size: int, random: np.random.Generator) -> Ints:
        """(panels, panel_size). Each post component gets its share of the panels, as a draw would be noisier."""
        shared = np.searchsorted(self.post_weights.cumsum()[:-1], (np.arange(panels) + 0.5) / panels)
        drawn: Ints = (random.random((panels, panel_size, 1)) >= self.rater_weights.cumsum(1)[shared, None, :-1]).sum(2)
        return drawn


def _block_diagonal(blocks: Sequence[Floats]) -> Floats:
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
    rows = [np.pad(block, [(0, 0), (edges[at], edges[-1] - edges[at + 1])]) for at, block in enumerate(blocks)]
    return np.concatenate(rows)


def _softmax(scores: Floats) -> Floats:
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    probabilities: Floats = weights / weights.sum(-1, keepdims=True)
    return probabilities
