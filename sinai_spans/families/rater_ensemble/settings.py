"""An ensemble's settings. `docs/training.md` gives their meaning."""

from typing import Literal, Self

from pydantic import Field, model_validator

from sinai_spans.families.raters.settings import PanelSettings, RaterSettings
from sinai_spans.models.settings import Name


class EnsembleSettings(PanelSettings):
    family: Literal["rater-ensemble"]
    members: dict[Name, RaterSettings] = Field(min_length=1)

    @model_validator(mode="after")
    def _members_share_words(self) -> Self:
        if any((member.splitter, member.labels) != (self.splitter, self.labels) for member in self.members.values()):
            raise ValueError("every member needs the ensemble's splitter and labels")
        return self
