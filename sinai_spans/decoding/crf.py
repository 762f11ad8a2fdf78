"""Best paths, marginals and the probabilities of whole spans, for a linear-chain CRF.

A batch's posts lie end to end, with a row for each word. They are all read together, one word at a step, and no post's
arithmetic depends on the others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.raters import Floats, Ints, Masks
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.spans import DEFAULT_LABEL
from sinai_spans.text.tags import OUTSIDE, TagScheme, TagSet

IMPOSSIBLE = -10_000.0
TRANSITIONS_FILE = "transitions.json"  # in the folder of an exported tagger
CRF_ENDS = ("<START>", "<STOP>")  # Flair appends these two to the tags of a CRF
# Sums over paths take no score to be further below the best than this, so that they stay within a float's range.
LEAST_EMISSION = -150
LEAST_TRANSITION = -300
Scores = NDArray[np.floating]


class Transitions(NamedTuple):
    start: Scores  # (tags,)
    step: Scores  # (from, to)
    stop: Scores  # (tags,)

    @classmethod
    def free(cls, tags: int) -> Self:
        """Under these, the best path is each word's best tag."""
        return cls(np.zeros(tags), np.zeros((tags, tags)), np.zeros(tags))

    @classmethod
    def well_formed(cls, scheme: TagScheme) -> Self:
        """These only rule out an I or an E with nothing to continue. A post begins as if after O."""
        continues = np.array([tag.prefix in "IE" for tag in scheme.tags])
        step = np.where(continues & ~np.array(scheme.joins), IMPOSSIBLE, 0)
        return cls(step[OUTSIDE], step, np.zeros(len(step)))


class Packing:
    """The order in which words are read: each post's first word, then each one's second, with the longest posts first.

    Attributes:
        order: The words' rows in that order.
        rows: Its inverse, which puts the words back.
        first: The part of that order that holds the first words.
        steps: For each later part, the words just before it and the part itself.
    """

    def __init__(self, lengths: Ints) -> None:
        places = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
        self.order = np.lexsort((-lengths.repeat(lengths), places))
        self.rows = self.order.argsort()
        sizes = np.bincount(places).tolist()
        starts = list(accumulate(sizes, initial=0))
        self.first = slice(sizes[0])
        self.steps = [
            (slice(before, before + size), slice(start, start + size))
            for before, start, size in zip(starts, starts[1:], sizes[1:], strict=False)
        ]


def viterbi(emissions: Floats, packing: Packing, transitions: Transitions) -> Ints:
    """Each word's tag on its post's best path, for emissions of (words, tags)."""
    best = emissions[packing.order]  # becomes the score of the best path that reaches each tag
    best[packing.first] += transitions.start
    for before, now in packing.steps:
        best[now] += (best[before].T[:, :, None] + transitions.step[:, None]).max(0)
    tags: Ints = (best + transitions.stop).argmax(1)  # which stands only for a post's last word
    for before, now in reversed(packing.steps):
        tags[before] = (best[before] + transitions.step.T[tags[now]]).argmax(1)
    return tags[packing.rows]


