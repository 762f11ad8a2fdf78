"""A label's own threshold, which takes the place of the general one for that kind of toxicity."""

from collections.abc import Collection
from dataclasses import replace

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.errors import InputError, excerpt
from sinai_spans.models.base import Model
from sinai_spans.policy.decisions import Policy
from sinai_spans.spans import Post
from sinai_spans.text.tags import WordSpan


def _check_labels(known: Collection[str], policy: Policy) -> None:
    """A misspelt label would let its posts pass."""
    if unknown := [label for label in policy.thresholds if label not in known]:
        raise InputError(
            f"The policy has a threshold for {excerpt(unknown[0])}, but the model's labels are: {', '.join(known)}."
        )


def apply_label_thresholds(model: Model, post: Post, tagging: Tagging, policy: Policy) -> Tagging:
    _check_labels(tagging.label_scores or model.labels, policy)
    if not tagging.label_scores:
        return _by_word(tagging, policy)
    scores = tagging.label_scores
    reached = [label for label, threshold in policy.thresholds.items() if scores[label] >= threshold]
    if reached and not tagging.spans:
        return _flagged(model, post, tagging, sorted(reached, key=scores.__getitem__, reverse=True))
    if tagging.spans and not reached and _may_pass(model, tagging, policy):
        return replace(tagging, spans=(), decided_by=("thresholds",))
    return tagging


def _flagged(model: Model, post: Post, tagging: Tagging, labels: list[str]) -> Tagging:
    """The model gives a span to any post that reaches the threshold, so it is asked again with the post's own score."""
    (again,) = model.tag([post], Policy(threshold=tagging.score))
    if not again.spans:
        return tagging  # the post has no words
    label = next((label for label in labels if label in model.labels), None)
    spans = [WordSpan(first, stop, label or own) for first, stop, own in again.spans]
    return replace(
        again, spans=spans, score=tagging.score, label_scores=tagging.label_scores, decided_by=("thresholds",)
    )


def _may_pass(model: Model, tagging: Tagging, policy: Policy) -> bool:
    """Whether the post is toxic only in ways for which the site has set a higher threshold."""
    if policy.mode != "moderation" or model.threshold is None:
        return False
    general, scores = policy.threshold_or(model.threshold), tagging.label_scores
    kinds = {label for label, score in scores.items() if score >= general}
    kinds.add(max(model.labels, key=lambda label: scores.get(label, 0.0)))
    return all(policy.thresholds.get(kind, 0.0) > general for kind in kinds)


def _by_word(tagging: Tagging, policy: Policy) -> Tagging:
    """Without scores for the whole post, a label's threshold is the probability that flags a word under that label."""
    spans = [span for span in tagging.spans if span.label not in policy.thresholds]
    taken = {index for first, stop, _ in spans for index in range(first, stop)}
    for label, threshold in policy.thresholds.items():
        for span in tagging.at_threshold(threshold).spans:
            if span.label == label and taken.isdisjoint(words := range(span[0], span[1])):
                spans.append(span)
                taken.update(words)
    if sorted(spans) == list(tagging.spans):
        return tagging
    return replace(tagging, spans=sorted(spans), decided_by=("thresholds",))
