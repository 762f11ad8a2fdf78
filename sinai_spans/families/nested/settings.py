"""The settings of the nested tagger."""

from typing import Literal

from pydantic import Field

from sinai_spans.models.settings import FineTuningSettings, Splitter, Threshold


class NestedSettings(FineTuningSettings):
    family: Literal["nested"]
    splitter: Splitter = "regex"
    max_width: int = Field(32, ge=1, le=512)
    crossing: bool = False
    threshold: Threshold = 0.4
