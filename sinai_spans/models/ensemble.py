"""Several rater models under one decoder."""

from collections.abc import Sequence

from sinai_spans.decoding.raters import Raters
from sinai_spans.models.rater_model import PanelModel
from sinai_spans.models.settings import EnsembleSettings
from sinai_spans.text.splitters import Word

MEMBERS_FOLDER = "members"


class Ensemble(PanelModel):
    def __init__(self, settings: EnsembleSettings, members: Sequence[PanelModel]) -> None:
        self.settings, self.members = settings, members

    @property
    def panel_settings(self) -> EnsembleSettings:
        return self.settings

    @property
    def most_raters(self) -> int:
        return max(member.most_raters for member in self.members)

    def raters(self, words: Sequence[Word]) -> Raters:
        return Raters.pooled([member.raters(words) for member in self.members])
