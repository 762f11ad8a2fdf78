"""A word classifier's settings. `docs/training.md` gives their meaning."""

from typing import Literal

from pydantic import NonNegativeInt

from sinai_spans.models.settings import FineTuningSettings, Threshold


class WordClassifierSettings(FineTuningSettings):
    family: Literal["word-classifier"]
    context: NonNegativeInt = 0
    label_every_use: bool = False
    threshold: Threshold = 0.5
