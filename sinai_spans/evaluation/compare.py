"""Runs side by side, and whether their differences are more than noise."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sinai_spans.evaluation.metric import bootstrap_means, f1_by_post, interval, score
from sinai_spans.evaluation.runs import Run
from sinai_spans.evaluation.tables import Table
from sinai_spans.spans import Post


def comparison_tables(posts: Sequence[Post], runs: Sequence[Run]) -> dict[str, Table]:
    ranked = sorted(((score(posts, run.predictions), run) for run in runs), key=lambda pair: -pair[0].f1)
    by_post = [(run.name, f1_by_post(posts, run.predictions)) for _, run in ranked]
    differences = []
    for (better, better_f1), (worse, worse_f1) in combinations(by_post, 2):
        gains = better_f1 - worse_f1
        means = bootstrap_means(gains)
        low, high = interval(means)
        tail = min(np.count_nonzero(means <= 0), np.count_nonzero(means >= 0))
        p_value = min(1.0, 2 * (int(tail) + 1) / (len(means) + 1))
        differences.append((better, worse, float(gains.mean()), low, high, p_value, low > 0))
    return {
        "scores": Table(
            "Scores, with 95% intervals of F1",
            ("run", "f1", "low", "high", "precision", "recall"),
            [(run.name, found.f1, *found.f1_interval, found.precision, found.recall) for found, run in ranked],
        ),
        "differences": Table(
            "Differences in F1, by a paired bootstrap over posts",
            ("run", "against", "difference", "low", "high", "p_value", "more_than_noise"),
            differences,
        ),
    }
