"""A policy around a tagger, which scores words and knows only the policy's general threshold."""

from collections.abc import Callable, Sequence

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.policy.decisions import Policy
from sinai_spans.policy.label_thresholds import apply_label_thresholds, check_labels
from sinai_spans.policy.reading import Reading
from sinai_spans.spans import Post

Tag = Callable[[Sequence[Post], Policy], list[Tagging]]


def tag_under_policy(tag: Tag, labels: Sequence[str], posts: Sequence[Post], policy: Policy) -> list[Tagging]:
    """Hide markup and allowed phrases before the tagger reads each post, and add the policy's flags afterwards."""
    check_labels(labels, policy)
    readings = [Reading.of(post.text, policy) for post in posts]
    # A post that is read as it stands keeps its own tokens.
    shown = [
        post if reading.text == post.text else Post(reading.text, neighbours=post.neighbours)
        for post, reading in zip(posts, readings, strict=True)
    ]
    return [
        reading.finish(apply_label_thresholds(tagging, policy), labels)
        for reading, tagging in zip(readings, tag(shown, policy), strict=True)
    ]