class Lattice:
    """The forward-backward algorithm, scaled at each word as in Rabiner (1989). Its arrays are (words, tags).

    Attributes:
        weights: The exponentials of the emissions, scaled.
        forward: The weight of the paths from the start that reach this tag, with its emission.
        backward: That of the paths from this tag to the end. Its product with `forward` is the tag's probability.
    """

    def __init__(self, emissions: Floats, packing: Packing, transitions: Transitions) -> None:
        self.start, self.step, stop = (_exp(part - part.max(), LEAST_TRANSITION) for part in transitions)
        weights = _exp(emissions - emissions.max(1, keepdims=True), LEAST_EMISSION)[packing.order]
        forward = weights.copy()
        totals = np.empty((len(weights), 1))
        for before, now in [(None, packing.first), *packing.steps]:
            reaching = forward[now] * (_times(forward[before], self.step) if before else self.start)
            totals[now] = reaching.sum(1, keepdims=True)
            forward[now] = reaching / totals[now]
        weights /= totals

        backward = stop / _times(forward, stop[:, None])  # which stands only for a post's last word
        for before, now in reversed(packing.steps):
            backward[before] = _times(weights[now] * backward[now], self.step.T)
        self.weights = weights[packing.rows]
        self.forward = forward[packing.rows]
        self.backward = backward[packing.rows]

    def span_probabilities(self, first: Ints, stop: Ints, edges: Ints, has_label: Masks, joins: Masks) -> Floats:
        """For each span, the share of its post's paths that have exactly that span.

        Args:
            first: The row of each span's first word.
            stop: The row after its last word.
            edges: The rows at which a post begins or ends.
            has_label: (spans, tags) Whether each tag has the span's label.
            joins: (from, to) Whether two neighbouring tags are in one span.
        """
        joining = self.step * joins
        parting = self.step * ~joins
        entering = np.where(np.isin(first, edges)[:, None], self.start, _times(self.forward[first - 1], parting))
        inside = entering * has_label * self.weights[first]
        for offset in range(1, (stop - first).max()):
            longer = first + offset < stop
            inside[longer] = _times(inside[longer], joining) * self.weights[first[longer] + offset]
        after = stop % len(self.weights)
        going_on = _times(self.weights[after] * self.backward[after], parting.T)
        leaving = np.where(np.isin(stop, edges)[:, None], self.backward[stop - 1], going_on)
        probabilities: Floats = (inside * leaving).sum(1).clip(0, 1)
        return probabilities


def _exp(scores: Scores, least: float) -> Floats:
    weights: Floats = np.exp(np.maximum(scores, least), dtype=np.float64)
    return weights


def _times(rows: Floats, matrix: Floats) -> Floats:
    """The product of each row by itself, since one product of them all would round by their number."""
    return (rows[:, None] @ matrix)[:, 0]


def tag_by_best_path(
    posts: Sequence[Tagging], emissions: Sequence[Scores], transitions: Transitions, scheme: TagSet
) -> list[Tagging]:
    """Give each post's words the spans of their best path, and probabilities that are summed over all paths.

    An entity is right or wrong as a whole, so it also gets the probability of its exact edges and label. Toxic spans
    are sets of characters, in which each word counts for itself.
    """
    lengths = np.array([len(post.words) for post in posts])
    if not lengths.any():
        return list(posts)
    edges = np.array([0, *lengths.cumsum()])
    rows_by_post = [slice(start, stop) for start, stop in pairwise(edges.tolist())]
    scores = np.concatenate([part for part in emissions if len(part)], dtype=np.float64)
    packing = Packing(lengths)
    path = viterbi(scores, packing, transitions).tolist()
    spans_by_post = [scheme.decode(path[rows]) for rows in rows_by_post]

    lattice = Lattice(scores, packing, transitions)
    has_label = np.array([[tag.label == label for tag in scheme.tags] for label in scheme.labels])  # (labels, tags)
    by_label = _times(lattice.forward * lattice.backward, has_label.T.astype(np.float64))
    in_span = by_label.sum(1).clip(0, 1)
    marks_entities = [label.lower() for label in scheme.labels] != [DEFAULT_LABEL]
    entities = [
        (rows.start + span.first, rows.start + span.stop, scheme.labels.index(span.label))
        for rows, spans in zip(rows_by_post, spans_by_post, strict=True)
        for span in spans
    ]
    confidences: Iterator[float] = iter([])
    if marks_entities and entities:
        first, stop, labels = np.array(entities).T
        joins = np.array(scheme.joins)
        confidences = iter(lattice.span_probabilities(first, stop, edges, has_label[labels], joins).tolist())
    return [
        replace(
            post,
            probabilities=in_span[rows].tolist(),
            spans=spans,
            label_probabilities=dict(zip(scheme.labels, by_label[rows].T.tolist(), strict=True)),
            confidences={span: next(confidences) for span in spans} if marks_entities else None,
        )
        for post, rows, spans in zip(posts, rows_by_post, spans_by_post, strict=True)
    ]
