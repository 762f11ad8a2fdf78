"""The moderator. `moderate` takes a batch of posts through its five steps: analyse, score, adapt, decide and mark."""

from collections.abc import Sequence
from typing import Self

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.models.choice import EarlyExit, ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.moderator.adapt.adapter import Adapter, SiteAdaptation, read_adapters
from sinai_spans.moderator.deciding import Criteria, decide
from sinai_spans.moderator.marking import Marker
from sinai_spans.moderator.passages import PassageSplitter
from sinai_spans.moderator.scoring import NgramRegression, PassageScorer, StagedScorer
from sinai_spans.moderator.settings import Calibration, ModeratorSettings
from sinai_spans.policy import Policy
from sinai_spans.policy.applying import Reading, check_labels
from sinai_spans.spans import DEFAULT_LABEL, Post


class Moderator:
    """Scores a post and each kind of abuse in it, and marks the abuse. It follows the whole of a policy itself."""

    def __init__(
        self,
        settings: ModeratorSettings,
        scorer: StagedScorer,
        calibration: Calibration,
        ngrams: NgramRegression | None = None,
        *,
        adapters: Sequence[Adapter] = (),
        panel_size: int | None = None,
        early_exit: EarlyExit = "safe",
    ) -> None:
        self.settings = settings
        labels = settings.labels or (DEFAULT_LABEL,)
        criteria = Criteria(calibration.threshold, settings.scored_labels, labels, settings.topic_kinds)

        analyzer = settings.analyzer(calibration.disguised_words)
        skips = settings.skip_decoration
        self.splitter = PassageSplitter(analyzer, scorer.subwords, settings.unit, skips, skip_filler=skips)
        self.passage_scorer = PassageScorer(scorer, settings, calibration, ngrams, early_exit, bool(adapters))
        self.adaptation = SiteAdaptation(adapters, criteria) if adapters else None
        self.criteria = self.adaptation.criteria if self.adaptation else criteria
        self.marker = Marker(self.splitter, self.passage_scorer, panel_size, self.adaptation)

        self.labels = self.criteria.span_labels
        self.threshold = self.criteria.threshold

    @classmethod
    def open(cls, choice: ModelChoice, config: Config, scorer: StagedScorer) -> Self:
        return cls(
            config.settings,
            scorer,
            Calibration.read(choice.path),
            NgramRegression.read(choice.path) if config.settings.ngram_weight else None,
            adapters=read_adapters(choice.path, config.adaptations),
            panel_size=choice.panel_size,
            early_exit=choice.early_exit,
        )

    def tag(self, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
        check_labels(self.criteria.scored_labels, policy)
        return moderate(self, posts, policy)


def moderate(moderator: Moderator, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
    """Analyse, score, adapt, decide and mark a batch of posts."""
    # Analyse: each post as a reader sees it, in passages of words.
    readings = [Reading(post.text, policy, slurs=policy.slurs) for post in posts]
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
