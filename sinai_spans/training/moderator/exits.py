"""Choosing the early exits' thresholds: those that save the most work, at no more than a stated cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.raters import Floats, Ints
from sinai_spans.families.moderator.calibration import NEVER
from sinai_spans.metrics import auc

MIN_MARGIN = 0.25  # of a logit, between an exit's threshold and the one that flags
LEAVING_SHARES = np.linspace(0.05, 0.95, 19)  # of all windows: the thresholds to try
Mask = NDArray[np.bool_]


class Outcome(NamedTuple):
    """What some exit thresholds do. Each array has the stream's figure, and then that of the other sources."""

    work: float  # as a share of the whole network's
    aucs: Floats
    flagged: Mask  # for each post


@dataclass(frozen=True)
class ScoredPosts:
    logits: Floats  # (heads, windows)
    may_leave: Mask  # (heads, windows)
    work: Floats  # (heads, windows): the sub-words times the layers under each head
    first_windows: Ints  # (posts,)
    toxic: Mask  # (posts,)
    sources: NDArray[np.str_]  # (posts,)
    in_stream: Mask  # (posts,)

    def post_logits(self, window_logits: Floats) -> Floats:
        return np.maximum.reduceat(window_logits, self.first_windows)

    def outcome(self, exit_thresholds: Sequence[float], threshold: float) -> Outcome:
        leaves = (self.logits < np.array([*exit_thresholds, np.inf])[:, None]) & self.may_leave
        leaves[-1] = True
        heads = leaves.argmax(axis=0)
        windows = np.arange(len(heads))
        logits = self.post_logits(self.logits[heads, windows])
        # Nearly all of a real stream is clean, so those are the posts whose work counts.
        work = np.add.reduceat(self.work[heads, windows], self.first_windows)[~self.toxic].sum()
        whole = np.add.reduceat(self.work[-1], self.first_windows)[~self.toxic].sum()
        aucs = [np.mean([auc(logits[toxic], logits[clean]) for toxic, clean in part]) for part in self._classes if part]
        return Outcome(work / whole, np.array(aucs), logits >= threshold)

    @cached_property
    def _classes(self) -> list[list[tuple[Ints, Ints]]]:
        """The toxic and the clean posts of each source that has both: the stream's sources, and then the others."""
        parts: list[list[tuple[Ints, Ints]]] = [[], []]
        for source in np.unique(self.sources):
            own = self.sources == source
            toxic = np.flatnonzero(own & self.toxic)
            clean = np.flatnonzero(own & ~self.toxic)
            if len(toxic) and len(clean):
                parts[0 if self.in_stream[toxic[0]] else 1].append((toxic, clean))
        return parts


def fit_exit_thresholds(posts: ScoredPosts, threshold: float, most_auc: float, most_flags: float) -> list[float]:
    """Raise one exit's threshold at a time, always the one that saves the most work for its cost.

    The limits on lost AUC and lost flags hold for the stream's posts and, apart from them, for the other sources'.
    """
    candidates = [
        np.unique(np.minimum(np.quantile(logits, LEAVING_SHARES), threshold - MIN_MARGIN)).tolist()
        for logits in posts.logits[:-1]
    ]
    chosen = [NEVER] * len(candidates)
    full = posts.outcome(chosen, threshold)

    def cost(outcome: Outcome) -> float:
        """The largest share of a limit that is used up."""
        lost = full.flagged & ~outcome.flagged
        flags = [lost[part].sum() / max(full.flagged[part].sum(), 1) for part in (posts.in_stream, ~posts.in_stream)]
        return float(max((full.aucs - outcome.aucs).max() / (most_auc or 1e-12), max(flags) / (most_flags or 1e-12), 0))

    current = full
    while True:
        steps = []
        for index, values in enumerate(candidates):
            for value in (value for value in values if value > chosen[index]):
                raised = [*chosen[:index], value, *chosen[index + 1 :]]
                outcome = posts.outcome(raised, threshold)
                if cost(outcome) <= 1 and outcome.work < current.work:
                    further_cost = max(cost(outcome) - cost(current), 0) + 0.01  # so that a free step has a rank too
                    steps.append(((current.work - outcome.work) / further_cost, raised, outcome))
        if not steps:
            return chosen
        _, chosen, current = max(steps, key=lambda step: step[0])
