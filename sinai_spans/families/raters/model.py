"""A model that describes a post's raters, and leaves the answer to the panel decoder.

An ensemble is several that answer as one. Its folder holds a model folder for each member.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from sinai_spans.decoding.raters import Decoder, Raters
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.families.raters.settings import PanelSettings, RaterNetworkSettings
from sinai_spans.models.base import Scorer
from sinai_spans.policy import Policy
from sinai_spans.runtime.threads import on_cores
from sinai_spans.spans import DEFAULT_LABEL, Post
from sinai_spans.text.words import Word


class RaterScorer(Scorer, Protocol):
    """Its columns are those of `decoding.raters.Columns`. It also knows two facts about its training corpus."""

    @property
    def threads(self) -> int:
        """How many posts are worth scoring at the same time."""

    @property
    def clean_posts(self) -> bool:
        """Whether a rater may mark nothing."""

    @property
    def most_raters(self) -> int:
        """The most that any post had. The corpus's gold cannot have come from a larger panel."""


class Member(NamedTuple):
    """One network, with the settings that say how to read its columns."""

    settings: RaterNetworkSettings
    scorer: RaterScorer

    def raters(self, words: Sequence[Word]) -> Raters:
        """Each post is scored alone: a batch would change the last digits, and with them now and then a sample."""
        (scores,) = self.scorer.word_scores([[word.text for word in words]])
        return Raters.from_scores(scores, *self.settings.components, clean_posts=self.scorer.clean_posts)


class RaterModel:
    """With several members it is an ensemble, in which each sampled panel comes from one of them."""

    threshold = None

    def __init__(self, settings: PanelSettings, members: Sequence[Member], panel_size: int | None = None) -> None:
        self.settings = settings
        self.analyzer = settings.analyzer()
        self.members = members
        self.labels = settings.labels or (DEFAULT_LABEL,)
        self.decoder = panel_decoder(settings, max(member.scorer.most_raters for member in members), panel_size)

    def raters(self, words: Sequence[Word]) -> Raters:
        return Raters.pooled([member.raters(words) for member in self.members])

    def tag(self, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
        def tag_post(post: Post) -> Tagging:
            words = self.analyzer.words(post)
            tagging = self.decoder.tag(post.text, words, self.raters(words)) if words else Tagging(post.text)
            return tagging.at_threshold(policy.threshold)

        return on_cores(tag_post, posts, self.members[0].scorer.threads, size=lambda post: len(post.text))


def panel_decoder(settings: PanelSettings, most_raters: int, panel_size: int | None) -> Decoder:
    size = panel_size or min(settings.panel_size, most_raters)
    return Decoder(size, settings.panels, settings.temperature, settings.empty_margin, settings.labels)
