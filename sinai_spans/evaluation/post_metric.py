"""How well scores tell toxic posts from clean ones, and what each threshold would do."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
THRESHOLD_DIGITS = 4  # as printed, so that a recommended threshold does what its row says


class Rates(NamedTuple):
    """A rate is None where there is no post to take it over."""

    precision: float | None  # the share of flagged posts that are toxic
    recall: float | None  # the share of toxic posts that are flagged
    false_alarms: float | None  # the share of clean posts that are flagged


def rates(toxic: Flags, flagged: Flags) -> Rates:
    return Rates(_share(toxic[flagged]), _share(flagged[toxic]), _share(flagged[~toxic]))


def _share(flags: Flags) -> float | None:
    return float(flags.mean()) if len(flags) else None


def auc(toxic_scores: ArrayLike, clean_scores: ArrayLike) -> float:
    """The chance that a toxic post outscores a clean one. There must be at least one of each."""
    return float(_placements(np.asarray(toxic_scores), np.asarray(clean_scores)).mean())


def auc_with_interval(toxic: Flags, scores: Floats) -> tuple[float, float, float] | tuple[None, None, None]:
    """The AUC, and a 95% interval from DeLong's variance."""
    if toxic.all() or not toxic.any():
        return None, None, None
    area = auc(scores[toxic], scores[~toxic])
    toxic_places = _placements(scores[toxic], scores[~toxic])
    clean_places = _placements(scores[~toxic], scores[toxic])
    sizes = len(toxic_places), len(clean_places)
    if min(sizes) < 2:
        return area, 0.0, 1.0
    variance = float(toxic_places.var(ddof=1) / sizes[0] + clean_places.var(ddof=1) / sizes[1])
    # The interval is Wilson's, which stays inside 0 to 1, for as many independent trials as would give this variance.
    # Where the two kinds do not overlap at all there is no variance, and the smaller kind's posts count as the trials.
    trials = area * (1 - area) / variance if variance > 1e-12 else min(sizes)
    pull = 1.96**2 / trials
    centre, margin = area + pull / 2, (pull * area * (1 - area) + pull**2 / 4) ** 0.5
    low, high = (centre - margin) / (1 + pull), (centre + margin) / (1 + pull)
    return area, min(max(low, 0.0), area), max(min(high, 1.0), area)


def _placements(scores: Floats, others: Floats) -> Floats:
    """For each score, the share of `others` that it beats. A tie counts as half."""
    ranked = np.sort(others)
    return (np.searchsorted(ranked, scores, "left") + np.searchsorted(ranked, scores, "right")) / (2 * len(others))


def recommend_threshold(
    toxic: Flags, scores: Floats, *, min_precision: float = 0.0, max_false_alarms: float = 1.0
) -> float | None:
    """The threshold that catches the most toxic posts within the limits, or None if none catches any."""
    scale = 10**THRESHOLD_DIGITS
    rounded = np.round(scores[toxic] * scale)
    candidates = np.unique(rounded - (rounded / scale > scores[toxic])) / scale  # rounded down, so each is reached
    caught, alarms = _reaching(scores[toxic], candidates), _reaching(scores[~toxic], candidates)
    is_precise = caught / np.maximum(caught + alarms, 1) >= min_precision
    is_calm = alarms / max(int((~toxic).sum()), 1) <= max_false_alarms
    allowed = candidates[is_precise & is_calm & (caught > 0)]
    return float(allowed[0]) if len(allowed) else None


def _reaching(scores: Floats, thresholds: Floats) -> NDArray[np.intp]:
    return len(scores) - np.searchsorted(np.sort(scores), thresholds, "left")
