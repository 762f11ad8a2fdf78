"""The tagger that gives each word one tag: the BiLSTM-CRF, the word classifier, and those of other libraries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from sinai_spans.decoding.crf import Transitions, tag_by_best_path
from sinai_spans.decoding.tagging import Tagging, sigmoid
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.models.base import Scorer, score_words
from sinai_spans.policy import Policy
from sinai_spans.spans import Post
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.tags import TagScheme, TagSet


@dataclass(frozen=True)
class FlatTagger:
    """Splits a post into words, scores each word's tags, and takes the best path through them.

    Attributes:
        analyzer: Gives the words.
        scorer: Gives a column for each tag.
        scheme: What the tags stand for.
        transitions: The scores of each step from tag to tag.
        context: How many words of the sentences on each side the scorer also reads.
        word_threshold: If there is one, the scorer gives only the logit that a word is toxic, as in the YoungSheldon
            paper, and this is the probability that marks the word.
    """

    threshold: ClassVar[None] = None

    analyzer: Analyzer
    scorer: Scorer
    scheme: TagSet
    transitions: Transitions
    context: int = 0
    word_threshold: float | None = None

    @classmethod
    def of(cls, settings: BilstmCrfSettings | WordClassifierSettings, scorer: Scorer, crf: Transitions | None) -> Self:
        """The tagger of one of our families, with the transitions of its CRF if it has one."""
        scheme = TagScheme(settings.labels, settings.tag_format)
        if isinstance(settings, BilstmCrfSettings):
            return cls(settings.analyzer(), scorer, scheme, crf or Transitions.free(len(scheme.tags)))
        word_threshold = None if settings.has_tags else settings.threshold
        transitions = crf or Transitions.well_formed(scheme)
        return cls(settings.analyzer(), scorer, scheme, transitions, settings.context, word_threshold)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.scheme.labels

    def tag(self, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
        untagged, scores = score_words(self.scorer, self.analyzer, posts, self.context)
        if self.word_threshold is None:
            taggings = tag_by_best_path(untagged, scores, self.transitions, self.scheme)
            return [tagging.at_threshold(policy.threshold) for tagging in taggings]
        threshold = policy.threshold_or(self.word_threshold)
        return [
            replace(post, probabilities=sigmoid(logits[:, 0]).tolist()).at_threshold(threshold)
            for post, logits in zip(untagged, scores, strict=True)
        ]
