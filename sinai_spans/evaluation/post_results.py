"""A run's results against posts that are judged as a whole, as `evaluate --json` gives them."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np

from sinai_spans.evaluation import span_metric
from sinai_spans.evaluation.metric import f1_by_post
from sinai_spans.evaluation.post_metric import Flags, Floats, ThresholdLimits, auc_with_interval, rates
from sinai_spans.evaluation.runs import Run
from sinai_spans.evaluation.span_results import Groups, Results
from sinai_spans.evaluation.verdicts import Verdicts
from sinai_spans.spans import DEFAULT_LABEL, JudgedPost

log = logging.getLogger(__name__)
THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)


def post_results(posts: Sequence[JudgedPost], run: Run, groups: Groups, limits: ThresholdLimits) -> Results:
    """Score a model's run against the verdicts on `posts`, as a whole and for each of the `groups`."""
    toxic = np.array([post.toxic for post in posts])
    verdicts = Verdicts(posts, run)
    flagged = verdicts.flagged
    scores = verdicts.ranking
    if toxic.all() or not toxic.any():
        log.warning("All %d posts are %s, and AUC needs both kinds.", len(posts), "toxic" if toxic[0] else "clean")
    recommended = _recommended_threshold(toxic, verdicts, limits)
    if limits and recommended is None:
        log.warning("These posts show no threshold that stays within the limits and still flags a toxic post.")
    cuts = sorted({*THRESHOLDS, *(cut for cut in (run.threshold, recommended) if cut is not None)})
    return {
        **_measures(toxic, flagged, scores),
        "threshold": run.threshold,
        "mode": run.policy.mode,
        "labels": _by_label(posts, run, limits),
        "by": {
            column: {value: _measures(toxic[each], flagged[each], scores[each]) for value, each in values.items()}
            for column, values in groups.items()
        },
        "thresholds": [_at_threshold(toxic, verdicts, cut) for cut in cuts],
        "recommended": None if recommended is None else _at_threshold(toxic, verdicts, recommended),
        "spans": _marked_words(posts, run),
    }


def _recommended_threshold(toxic: Flags, verdicts: Verdicts, limits: ThresholdLimits) -> float | None:
    """Where labels may let posts pass, scores alone mislead. Then the table's steps are tried, and finer ones below."""
    by_scores = limits.best_threshold(toxic, verdicts.ceilings)
    if not limits or toxic.all() or not verdicts.may_let_pass(0.0):
        return by_scores

    def best_of(thresholds: Iterable[float | None]) -> float | None:
        outcomes = {cut: rates(toxic, verdicts.at(cut)) for cut in thresholds if cut is not None}
        allowed = [cut for cut, outcome in outcomes.items() if limits.allow(outcome)]
        return max(allowed, key=lambda cut: (outcomes[cut].recall or 0.0, cut), default=None)

    coarse = best_of([*THRESHOLDS, by_scores])
    if coarse is None:
        return None
    step_below = max((cut for cut in THRESHOLDS if cut < coarse), default=0.0)
    return best_of([coarse, *(step / 100 for step in range(1, 100) if step_below < step / 100 < coarse)])


def _at_threshold(toxic: Flags, verdicts: Verdicts, threshold: float) -> Results:
    flagged = verdicts.at(threshold)
    return {"threshold": threshold, "flagged": int(flagged.sum()), **rates(toxic, flagged)._asdict()}


def _measures(toxic: Flags, flagged: Flags, scores: Floats) -> Results:
    auc, low, high = auc_with_interval(toxic, scores)
    return {
        "posts": len(toxic),
        "toxic_posts": int(toxic.sum()),
        "auc": auc,
        "auc_interval": None if auc is None else [low, high],
        **rates(toxic, flagged)._asdict(),
    }


def _by_label(posts: Sequence[JudgedPost], run: Run, limits: ThresholdLimits) -> dict[str, Results]:
    """Each label's own score, against its ratings where the posts have any, and else against their verdicts.

    Only ratings can recommend a threshold. One fitted to verdicts would call every kind of abuse by this label.
    """
    by_label = {}
    for label in dict.fromkeys(label for found in run.detections for label in found.label_scores):
        ratings = _ratings(posts, run.label_map.get(label, label).casefold())
        members = list(ratings) or list(range(len(posts)))
        truth = np.array([ratings.get(index, posts[index].toxic) for index in members])
        scores = np.array([run.detections[index].label_scores.get(label, 0.0) for index in members])
        threshold = run.policy.thresholds.get(label, 0.5 if run.threshold is None else run.threshold)
        by_label[label] = {
            "against": "ratings" if ratings else "verdicts",
            **_measures(truth, scores >= threshold, scores),
            "threshold": threshold,
            "recommended_threshold": limits.best_threshold(truth, scores) if ratings else None,
        }
    return by_label


def _ratings(posts: Sequence[JudgedPost], label: str) -> dict[int, bool]:
    """Whether each post that was rated for this label has it."""
    ratings = {index: post.kinds[label] >= 0.5 for index, post in enumerate(posts) if label in post.kinds}
    if not all(ratings.values()):
        return ratings
    # No column says no. Where people named the kinds of a post or of its spans, it lacks the others.
    named = [{*post.kinds, *(span.label.casefold() for span in post.spans)} - {DEFAULT_LABEL} for post in posts]
    if not any(label in kinds for kinds in named):
        return {}
    return {index: label in kinds for index, kinds in enumerate(named) if kinds or not posts[index].toxic}


def _marked_words(posts: Sequence[JudgedPost], run: Run) -> Results | None:
    """How well the spans match, in the toxic posts where someone marked the words."""
    members = [index for index, post in enumerate(posts) if post.raters]
    if not members:
        return None
    marked = [posts[index] for index in members]
    return {
        "posts": len(members),
        "f1": float(f1_by_post(marked, [run.predictions[index] for index in members]).mean()),
        "span_f1": span_metric.span_f1(marked, [run.annotations[index] for index in members]),
    }
