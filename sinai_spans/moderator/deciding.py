"""Step 4, decide: a post's scores, which of its passages are flagged, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.moderator.scoring import PassageScore
from sinai_spans.policy import Policy


class Criteria(NamedTuple):
    """What a decision needs to know of the model."""

    threshold: float  # the model's own, which a policy's replaces
    scored_labels: tuple[str, ...]
    span_labels: tuple[str, ...]
    topics: tuple[str, ...]  # the labels that a harmless post may have too


class Decision(NamedTuple):
    score: float
    label_scores: dict[str, float]
    # The index of each flagged passage, with the label whose own threshold flagged it if the general one did not.
    flagged: dict[int, str | None]
    reasons: tuple[str, ...] = ()  # each label's threshold that changed the verdict on a passage

    def applied_to(self, tagging: Tagging) -> Tagging:
        return replace(
            tagging,
            score=self.score,
            label_scores=self.label_scores,
            decided_by=("thresholds",) if self.reasons else (),
            reasons=self.reasons,
        )


def decide(scores: Sequence[PassageScore], criteria: Criteria, policy: Policy) -> Decision:
    """A post scores as its worst passage. Each passage is flagged for itself, so no other can excuse it."""
    if not scores:
        return Decision(0.0, dict.fromkeys(criteria.scored_labels, 0.0), {})
    threshold = policy.threshold_or(criteria.threshold) if policy.mode == "moderation" else criteria.threshold
    label_scores = [capped_label_scores(passage, criteria) for passage in scores]
    flagged: dict[int, str | None] = {index: None for index, passage in enumerate(scores) if passage.score >= threshold}
    reasons: tuple[str, ...] = ()
    if policy.thresholds:
        flagged, reasons = _under_label_thresholds(flagged, label_scores, criteria, policy.thresholds, threshold)
    highest = label_scores[0] if len(scores) == 1 else map(max, *label_scores)
    score = max(passage.score for passage in scores)
    return Decision(score, dict(zip(criteria.scored_labels, highest, strict=True)), flagged, reasons)


def capped_label_scores(passage: PassageScore, criteria: Criteria) -> list[float]:
    """A passage is no likelier to be an insult than to be toxic at all. A topic is not abuse, so it may be."""
    return [
        score if score <= passage.score or label in criteria.topics else passage.score
        for label, score in zip(criteria.scored_labels, passage.label_scores, strict=True)
    ]


def _under_label_thresholds(
    flagged: Mapping[int, str | None],
    label_scores: Sequence[Sequence[float]],
    criteria: Criteria,
    thresholds: Mapping[str, float],
    general: float,
) -> tuple[dict[int, str | None], tuple[str, ...]]:
    """The passages that are flagged once each label's own threshold has had its say, and the reasons for any change."""
    kept: dict[int, str | None] = {}
    reasons_to_flag: set[str] = set()
    reasons_to_pass: set[str] = set()
    for index, values in enumerate(label_scores):
        scores = dict(zip(criteria.scored_labels, values, strict=True))
        reached = [label for label, threshold in thresholds.items() if scores[label] >= threshold]
        if index in flagged:
            kinds = _kinds_of(scores, criteria, general)
            if reached or any(thresholds.get(kind, 0.0) <= general for kind in kinds):
                kept[index] = None
            else:
                reasons_to_pass.update(f"thresholds: {kind} < {thresholds[kind]:g}" for kind in kinds)
        elif reached:
            label = max(reached, key=scores.__getitem__)
            kept[index] = label
            reasons_to_flag.add(f"thresholds: {label} >= {thresholds[label]:g}")
    return kept, tuple(sorted(reasons_to_flag if kept else reasons_to_pass))


def _kinds_of(scores: Mapping[str, float], criteria: Criteria, general: float) -> set[str]:
    """The ways in which a flagged passage is toxic: its likeliest, and each that reaches the general threshold."""
    likeliest = max(criteria.span_labels, key=lambda label: scores.get(label, 0.0))
    return {likeliest, *(label for label, score in scores.items() if score >= general)}
