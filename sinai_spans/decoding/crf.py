"""Best paths and marginals of a linear-chain CRF, for a padded batch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating]


class Transitions(NamedTuple):
    start: Scores  # (tags,)
    step: Scores  # (from, to)
    stop: Scores  # (tags,)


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
