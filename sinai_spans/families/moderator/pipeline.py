"""The moderator's five steps, in order. Each takes a value and gives one, and runs once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.families.moderator.deciding import decide
from sinai_spans.policy import Policy
from sinai_spans.policy.reading import Reading
from sinai_spans.spans import Post

if TYPE_CHECKING:
    from sinai_spans.families.moderator.model import Moderator


def moderate(moderator: "Moderator", posts: Sequence[Post], policy: Policy) -> list[Tagging]:
    """Analyse, score, adapt, decide and mark a batch of posts."""
    # Analyse: each post as a reader sees it, in passages of words.
    readings = [Reading.of(post.text, policy, slurs=policy.slurs) for post in posts]
    passages_by_post = [moderator.splitter.split(reading.text) for reading in readings]

    # Score: the passages of the whole batch together.
    scores_by_post = moderator.passage_scorer.score(passages_by_post)

    taggings = []
    for reading, passages, scores in zip(readings, passages_by_post, scores_by_post, strict=True):
        # Adapt: the same scores, as the site's moderators would give them.
        if moderator.adaptation:
            scores = moderator.adaptation.adapt(passages, scores)

        # Decide: the post's score, and which of its passages are flagged.
        decision = decide(scores, moderator.criteria, policy)

        # Mark: the spans. A clean post stops before this.
        tagging = Tagging(reading.text)
        if decision.flagged or policy.mode == "benchmark":
            tagging = moderator.marker.mark(reading.text, passages, scores, decision, policy)
        taggings.append(reading.finish(decision.applied_to(tagging), moderator.labels))
    return taggings
