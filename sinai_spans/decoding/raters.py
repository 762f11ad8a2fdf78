"""The raters of one post, as a mixture: the post has a mood, and under it each rater has a style, which is a CRF."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from sinai_spans.decoding.span_crf import Floats, Ints, SpanCrfs


class Columns(NamedTuple):
    """The parts of a head's scores, as NumPy arrays or torch tensors. The last four count by their mean over words."""

    start: Any
    inside: Any
    end: Any
    penalty: Any
    empty: Any
    moods: Any
    styles: Any

    @staticmethod
    def widths(styles: int, moods: int) -> list[int]:
        return [styles] * 5 + [moods, moods * styles]

    @classmethod
    def split(cls, scores: Any, styles: int, moods: int) -> Self:
        edges = np.cumsum([0, *cls.widths(styles, moods)]).tolist()
        return cls(*(scores[..., edges[part] : edges[part + 1]] for part in range(len(cls._fields))))


@dataclass(frozen=True, slots=True)
class Raters:
    crfs: SpanCrfs
    moods: Floats  # (moods,) probabilities
    styles: Floats  # (moods, styles) probabilities

    @classmethod
    def from_scores(cls, scores: Floats, styles: int, moods: int, *, clean_posts: bool) -> Self:
        """`scores` is a head's output, (words, columns)."""
        words, post = Columns.split(scores, styles, moods), Columns.split(scores.mean(0), styles, moods)
        empty = post.empty if clean_posts else np.full(styles, -np.inf)
        crfs = SpanCrfs(words.start.T, words.inside.T, words.end.T, post.penalty, empty)
        return cls(crfs, _softmax(post.moods), _softmax(post.styles.reshape(moods, styles)))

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
        return cls(SpanCrfs(*parts), np.concatenate([member.moods for member in members]) / len(members), styles)

    def draw_styles(self, panels: int, panel_size: int, random: np.random.Generator) -> Ints:
        """(panels, panel_size). Each mood gets its share of the panels, which is less noisy than drawing it."""
        moods = np.searchsorted(self.moods.cumsum()[:-1], (np.arange(panels) + 0.5) / panels)
        drawn: Ints = (random.random((panels, panel_size, 1)) >= self.styles.cumsum(1)[moods, None, :-1]).sum(2)
        return drawn


def _softmax(scores: Floats) -> Floats:
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    probabilities: Floats = weights / weights.sum(-1, keepdims=True)
    return probabilities
