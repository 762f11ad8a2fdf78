"""The task's metric: F1 over character offsets for each post, averaged over posts. Also the bootstrap over posts."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sinai_spans.spans import Offsets, Post

RESAMPLES = 10_000


def post_scores(gold: Offsets, predicted: Offsets) -> tuple[float, float, float]:
    """One post's F1, precision and recall. Each is 1 where both sets are empty, and 0 where just one is."""
    if not gold or not predicted:
        agreed = float(gold == predicted)
        return agreed, agreed, agreed
    shared = len(gold & predicted)
    return 2 * shared / (len(gold) + len(predicted)), shared / len(predicted), shared / len(gold)


def f1_by_post(posts: Sequence[Post], predictions: Sequence[Offsets]) -> NDArray[np.float64]:
    """The F1 of each post. Their mean is the task's score."""
    return np.array([post_scores(post.offsets, found)[0] for post, found in zip(posts, predictions, strict=True)])


def character_scores(posts: Sequence[Post], predictions: Sequence[Offsets]) -> dict[str, float]:
    """The `f1`, `precision` and `recall` of characters, each averaged over the posts."""
    scores = [post_scores(post.offsets, found) for post, found in zip(posts, predictions, strict=True)]
    return dict(zip(("f1", "precision", "recall"), np.mean(scores, axis=0).tolist(), strict=True))


def resamples(post_count: int) -> Iterator[NDArray[np.int64]]:
    """Draw the posts of each bootstrap resample. The seed is fixed, so all runs on a corpus get the same ones."""
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES):
        yield random.integers(post_count, size=post_count)


def bootstrap_means(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean of the posts' `values` in each resample."""
    return np.array([values[chosen].mean() for chosen in resamples(len(values))])


def interval(resampled: NDArray[np.float64]) -> tuple[float, float]:
    """The range that holds the middle 95% of a figure's resampled values."""
    low, high = np.percentile(resampled, [2.5, 97.5])
    return float(low), float(high)
