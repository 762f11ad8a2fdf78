"""Best paths, marginals and the probabilities of whole spans, for a linear-chain CRF."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.tagging import Tagging, batches_by_length
from sinai_spans.spans import DEFAULT_LABEL
from sinai_spans.text.tags import OUTSIDE, Tag, TagScheme, WordSpan, continues

IMPOSSIBLE = -10_000.0
TRANSITIONS_FILE = "transitions.json"  # in the folder of an exported tagger
CRF_ENDS = ("<START>", "<STOP>")  # Flair appends these two to the tags of a CRF
Scores = NDArray[np.floating]
Mask = NDArray[np.bool_]


class Tags(Protocol):
    """What a tagger's tags stand for."""

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def tags(self) -> Sequence[Tag]: ...

    def decode(self, tags: Sequence[int]) -> list[WordSpan]: ...


class Transitions(NamedTuple):
    start: Scores  # (tags,)
    step: Scores  # (from, to)
    stop: Scores  # (tags,)

    @classmethod
    def free(cls, tags: int) -> "Transitions":
        """Under these, the best path is each word's best tag."""
        return cls(np.zeros(tags), np.zeros((tags, tags)), np.zeros(tags))

    @classmethod
    def well_formed(cls, scheme: TagScheme) -> "Transitions":
        """These only rule out an I with nothing to continue."""
        free = cls.free(len(scheme.names))
        for previous, tag in scheme.forbidden_steps():
            free.step[previous, tag] = IMPOSSIBLE
        return free._replace(start=free.step[OUTSIDE])


class Lattice(NamedTuple):
    """The forward-backward algorithm's sums, as logarithms. Each array is (words, tags), or a batch of those."""

    emissions: Scores
    forward: Scores  # of the paths from the start that reach this tag, with its emission
    backward: Scores  # of the paths from this tag to the end, without its emission

    def marginals(self) -> Scores:
        """The probability of each tag at each word, summed over all paths."""
        joint = self.forward + self.backward
        probabilities: Scores = np.exp(joint - np.logaddexp.reduce(joint, -1, keepdims=True))
        return probabilities


def tag_by_best_path(
    posts: Sequence[Tagging], emissions: Sequence[Scores], transitions: Transitions, scheme: Tags
) -> list[Tagging]:
    """Give each post's words the spans of their best path, and probabilities that are summed over all paths.

    An entity is right or wrong as a whole, so it also gets the probability of its exact edges and label. Toxic spans
    are sets of characters, in which each word counts for itself.
    """
    taggings = list(posts)
    marks_entities = [label.lower() for label in scheme.labels] != [DEFAULT_LABEL]
    has_label = np.array([[tag.label == label for label in scheme.labels] for tag in scheme.tags])  # (tags, labels)
    joins = np.array([[continues(previous, tag) for tag in scheme.tags] for previous in scheme.tags])  # (from, to)
    for batch in batches_by_length([len(post.words) for post in posts]):
        lengths = np.array([len(emissions[index]) for index in batch])
        padded = np.zeros((len(batch), lengths.max(), len(has_label)))
        padded[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate([emissions[index] for index in batch])
        paths = viterbi(padded, lengths, transitions)
        lattices = forward_backward(padded, lengths, transitions)
        for row, index in enumerate(batch):
            lattice = Lattice(*(part[row, : lengths[row]] for part in lattices))
            by_label = lattice.marginals() @ has_label
            spans = scheme.decode(paths[row, : lengths[row]].tolist())
            confidences = {
                span: span_probability(lattice, transitions, span, has_label[:, scheme.labels.index(span.label)], joins)
                for span in spans
                if marks_entities
            }
            taggings[index] = replace(
                posts[index],
                probabilities=by_label.sum(1).clip(0, 1).tolist(),
                spans=spans,
                label_probabilities=dict(zip(scheme.labels, by_label.T.tolist(), strict=True)),
                confidences=confidences if marks_entities else None,
            )
    return taggings


def span_probability(lattice: Lattice, transitions: Transitions, span: WordSpan, has_label: Mask, joins: Mask) -> float:
    """The share of all paths that have exactly this span.

    Args:
        has_label: (tags,) Whether each tag has the span's label.
        joins: (from, to) Whether two neighbouring tags are in one span.
    """
    emissions, forward, backward = lattice
    joining = np.where(joins, transitions.step, -np.inf)
    parting = np.where(joins, -np.inf, transitions.step)

    entering = _step(forward[span.first - 1], parting) if span.first else transitions.start
    inside = np.where(has_label, entering + emissions[span.first], -np.inf)
    for word in range(span.first + 1, span.stop):
        inside = _step(inside, joining) + emissions[word]
    if span.stop < len(emissions):
        leaving = _step(inside, parting) + emissions[span.stop] + backward[span.stop]
    else:
        leaving = inside + transitions.stop

    all_paths = np.logaddexp.reduce(forward[0] + backward[0])
    return min(math.exp(np.logaddexp.reduce(leaving) - all_paths), 1.0)


def _step(scores: Scores, steps: Scores) -> Scores:
    """The log-sum of the ways into each tag, from scores of (..., tags) and steps of (from, to)."""
    summed: Scores = np.logaddexp.reduce(scores[..., None] + steps, -2)
    return summed


def viterbi(emissions: Scores, lengths: NDArray[np.integer], transitions: Transitions) -> NDArray[np.intp]:
    """The best tags, (posts, words), for emissions of (posts, words, tags). Ignore them past a post's length."""
    posts, words, tags = emissions.shape
    best = transitions.start + emissions[:, 0].astype(np.float64)
    came_from = np.empty((words, posts, tags), dtype=np.intp)
    for word in range(1, words):
        candidates = best[:, :, None] + transitions.step
        alive = (word < lengths)[:, None]
        came_from[word] = np.where(alive, candidates.argmax(1), np.arange(tags))
        best = np.where(alive, candidates.max(1) + emissions[:, word], best)
    paths = np.empty((posts, words), dtype=np.intp)
    paths[:, -1] = (best + transitions.stop).argmax(1)
    for word in range(words - 1, 0, -1):
        paths[:, word - 1] = came_from[word, np.arange(posts), paths[:, word]]
    return paths


def forward_backward(emissions: Scores, lengths: NDArray[np.integer], transitions: Transitions) -> Lattice:
    """The lattice of a padded batch, whose emissions are (posts, words, tags)."""
    words = emissions.shape[1]
    forward = np.empty(emissions.shape)
    forward[:, 0] = transitions.start + emissions[:, 0].astype(np.float64)
    for word in range(1, words):
        forward[:, word] = _step(forward[:, word - 1], transitions.step) + emissions[:, word]

    backward = np.empty(emissions.shape)
    backward[:, -1] = transitions.stop
    for word in range(words - 2, -1, -1):
        summed = _step(emissions[:, word + 1] + backward[:, word + 1], transitions.step.T)
        backward[:, word] = np.where((word + 1 < lengths)[:, None], summed, transitions.stop)
    return Lattice(emissions, forward, backward)
