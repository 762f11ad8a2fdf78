"""A word classifier's settings. `docs/training.md` gives their meaning."""

from typing import Literal

from pydantic import NonNegativeInt

from sinai_spans.models.settings import FineTuningSettings, Threshold
from sinai_spans.text.tags import TagFormat


class WordClassifierSettings(FineTuningSettings):
    family: Literal["word-classifier"]
    context: NonNegativeInt = 0
    crf: bool = False
    tag_format: TagFormat = "BIO"
    label_every_use: bool = False
    threshold: Threshold = 0.5

    @property
    def has_tags(self) -> bool:
        """Whether each word gets a score for each tag, and not only the logit that it is toxic."""
        return bool(self.labels) or self.crf
