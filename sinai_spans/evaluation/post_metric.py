"""How well scores tell toxic posts from clean ones, and what each threshold would do."""

from dataclasses import asdict, dataclass
from typing import NamedTuple, SupportsInt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sinai_spans.errors import InputError

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
THRESHOLD_DIGITS = 4  # as printed, so that a recommended threshold does what its row says


class Rates(NamedTuple):
    """A rate is None where there is no post to take it over."""

    precision: float | None  # the share of flagged posts that are toxic
    recall: float | None  # the share of toxic posts that are flagged
    false_alarms: float | None  # the share of clean posts that are flagged


def rates(toxic: Flags, flagged: Flags) -> Rates:
    """Compare the posts that are `flagged` with those that are `toxic`."""
    caught = np.count_nonzero(toxic & flagged)
    alarms = np.count_nonzero(flagged) - caught
    toxic_posts = np.count_nonzero(toxic)
    return Rates(_share(caught, caught + alarms), _share(caught, toxic_posts), _share(alarms, len(toxic) - toxic_posts))


def _share(part: SupportsInt, whole: SupportsInt) -> float | None:
    return int(part) / int(whole) if whole else None


def auc(toxic_scores: ArrayLike, clean_scores: ArrayLike) -> float:
    """The chance that a toxic post outscores a clean one. There must be at least one of each."""
    return float(_placements(np.asarray(toxic_scores), np.asarray(clean_scores)).mean())


def auc_with_interval(toxic: Flags, scores: Floats) -> tuple[float, float, float] | tuple[None, None, None]:
    """The AUC, and a 95% interval from DeLong's variance."""
    if toxic.all() or not toxic.any():
        return None, None, None
    area = auc(scores[toxic], scores[~toxic])
    toxic_placements = _placements(scores[toxic], scores[~toxic])
    clean_placements = _placements(scores[~toxic], scores[toxic])
    fewest_posts = min(len(toxic_placements), len(clean_placements))
    if fewest_posts < 2:
        return area, 0.0, 1.0
    variance = sum(float(each.var(ddof=1)) / len(each) for each in (toxic_placements, clean_placements))
    # The interval is Wilson's, which stays inside 0 to 1, for as many independent trials as would give this variance.
    # Where the two kinds do not overlap at all there is no variance, and the smaller kind's posts count as the trials.
    trials = area * (1 - area) / variance if variance > 1e-12 else fewest_posts
    shrinkage = 1.96**2 / trials
    centre = (area + shrinkage / 2) / (1 + shrinkage)
    margin = (shrinkage * area * (1 - area) + shrinkage**2 / 4) ** 0.5 / (1 + shrinkage)
    return area, min(max(centre - margin, 0.0), area), max(min(centre + margin, 1.0), area)


def _placements(scores: Floats, others: Floats) -> Floats:
    """For each score, the share of `others` that it beats. A tie counts as half."""
    ranked = np.sort(others)
    return (np.searchsorted(ranked, scores, "left") + np.searchsorted(ranked, scores, "right")) / (2 * len(others))


@dataclass(frozen=True)
class ThresholdLimits:
    """What a site asks of a threshold. It is false if the site asks nothing.

    Raises:
        InputError: A limit is not a share from 0 to 1.
    """

    min_precision: float | None = None
    max_false_alarms: float | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and not 0 <= value <= 1:
                option = "--" + name.replace("_", "-")
                raise InputError(f"{option} is a share, from 0 to 1, not {value:g}. For 5%, write 0.05.")

    def __bool__(self) -> bool:
        return self != ThresholdLimits()

    def allow(self, outcome: Rates) -> bool:
        """Whether a threshold with this outcome catches any toxic post, and stays within the limits."""
        is_precise = (outcome.precision or 0.0) >= (self.min_precision or 0.0)
        has_few_alarms = self.max_false_alarms is None or (outcome.false_alarms or 0.0) <= self.max_false_alarms
        return bool(outcome.recall) and is_precise and has_few_alarms

    def best_threshold(self, toxic: Flags, scores: Floats) -> float | None:
        """The threshold that catches the most toxic posts within the limits.

        There is none without limits, or where the posts are all of one kind, and so cannot show what it would cost.
        """
        if not self or toxic.all():
            return None
        scale = 10**THRESHOLD_DIGITS
        rounded = np.round(scores[toxic] * scale)
        candidates = np.unique(rounded - (rounded / scale > scores[toxic])) / scale  # rounded down, so each is reached
        allowed = (float(threshold) for threshold in candidates if self.allow(rates(toxic, scores >= threshold)))
        return next(allowed, None)
