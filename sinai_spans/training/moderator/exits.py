"""Choosing the early exits' bars: those that save a stream the most work, at no more than a stated cost."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.span_crf import Floats
from sinai_spans.evaluation.post_metric import auc

MIN_MARGIN = 0.25  # of log odds
LEAVING_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)  # of a stream's clean posts: the bars to try
NEVER = -1e3


@dataclass(frozen=True)
class ScoredPosts:
    odds: Floats  # (heads, posts) calibrated log odds
    toxic: NDArray[np.bool_]
    in_stream: NDArray[np.bool_]
    may_leave: NDArray[np.bool_]
    work: Floats  # (heads, posts): the sub-words times layers up to each head, weighted as in a stream


def fit_exit_bars(posts: ScoredPosts, threshold: float, most_auc: float, most_flags: float) -> list[float]:
    """The limits on lost AUC and flags hold for the stream's posts and, apart from them, for all the others."""
    clean, columns = posts.in_stream & ~posts.toxic, np.arange(len(posts.toxic))
    candidates = [
        np.unique([NEVER, *np.minimum(np.quantile(odds[clean], LEAVING_SHARES), threshold - MIN_MARGIN)])
        for odds in posts.odds[:-1]
    ]
    parts = [part for part in (posts.in_stream, ~posts.in_stream) if len(set(posts.toxic[part])) == 2]
    full_aucs = [auc(posts.odds[-1, part & posts.toxic], posts.odds[-1, part & ~posts.toxic]) for part in parts]
    flagged = posts.odds[-1] >= threshold
    best, least_work = [NEVER] * len(candidates), np.inf
    for bars in product(*candidates):
        leaves = (posts.odds < np.array([*bars, np.inf])[:, None]) & posts.may_leave
        leaves[-1] = True
        head = leaves.argmax(0)
        if (work := posts.work[head, columns].sum()) >= least_work:
            continue
        odds = posts.odds[head, columns]
        if all(
            (odds[part & flagged] < threshold).sum() <= most_flags * (part & flagged).sum()
            and full - auc(odds[part & posts.toxic], odds[part & ~posts.toxic]) <= most_auc
            for part, full in zip(parts, full_aucs, strict=True)
        ):
            best, least_work = list(map(float, bars)), work
    return best
