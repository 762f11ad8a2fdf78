"""The nested tagger: it scores every candidate span under every label, and keeps the likely ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from sinai_spans.decoding.sigmoid import sigmoid
from sinai_spans.decoding.span_crf import Floats
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.families.loading import open_scorer
from sinai_spans.families.nested.decoding import choose_nested
from sinai_spans.families.nested.scoring import Candidates, candidate_spans, span_logits
from sinai_spans.families.nested.settings import NestedSettings
from sinai_spans.models.base import Scorer, score_in_context
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.policy import Policy
from sinai_spans.spans import Post
from sinai_spans.text.context import Context
from sinai_spans.text.tags import TagScheme, WordSpan, in_reading_order

LEAST_CONFIDENCE = 0.05  # a span under it is forgotten, unless the policy has a lower threshold
BLOCK = 20_000  # candidates that are scored at once, which bounds the memory that a long post takes


class NestedTagger:
    """A word's probability is that of the likeliest candidate span that holds it."""

    threshold = None

    def __init__(self, settings: NestedSettings, scorer: Scorer) -> None:
        self.settings = settings
        self.scorer = scorer
        self.analyzer = settings.analyzer()
        self.labels = TagScheme(settings.labels).labels

    @classmethod
    def open(cls, choice: ModelChoice, config: Config) -> Self:
        return cls(config.settings, open_scorer(choice, config))

    def tag(self, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
        threshold = policy.threshold_or(self.settings.threshold)
        untagged = [Tagging(post.text, self.analyzer.words(post)) for post in posts]
        contexts = [Context.of(post, self.analyzer, self.settings.context) for post in posts]
        columns = score_in_context(self.scorer, untagged, contexts)
        least = min(LEAST_CONFIDENCE, threshold, *policy.thresholds.values())
        return [
            self._decoded(post, of_post, least).at_threshold(threshold)
            for post, of_post in zip(untagged, columns, strict=True)
        ]

    def _decoded(self, post: Tagging, columns: Floats, least: float) -> Tagging:
        """With the confidence of each span that reaches `least` and that the decoder keeps."""
        likely: dict[WordSpan, float] = {}
        word_probabilities = np.zeros(len(columns))
        for candidates, probabilities in self._scored_blocks(columns):
            for index, label in np.argwhere(probabilities >= least):
                span = WordSpan(int(candidates.first[index]), int(candidates.last[index]) + 1, self.labels[label])
                likely[span] = float(probabilities[index, label])
            _raise_to_spans(word_probabilities, candidates, probabilities.max(1))
        spans = list(likely) if self.settings.crossing else choose_nested(likely)
        confidences = {span: likely[span] for span in in_reading_order(spans)}
        return replace(post, probabilities=word_probabilities.tolist(), confidences=confidences, may_overlap=True)

    def _scored_blocks(self, columns: Floats) -> Iterator[tuple[Candidates, Floats]]:
        """The candidates that start in each run of words, with their probabilities of (candidates, labels)."""
        max_width = self.settings.max_width
        step = BLOCK // max_width
        for start in range(0, len(columns), step):
            reached = columns[start : start + step + max_width - 1]
            first, last = candidate_spans(len(reached), max_width)
            own = Candidates(first[first < step], last[first < step])
            logits = span_logits(reached, len(self.labels), own)
            yield Candidates(own.first + start, own.last + start), sigmoid(logits)


def _raise_to_spans(word_probabilities: Floats, candidates: Candidates, probabilities: Floats) -> None:
    """Raise each word's probability to that of any of these candidates that holds it."""
    widths = candidates.widths
    for offset in range(widths.max()):
        reaches = widths > offset
        np.maximum.at(word_probabilities, candidates.first[reaches] + offset, probabilities[reaches])
