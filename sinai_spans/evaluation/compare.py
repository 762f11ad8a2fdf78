"""Runs side by side, and whether their differences are more than noise."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from sinai_spans.errors import InputError
from sinai_spans.evaluation import span_metric
from sinai_spans.evaluation.metric import bootstrap_means, interval, post_scores
from sinai_spans.evaluation.runs import Run
from sinai_spans.evaluation.tables import Table
from sinai_spans.spans import Post

Metric = Literal["f1", "span_f1"]


class _Scored(NamedTuple):
    name: str
    f1: float
    precision: float
    recall: float
    resampled: NDArray[np.float64]  # the F1 of each resample of the posts, and every run has the same resamples


def comparison_tables(posts: Sequence[Post], runs: Sequence[Run], metric: Metric | None = None) -> dict[str, Table]:
    """A corpus that comes in tokens is compared by exact spans, as its field does, and any other by characters."""
    metric = metric or ("span_f1" if all(post.tokens is not None for post in posts) else "f1")
    if metric not in get_args(Metric):
        raise InputError(f"Unknown metric {metric!r}. Use 'f1' or 'span_f1'.")
    score, name = (_by_characters, "F1") if metric == "f1" else (_by_spans, "exact-span F1")
    ranked = sorted((score(posts, run) for run in runs), key=lambda run: -run.f1)
    differences = []
    for better, worse in combinations(ranked, 2):
        gains = better.resampled - worse.resampled
        low, high = interval(gains)
        tail = min(np.count_nonzero(gains <= 0), np.count_nonzero(gains >= 0))
        p_value = min(1.0, 2 * (int(tail) + 1) / (len(gains) + 1))
        differences.append((better.name, worse.name, better.f1 - worse.f1, low, high, p_value, low > 0))
    return {
        "scores": Table(
            f"Scores, with 95% intervals of {name}",
            ("run", metric, "low", "high", "precision", "recall"),
            [(run.name, run.f1, *interval(run.resampled), run.precision, run.recall) for run in ranked],
        ),
        "differences": Table(
            f"Differences in {name}, by a paired bootstrap over posts",
            ("run", "against", "difference", "low", "high", "p_value", "more_than_noise"),
            differences,
        ),
    }


def _by_characters(posts: Sequence[Post], run: Run) -> _Scored:
    table = np.array([post_scores(post.offsets, found) for post, found in zip(posts, run.predictions, strict=True)])
    f1, precision, recall = table.mean(0).tolist()
    return _Scored(run.name, f1, precision, recall, bootstrap_means(table[:, 0]))


def _by_spans(posts: Sequence[Post], run: Run) -> _Scored:
    pairs = span_metric.span_pairs(posts, run.annotations)
    counts = span_metric.count(pairs)
    return _Scored(run.name, counts.f1, counts.precision, counts.recall, span_metric.bootstrap_f1(pairs))
