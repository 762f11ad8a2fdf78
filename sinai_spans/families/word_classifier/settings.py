"""A word classifier's settings. `docs/training.md` gives their meaning."""

from typing import Literal

from sinai_spans.models.settings import FineTuningSettings, Threshold


class WordClassifierSettings(FineTuningSettings):
    family: Literal["word-classifier"]
    label_every_use: bool = False
    threshold: Threshold = 0.5
