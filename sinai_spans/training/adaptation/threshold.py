"""Choosing the threshold from cross-validated scores, within a limit on false alarms."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from sinai_spans.families.moderator.adaptation.regression import Array
from sinai_spans.metrics import THRESHOLD_DIGITS

LEAST_THRESHOLD = 0.3
TOLERATED_FALSE_ALARMS = 0.05  # a site that had fewer may come to have this many
MARGIN = 0.02  # by which the false alarms on unseen posts may pass the limit
STANDARD_ERRORS = 1.645  # so that they stay within the margin 19 times in 20


def choose_threshold(scores: Array, count_alarms: Callable[[float], int], allowed: int) -> float:
    """The threshold with the best expected F1, raised until the false alarms are few enough.

    Args:
        scores: The calibrated score of each post.
        count_alarms: How many clean posts a threshold would flag. Some may be flagged at any threshold.
        allowed: How many false alarms there may be.
    """
    ranked = np.sort(scores)[::-1]
    found = np.cumsum(ranked)
    expected_f1 = 2 * found / (np.arange(1, len(ranked) + 1) + found[-1])
    best = max(float(expected_f1.max()) / 2, LEAST_THRESHOLD)  # Lipton et al., 2014

    scale: int = 10**THRESHOLD_DIGITS
    candidates = [step / scale for step in range(round(best * scale), scale)]
    allowed = max(allowed, count_alarms(candidates[-1]))
    return candidates[bisect_left(candidates, True, key=lambda threshold: count_alarms(threshold) <= allowed)]


def false_alarm_limit(earlier_rate: float) -> float:
    """The most false alarms that an adapted model may have on unseen posts, as a share of the clean ones."""
    return min(max(earlier_rate, TOLERATED_FALSE_ALARMS) + MARGIN, 1.0)


def allowed_alarms(clean_posts: int, earlier_alarms: int) -> int:
    """How many of the held-out clean posts may be flagged. The fewer they are, the further under the limit this is."""
    limit = false_alarm_limit(earlier_alarms / clean_posts)
    standard_error = math.sqrt(limit * (1 - limit) / clean_posts)
    rate = limit - max(STANDARD_ERRORS * standard_error, MARGIN)
    return max(math.floor(rate * clean_posts + 1e-9), 0)
