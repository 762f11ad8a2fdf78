"""Runs side by side, and whether their differences are more than noise."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from sinai_spans.errors import InputError
from sinai_spans.evaluation import span_metric
from sinai_spans.evaluation.label_map import LabelMap, in_gold_labels
from sinai_spans.evaluation.metric import bootstrap_means, f1_by_post, interval, post_scores
from sinai_spans.evaluation.runs import Run
from sinai_spans.evaluation.tables import Cell, Table
from sinai_spans.spans import Post

Metric = Literal["f1", "span_f1"]


class _Scored(NamedTuple):
    name: str
    f1: float
    precision: float
    recall: float
    resampled: NDArray[np.float64]  # the F1 of each resample of the posts, and every run has the same resamples
    character_f1: float


def comparison_tables(
    posts: Sequence[Post], runs: Sequence[Run], metric: Metric | None = None, label_map: LabelMap | None = None
) -> dict[str, Table]:
    """Rank runs, and test each pair. Gold with labels or tokens goes by exact spans, and any other by characters."""
    is_by_spans = span_metric.has_labels(post.spans for post in posts) or all(post.tokens is not None for post in posts)
    metric = metric or ("span_f1" if is_by_spans else "f1")
    if metric not in get_args(Metric):
        raise InputError(f"Unknown metric {metric!r}. Use 'f1' or 'span_f1'.")
    runs = in_gold_labels(runs, posts, label_map or {})
    score = _by_characters if metric == "f1" else _by_spans
    name = "F1" if metric == "f1" else "exact-span F1"
    ranked = sorted((score(posts, run) for run in runs), key=lambda run: -run.f1)
    columns = ["run", metric, "low", "high", "precision", "recall"]
    rows: list[list[Cell]] = [[run.name, run.f1, *interval(run.resampled), run.precision, run.recall] for run in ranked]
    if metric == "span_f1":
        columns.append("f1")
        for row, run in zip(rows, ranked, strict=True):
            row.append(run.character_f1)
    differences = []
    for better, worse in combinations(ranked, 2):
        gains = better.resampled - worse.resampled
        low, high = interval(gains)
        tail = min(np.count_nonzero(gains <= 0), np.count_nonzero(gains >= 0))
        p_value = min(1.0, 2 * (int(tail) + 1) / (len(gains) + 1))
        differences.append((better.name, worse.name, better.f1 - worse.f1, low, high, p_value, low > 0))
    return {
        "scores": Table(f"Scores, with 95% intervals of {name}", columns, rows),
        "differences": Table(
            f"Differences in {name}, by a paired bootstrap over posts",
            ("run", "against", "difference", "low", "high", "p_value", "more_than_noise"),
            differences,
        ),
    }


def _by_characters(posts: Sequence[Post], run: Run) -> _Scored:
    table = np.array([post_scores(post.offsets, found) for post, found in zip(posts, run.predictions, strict=True)])
    f1, precision, recall = table.mean(0).tolist()
    return _Scored(run.name, f1, precision, recall, bootstrap_means(table[:, 0]), f1)


def _by_spans(posts: Sequence[Post], run: Run) -> _Scored:
    pairs = span_metric.span_pairs(posts, run.annotations)
    counts = span_metric.count(pairs)
    character_f1 = float(f1_by_post(posts, run.predictions).mean())
    return _Scored(run.name, counts.f1, counts.precision, counts.recall, span_metric.bootstrap_f1(pairs), character_f1)
