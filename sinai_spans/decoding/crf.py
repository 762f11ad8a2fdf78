"""Best paths and marginals of a linear-chain CRF, for a padded batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.batches import batches_by_length
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.text.tags import OUTSIDE, TagScheme, WordSpan

IMPOSSIBLE = -10_000.0
Scores = NDArray[np.floating]


class Tags(Protocol):
    """What a tagger's tags stand for."""

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def tag_labels(self) -> Sequence[str]:
        """Each tag's label, which is empty for a tag that marks nothing."""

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


def tag_by_best_path(
    posts: Sequence[Tagging], emissions: Sequence[Scores], transitions: Transitions, scheme: Tags
) -> list[Tagging]:
    """Give each post's words the spans of their best path, and probabilities that are summed over all paths."""
    taggings = list(posts)
    has_label = np.array(scheme.tag_labels)[:, None] == np.array(scheme.labels)  # (tags, labels)
    for batch in batches_by_length([len(post.words) for post in posts]):
        lengths = np.array([len(emissions[index]) for index in batch])
        padded = np.zeros((len(batch), lengths.max(), len(has_label)))
        padded[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate([emissions[index] for index in batch])
        paths = viterbi(padded, lengths, transitions)
        probabilities = marginals(padded, lengths, transitions)
        for index, length, path, by_tag in zip(batch, lengths, paths, probabilities, strict=True):
            by_label = by_tag[:length] @ has_label
            taggings[index] = replace(
                posts[index],
                probabilities=by_label.sum(1).clip(0, 1).tolist(),
                spans=scheme.decode(path[:length].tolist()),
                label_probabilities=dict(zip(scheme.labels, by_label.T.tolist(), strict=True)),
            )
    return taggings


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


def marginals(emissions: Scores, lengths: NDArray[np.integer], transitions: Transitions) -> Scores:
    """The probability of each tag at each word, summed over all paths: (posts, words, tags)."""
    words = emissions.shape[1]
    forward, backward = np.empty((2, *emissions.shape))
    forward[:, 0] = transitions.start + emissions[:, 0].astype(np.float64)
    for word in range(1, words):
        forward[:, word] = np.logaddexp.reduce(forward[:, word - 1, :, None] + transitions.step, 1) + emissions[:, word]
    backward[:, -1] = transitions.stop
    for word in range(words - 2, -1, -1):
        ahead = (emissions[:, word + 1] + backward[:, word + 1])[:, None, :]
        summed = np.logaddexp.reduce(transitions.step + ahead, 2)
        backward[:, word] = np.where((word + 1 < lengths)[:, None], summed, transitions.stop)
    joint = forward + backward
    probabilities: Scores = np.exp(joint - np.logaddexp.reduce(joint, 2, keepdims=True))
    return probabilities
