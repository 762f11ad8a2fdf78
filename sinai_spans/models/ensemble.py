"""Several rater models under one decoder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sinai_spans.decoding.raters import Raters
from sinai_spans.models.base import Origin
from sinai_spans.models.panel_model import PanelModel
from sinai_spans.models.settings import EnsembleSettings
from sinai_spans.text.words import Word

MEMBERS_FOLDER = "members"


class Ensemble(PanelModel):
    def __init__(self, settings: EnsembleSettings, members: Mapping[str, PanelModel]) -> None:
        self.settings, self.members = settings, members
        self.origins: dict[str, Origin] = {
            f"members.{name}.{setting}": origin
            for name, member in members.items()
            for setting, origin in member.origins.items()
        }

    @property
    def panel_settings(self) -> EnsembleSettings:
        return self.settings

    @property
    def most_raters(self) -> int:
        return max(member.most_raters for member in self.members.values())

    def raters(self, words: Sequence[Word]) -> Raters:
        return Raters.pooled([member.raters(words) for member in self.members.values()])

    def save(self, folder: Path) -> None:
        """An ensemble has no weights but its members', which are trained into their own folders under it."""
