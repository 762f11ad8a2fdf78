"""The raters of one post, as a mixture: the post has a mood, and under it each rater has a style, which is a CRF."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from sinai_spans.decoding.span_crf import Floats, Ints, SpanCrfs


class Columns(NamedTuple):
    """The parts of a head's scores, as arrays or tensors. From `penalty` to `styles`, a post has their mean."""

    start: Any
    inside: Any
    end: Any
    penalty: Any
    empty: Any
    moods: Any
    styles: Any
    labels: Any  # whatever follows the others

    @staticmethod
    def widths(styles: int, moods: int) -> list[int]:
        return [styles] * 5 + [moods, moods * styles]

    @classmethod
    def split(cls, scores: Any, styles: int, moods: int) -> Self:
        edges = [0, *accumulate(cls.widths(styles, moods)), None]
        return cls(*(scores[..., start:stop] for start, stop in pairwise(edges)))


@dataclass(frozen=True, slots=True)
class Raters:
    crfs: SpanCrfs
    moods: Floats  # (moods,) probabilities
    styles: Floats  # (moods, styles) probabilities
    labels: Floats  # (words, labels) probabilities

    @classmethod
    def from_scores(cls, scores: Floats, styles: int, moods: int, *, clean_posts: bool) -> Self:
        """`scores` is a head's output, (words, columns)."""
        words, post = Columns.split(scores, styles, moods), Columns.split(scores.mean(0), styles, moods)
        empty = post.empty if clean_posts else np.full(styles, -np.inf)
        crfs = SpanCrfs(words.start.T, words.inside.T, words.end.T, post.penalty, empty)
        return cls(crfs, _softmax(post.moods), _softmax(post.styles.reshape(moods, styles)), _softmax(words.labels))

    @classmethod
    def pooled(cls, members: Sequence[Self]) -> Self:
        """An ensemble, in which each panel comes from one member."""
        parts = (np.concatenate([getattr(member.crfs, part.name) for member in members]) for part in fields(SpanCrfs))
        styles = np.block(
            [
                [
                    member.styles if other is member else np.zeros((len(member.moods), len(other.styles.T)))
                    for other in members
                ]
                for member in members
            ]
        )
        moods = np.concatenate([member.moods for member in members]) / len(members)
        return cls(SpanCrfs(*parts), moods, styles, np.mean([member.labels for member in members], 0))

    def draw_components(self, panels: int, panel_size: int, random: np.random.Generator) -> Ints:
        """(panels, panel_size). Each mood gets its share of the panels, which is less noisy than drawing it."""
        moods = np.searchsorted(self.moods.cumsum()[:-1], (np.arange(panels) + 0.5) / panels)
        drawn: Ints = (random.random((panels, panel_size, 1)) >= self.styles.cumsum(1)[moods, None, :-1]).sum(2)
        return drawn


def _softmax(scores: Floats) -> Floats:
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    probabilities: Floats = weights / weights.sum(-1, keepdims=True)
    return probabilities
