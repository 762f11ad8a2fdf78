"""The settings of a rater model, and of an ensemble of them. `docs/training.md` gives their meaning."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from sinai_spans.models.settings import MAX_PANEL_SIZE, FineTuningSettings, LabelledSettings, Name, Splitter


class PanelSettings(LabelledSettings):
    splitter: Splitter = "regex"
    panel_size: int = Field(3, ge=1, le=MAX_PANEL_SIZE)
    panels: int = Field(1000, ge=1, le=100_000)
    temperature: float = Field(1.0, ge=0.01, le=100)
    empty_margin: float = Field(0.0, ge=-1, le=1)


class RaterNetworkSettings(PanelSettings, FineTuningSettings):
    epochs: PositiveInt = 2
    max_subwords: int = Field(256, ge=8)
    rater_components: int = Field(1, ge=1, le=16)
    post_components: int = Field(1, ge=1, le=16)
    by_agreement: bool = False
    clean_posts: bool | Literal["auto"] = "auto"

    @property
    def components(self) -> tuple[int, int]:
        return self.rater_components, self.post_components


class RaterSettings(RaterNetworkSettings):
    family: Literal["raters"]


class EnsembleSettings(PanelSettings):
    family: Literal["rater-ensemble"]
    members: dict[Name, RaterSettings] = Field(min_length=1)

    @model_validator(mode="after")
    def _members_share_words(self) -> Self:
        if any((member.splitter, member.labels) != (self.splitter, self.labels) for member in self.members.values()):
            raise ValueError("every member needs the ensemble's splitter and labels")
        return self
