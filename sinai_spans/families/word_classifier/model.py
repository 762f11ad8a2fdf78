"""The YoungSheldon system: a fine-tuned encoder that classifies each word."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from sinai_spans.decoding.crf import Transitions, tag_by_best_path
from sinai_spans.decoding.tagging import Tagging, sigmoid
from sinai_spans.families.loading import open_scorer
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.models.base import Scorer, score_in_context
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.policy import Policy
from sinai_spans.spans import Post
from sinai_spans.text.analyzer import Context
from sinai_spans.text.tags import TagScheme


class WordClassifier:
    """Without labels the scorer gives one logit, that the word is toxic, as in the paper. With them, one a tag."""

    threshold = None

    def __init__(self, settings: WordClassifierSettings, scorer: Scorer) -> None:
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
        contexts = [Context.of(post, self.analyzer, self.settings.context) for post in posts]
        logits = score_in_context(self.scorer, untagged, contexts)
        if self.settings.labels:
            taggings = tag_by_best_path(untagged, logits, Transitions.well_formed(self.scheme), self.scheme)
            return [tagging.at_threshold(policy.threshold) for tagging in taggings]
        threshold = policy.threshold_or(self.settings.threshold)
        return [
            replace(post, probabilities=sigmoid(scores[:, 0]).tolist()).at_threshold(threshold)
            for post, scores in zip(untagged, logits, strict=True)
        ]
