"""Runs side by side, and whether their differences are more than noise."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from sinai_spans.errors import InputError
from sinai_spans.evaluation import span_metric
from sinai_spans.evaluation.metric import bootstrap_means, character_scores, f1_by_post, interval
from sinai_spans.evaluation.runs import Run
from sinai_spans.evaluation.tables import Cell, Table
from sinai_spans.spans import Post

Metric = Literal["f1", "span_f1"]


class _Scored(NamedTuple):
    run: Run
    f1: float
    precision: float
    recall: float
    resampled: NDArray[np.float64]  # the F1 of each resample of the posts, and every run has the same resamples


def comparison_tables(posts: Sequence[Post], runs: Sequence[Run], metric: Metric | None = None) -> dict[str, Table]:
    """Rank runs as `scores`, and test each pair as `differences`.

    Without a `metric`, gold with labels or tokens goes by exact spans, and any other by characters.
    """
    if metric is None:
        has_tokens = all(post.tokens is not None for post in posts)
        metric = "span_f1" if has_tokens or span_metric.has_labels(post.spans for post in posts) else "f1"
    if metric not in get_args(Metric):
        raise InputError(f"Unknown metric {metric!r}. Use 'f1' or 'span_f1'.")
    score = _by_characters if metric == "f1" else _by_spans
    ranked = sorted((score(posts, run) for run in runs), key=lambda scored: -scored.f1)
    rows = []
    for scored in ranked:
        row: list[Cell] = [scored.run.name, scored.f1, *interval(scored.resampled), scored.precision, scored.recall]
        if metric == "span_f1":
            row.append(character_scores(posts, scored.run.predictions)["f1"])
        rows.append(row)
    columns = ["run", metric, "low", "high", "precision", "recall"]
    if metric == "span_f1":
        columns.append("f1")
    name = "F1" if metric == "f1" else "exact-span F1"
    return {
        "scores": Table(f"Scores, with 95% intervals of {name}", columns, rows),
        "differences": Table(
            f"Differences in {name}, by a paired bootstrap over posts",
            ("run", "against", "difference", "low", "high", "p_value", "more_than_noise"),
            [_difference(better, worse) for better, worse in combinations(ranked, 2)],
        ),
    }


def _by_characters(posts: Sequence[Post], run: Run) -> _Scored:
    resampled = bootstrap_means(f1_by_post(posts, run.predictions))
    return _Scored(run, resampled=resampled, **character_scores(posts, run.predictions))


def _by_spans(posts: Sequence[Post], run: Run) -> _Scored:
    pairs = span_metric.span_pairs(posts, run.annotations)
    counts = span_metric.count(pairs)
    return _Scored(run, counts.f1, counts.precision, counts.recall, span_metric.bootstrap_f1(pairs))


def _difference(better: _Scored, worse: _Scored) -> list[Cell]:
    gains = better.resampled - worse.resampled
    low, high = interval(gains)
    smaller_tail = int(min(np.count_nonzero(gains <= 0), np.count_nonzero(gains >= 0)))
    p_value = min(1.0, 2 * (smaller_tail + 1) / (len(gains) + 1))
    return [better.run.name, worse.run.name, better.f1 - worse.f1, low, high, p_value, low > 0]
