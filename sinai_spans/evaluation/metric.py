"""The task's metric: F1 over character offsets for each post, averaged over posts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sinai_spans.spans import Offsets, Post

RESAMPLES = 10_000


@dataclass(frozen=True, slots=True)
class Scores:
    f1: float
    f1_interval: tuple[float, float]
    precision: float
    recall: float
    posts: int


def post_scores(gold: Offsets, predicted: Offsets) -> tuple[float, float, float]:
    """F1, precision and recall. Each is 1 where both sets are empty, and 0 where just one is."""
    if not gold or not predicted:
        agreed = float(gold == predicted)
        return agreed, agreed, agreed
    shared = len(gold & predicted)
    return 2 * shared / (len(gold) + len(predicted)), shared / len(predicted), shared / len(gold)


def f1_by_post(posts: Sequence[Post], predictions: Sequence[Offsets]) -> NDArray[np.float64]:
    return np.array([post_scores(post.offsets, found)[0] for post, found in zip(posts, predictions, strict=True)])


def bootstrap_means(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The means of resamples of the posts. The seed is fixed, so a figure is the same on every run."""
    random = np.random.default_rng(0)
    return np.array([values[random.integers(len(values), size=len(values))].mean() for _ in range(RESAMPLES)])


def interval(means: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def score(posts: Sequence[Post], predictions: Sequence[Offsets]) -> Scores:
    table = np.array([post_scores(post.offsets, found) for post, found in zip(posts, predictions, strict=True)])
    f1, precision, recall = table.mean(0).tolist()
    return Scores(f1, interval(bootstrap_means(table[:, 0])), precision, recall, len(posts))
