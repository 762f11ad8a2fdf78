"""A nested tagger's settings. `docs/training.md` gives their meaning."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from sinai_spans.models.settings import FineTuningSettings, Splitter, Threshold


class NestedSettings(FineTuningSettings):
    family: Literal["nested"]
    splitter: Splitter = "regex"
    context: NonNegativeInt = 0
    max_width: int = Field(32, ge=1, le=512)
    crossing: bool = False
    threshold: Threshold = 0.4
