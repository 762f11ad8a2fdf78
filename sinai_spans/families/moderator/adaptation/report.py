"""The figures of an adaptation, and whether it helped."""

import logging

import numpy as np

from sinai_spans.evaluation.post_metric import auc_with_interval, rates
from sinai_spans.evaluation.tables import Table
from sinai_spans.families.moderator.adaptation.examples import Examples
from sinai_spans.families.moderator.adaptation.fitting import Fit
from sinai_spans.families.moderator.adaptation.regression import Array
from sinai_spans.models.config import Adaptation, DataFile, PostFigures

log = logging.getLogger(__name__)
LEAST_GAIN = 0.005  # of AUC
RESAMPLES = 200


def describe(examples: Examples, fit: Fit, data: DataFile, earlier_threshold: float) -> Adaptation:
    toxic, earlier, threshold = examples.toxic[fit.held_out], examples.odds[fit.held_out], fit.adapter.bars.threshold
    was_flagged, flagged = examples.flagged[fit.held_out], fit.scores >= threshold
    before, after = (
        _figures(toxic, earlier, was_flagged, earlier_threshold),
        _figures(toxic, fit.scores, flagged, threshold),
    )

    # The same posts may be ranked no better and yet be flagged better, once the threshold is the site's.
    mended, broken = (np.count_nonzero((flagged != was_flagged) & (one == toxic)) for one in (flagged, was_flagged))
    flags_better = mended - broken > 2 * np.sqrt(mended + broken) and after.auc > before.auc - LEAST_GAIN
    ranks_better = after.auc >= before.auc + LEAST_GAIN
    beats_chance = (auc_with_interval(toxic, fit.scores)[1] or 0.0) > 0.5
    is_sure = flags_better or _least_gain(toxic, earlier, fit.scores) > 0
    return Adaptation(
        data=data,
        toxic_posts=int(examples.toxic[examples.own].sum()),
        labels=list(fit.adapter.labels),
        before=before,
        after=after,
        result=("helped" if is_sure else "unclear")
        if beats_chance and (ranks_better or flags_better)
        else "did not help",
    )


def _figures(toxic: Array, scores: Array, flagged: Array, threshold: float) -> PostFigures:
    return PostFigures(auc=_auc(toxic, scores), threshold=threshold, **rates(toxic, flagged)._asdict())


def _auc(toxic: Array, scores: Array) -> float:
    auc = auc_with_interval(toxic, scores)[0]
    return 0.5 if auc is None else auc


def _least_gain(toxic: Array, before: Array, after: Array) -> float:
    """The gain in AUC that 19 in 20 resamplings of the posts reach."""
    random = np.random.default_rng(0)
    samples = (random.integers(len(toxic), size=len(toxic)) for _ in range(RESAMPLES))
    gains = [_auc(toxic[rows], after[rows]) - _auc(toxic[rows], before[rows]) for rows in samples]
    return float(np.quantile(gains, 0.05))


def log_result(adaptation: Adaptation) -> None:
    change = f"AUC went from {adaptation.before.auc:.3f} to a cross-validated {adaptation.after.auc:.3f}"
    if adaptation.result == "did not help":
        log.warning(
            "Adapting did not help: %s. Keep the model that you have, and check the labels or judge more posts.", change
        )
    elif adaptation.result == "unclear":
        log.warning("Adapting did not clearly help: %s, which may be chance. Judge more posts to tell.", change)
    else:
        log.info("Adapting helped: %s.", change)


def figures_table(adaptation: Adaptation) -> Table:
    rows = {"before": adaptation.before, "after": adaptation.after}
    return Table(
        f"Cross-validated on {adaptation.data.posts:,} posts, {adaptation.toxic_posts:,} of them toxic",
        ("model", "AUC", "precision", "recall", "false_alarms", "threshold"),
        [(name, *figures.model_dump().values()) for name, figures in rows.items()],
    )
