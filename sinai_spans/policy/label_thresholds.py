"""A label's own threshold, which takes the place of the general one for that label."""

from collections.abc import Collection
from dataclasses import replace

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.errors import InputError, excerpt
from sinai_spans.policy.decisions import Policy
from sinai_spans.text.tags import in_reading_order


def check_labels(known: Collection[str], policy: Policy) -> None:
    """A misspelt label would let its posts pass."""
    for label in policy.thresholds:
        if label not in known:
            raise InputError(
                f"The policy has a threshold for {excerpt(label)}, but the model's labels are: {', '.join(known)}."
            )


def apply_label_thresholds(tagging: Tagging, policy: Policy) -> Tagging:
    """For a tagger, a label's threshold is the probability that flags a word, or a whole span, under that label."""
    spans = [span for span in tagging.spans if span.label not in policy.thresholds]
    taken = {index for first, stop, _ in spans for index in range(first, stop)}
    for label, threshold in policy.thresholds.items():
        for span in tagging.at_threshold(threshold).spans:
            words = range(span.first, span.stop)
            if span.label == label and (tagging.may_overlap or taken.isdisjoint(words)):
                spans.append(span)
                taken.update(words)
    added = {span.label for span in set(spans) - set(tagging.spans)}
    dropped = {span.label for span in set(tagging.spans) - set(spans)} - added
    reasons = [f"thresholds: {label} >= {policy.thresholds[label]:g}" for label in sorted(added)]
    reasons += [f"thresholds: {label} < {policy.thresholds[label]:g}" for label in sorted(dropped)]
    if not reasons:
        return tagging
    return replace(tagging, spans=in_reading_order(spans), decided_by=("thresholds",), reasons=tuple(reasons))
