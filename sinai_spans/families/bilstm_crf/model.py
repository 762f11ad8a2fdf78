"""The SINAI system: a score for each BIO tag of each word, and the best path through them."""

from collections.abc import Sequence
from typing import Any, Protocol, Self

from sinai_spans.decoding.crf import Transitions, tag_by_best_path
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.families.loading import open_scorer
from sinai_spans.models.base import Scorer, score_words
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.policy import Policy
from sinai_spans.spans import Post
from sinai_spans.text.tags import TagScheme


class CrfScorer(Scorer, Protocol):
    """Its columns are the tags."""

    def transitions(self) -> Transitions: ...

    def to_flair(self) -> Any: ...


class CrfTagger:
    threshold = None

    def __init__(self, settings: BilstmCrfSettings, scorer: CrfScorer) -> None:
        self.settings = settings
        self.analyzer = settings.analyzer()
        self.scorer = scorer
        self.scheme = TagScheme(settings.labels)
        self.labels = self.scheme.labels

    @classmethod
    def open(cls, choice: ModelChoice, config: Config) -> Self:
        return cls(config.settings, open_scorer(choice, config))

    def tag(self, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
        untagged = [Tagging(post.text, self.analyzer.words(post)) for post in posts]
        emissions = score_words(self.scorer, untagged)
        taggings = tag_by_best_path(untagged, emissions, self.scorer.transitions(), self.scheme)
        return [tagging.at_threshold(policy.threshold) for tagging in taggings]

    def to_flair(self) -> Any:
        return self.scorer.to_flair()
