"""Which posts a model would flag at another threshold, under the rest of its policy."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sinai_spans.evaluation.post_metric import Flags, Floats
from sinai_spans.evaluation.runs import Run
from sinai_spans.models.base import tag_in_batches
from sinai_spans.spans import Post


class Verdicts:
    """A model's verdicts on some posts, at any threshold. Where a score cannot tell one, the model is asked again.

    Attributes:
        flagged: The verdicts of the run itself.
        ceilings: For each post, the threshold above which it is not flagged.
        ranking: Each post's score, or 1 or 0 where the policy overrules it.
    """

    def __init__(self, posts: Sequence[Post], run: Run) -> None:
        self._posts = posts
        self._run = run
        self.flagged: Flags = np.array([found.toxic for found in run.detections])
        self._flagged_by_threshold = {run.threshold: self.flagged}

        # A blocked word, or a label that reaches its own threshold, flags a post whatever the general threshold is.
        self._always = np.zeros(len(posts), dtype=bool)
        if run.policy.overrules_model:
            members = np.flatnonzero(self.flagged)
            self._always[members] = self._ask_model(members, 1.0)

        scores = np.array([found.score for found in run.detections])
        self._judges_posts = run.moderates and run.policy.mode == "moderation"
        top_words = np.array([max(tagging.probabilities, default=0.0) for tagging in run.taggings])
        self.ceilings: Floats = np.where(self._always, 1.0, scores if self._judges_posts else top_words)
        self.ranking: Floats = np.where(self._always, 1.0, scores)
        if run.policy.thresholds and run.threshold is not None:
            self.ranking[~self.flagged & (self.ceilings >= run.threshold)] = 0.0

    def at(self, threshold: float) -> Flags:
        """Whether each post is flagged when `threshold` takes the place of the general one."""
        if threshold not in self._flagged_by_threshold:
            flagged = self.ceilings >= threshold
            if self.may_let_pass(threshold):
                members = np.flatnonzero(flagged & ~self._always)
                flagged[members] = self._ask_model(members, threshold)
            self._flagged_by_threshold[threshold] = flagged
        return self._flagged_by_threshold[threshold]

    def may_let_pass(self, threshold: float) -> bool:
        """Whether a label's own threshold could excuse a post that reaches this general one."""
        return any(own > threshold for own in self._run.policy.thresholds.values())

    def _ask_model(self, members: NDArray[np.intp], threshold: float) -> list[bool]:
        assert self._run.model is not None
        posts = (self._posts[index] for index in members)
        policy = self._run.policy.overridden(None, threshold)
        return [tagging.detection().toxic for tagging in tag_in_batches(self._run.model, posts, policy)]
