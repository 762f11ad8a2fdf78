"""The figures of an adaptation, and whether it helped."""

import logging
from typing import NamedTuple

import numpy as np

from sinai_spans.evaluation.results import ResultTable
from sinai_spans.families.moderator.adaptation.examples import Examples
from sinai_spans.families.moderator.adaptation.regression import Array
from sinai_spans.metrics import auc_with_interval, rates
from sinai_spans.models.config import Adaptation, AdaptationResult, DataFile, PostFigures
from sinai_spans.training.adaptation.fitting import Fit
from sinai_spans.training.adaptation.threshold import false_alarm_limit

log = logging.getLogger(__name__)
LEAST_CHANGE = 0.005  # of AUC or F1
RESAMPLES = 200


class Outcomes(NamedTuple):
    """What a model says of some judged posts."""

    toxic: Array
    scores: Array
    threshold: float

    def figures(self) -> PostFigures:
        shares = rates(self.toxic, self.scores >= self.threshold)
        return PostFigures(auc=self.auc_and_f1()[0], threshold=self.threshold, **shares._asdict())

    def auc_and_f1(self, rows: Array | slice = slice(None)) -> Array:
        toxic = self.toxic[rows]
        flagged = self.scores[rows] >= self.threshold
        auc = auc_with_interval(toxic, self.scores[rows])[0]
        f1 = 2 * (toxic & flagged).sum() / max(toxic.sum() + flagged.sum(), 1)
        return np.array([0.5 if auc is None else auc, f1])


def describe(examples: Examples, fit: Fit, data: DataFile, earlier_threshold: float) -> Adaptation:
    """The record of an adaptation. Its figures are those of unseen posts, so the corrections have no part in them."""
    toxic = examples.toxic[fit.held_out]
    earlier_scores = examples.rows.max(np.array([earlier.score for earlier in examples.earlier]))
    before = Outcomes(toxic, earlier_scores[fit.held_out], earlier_threshold)
    after = Outcomes(toxic, fit.scores, fit.adapter.guard.threshold)
    return Adaptation(
        data=data,
        toxic_posts=int(examples.toxic[examples.own].sum()),
        labels=list(fit.adapter.labels),
        corrections=len(fit.adapter.corrections),
        before=before.figures(),
        after=after.figures(),
        result=compare(before, after),
    )


def compare(before: Outcomes, after: Outcomes) -> AdaptationResult:
    """It helped if AUC or F1 rose by more than chance explains, neither fell, and false alarms kept to their limit."""
    gains = after.auc_and_f1() - before.auc_and_f1()
    beats_chance = (auc_with_interval(after.toxic, after.scores)[1] or 0.0) > 0.5
    is_within_limit = after.figures().false_alarms <= false_alarm_limit(before.figures().false_alarms)
    if gains.max() < LEAST_CHANGE or gains.min() < -LEAST_CHANGE or not beats_chance or not is_within_limit:
        return "did not help"
    random = np.random.default_rng(0)
    samples = (random.integers(len(after.toxic), size=len(after.toxic)) for _ in range(RESAMPLES))
    resampled = [after.auc_and_f1(rows) - before.auc_and_f1(rows) for rows in samples]
    return "helped" if np.quantile(resampled, 0.05, axis=0).max() > 0 else "unclear"


def log_result(adaptation: Adaptation) -> None:
    before = adaptation.before
    after = adaptation.after
    change = (
        f"on unseen posts, recall went from {before.recall:.0%} to {after.recall:.0%}, false alarms from "
        f"{before.false_alarms:.1%} to {after.false_alarms:.1%}, and AUC from {before.auc:.3f} to {after.auc:.3f}"
    )
    log.info("The moderators' own verdict now stands on %s passage(s).", f"{adaptation.corrections:,}")
    if adaptation.result == "did not help":
        advice = "Keep the model that you have, and check the labels or judge more posts"
        log.warning("Adapting did not help: %s. %s.", change, advice)
    elif adaptation.result == "unclear":
        log.warning("Adapting did not clearly help: %s. That may be chance, so judge more posts to tell.", change)
    else:
        log.info("Adapting helped: %s.", change)


def figures_table(adaptation: Adaptation) -> ResultTable:
    rows = {"before": adaptation.before, "after": adaptation.after}
    return ResultTable(
        f"Cross-validated on {adaptation.data.posts:,} posts, {adaptation.toxic_posts:,} of them toxic",
        ("model", "AUC", "precision", "recall", "false_alarms", "threshold"),
        [(name, *figures.model_dump().values()) for name, figures in rows.items()],
    )
