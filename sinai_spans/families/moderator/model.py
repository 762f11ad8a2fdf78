"""The moderator, as the parts that `pipeline.py` takes a post through."""

from collections.abc import Sequence
from typing import Self

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.families.loading import open_scorer
from sinai_spans.families.moderator.adaptation.adapter import Adapter
from sinai_spans.families.moderator.adaptation.site import SiteAdaptation
from sinai_spans.families.moderator.adaptation.storage import read_adapters
from sinai_spans.families.moderator.calibration import Calibration
from sinai_spans.families.moderator.deciding import Criteria
from sinai_spans.families.moderator.marking import Marker
from sinai_spans.families.moderator.ngrams import NgramRegression
from sinai_spans.families.moderator.passages import PassageSplitter
from sinai_spans.families.moderator.pipeline import moderate
from sinai_spans.families.moderator.scoring import PassageScorer, StagedScorer
from sinai_spans.families.moderator.settings import ModeratorSettings
from sinai_spans.models.choice import EarlyExit, ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.policy import Policy
from sinai_spans.policy.label_thresholds import check_labels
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
        self.splitter = PassageSplitter(analyzer, scorer.subwords, settings.unit, settings.skip_decoration)
        self.passage_scorer = PassageScorer(scorer, settings, calibration, ngrams, early_exit, bool(adapters))
        self.adaptation = SiteAdaptation(adapters, criteria) if adapters else None
        self.criteria = self.adaptation.criteria if self.adaptation else criteria
        self.marker = Marker(self.splitter, self.passage_scorer, panel_size, self.adaptation)

        self.labels = self.criteria.span_labels
        self.threshold = self.criteria.threshold

    @classmethod
    def open(cls, choice: ModelChoice, config: Config) -> Self:
        return cls(
            config.settings,
            open_scorer(choice, config),
            Calibration.read(choice.path),
            NgramRegression.read(choice.path) if config.settings.ngram_weight else None,
            adapters=read_adapters(choice.path, config.adaptations),
            panel_size=choice.panel_size,
            early_exit=choice.early_exit,
        )

    def tag(self, posts: Sequence[Post], policy: Policy) -> list[Tagging]:
        check_labels(self.criteria.scored_labels, policy)
        return moderate(self, posts, policy)
