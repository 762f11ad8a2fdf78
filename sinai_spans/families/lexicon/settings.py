"""A lexicon's settings. `docs/training.md` gives their meaning."""

from typing import Literal

from pydantic import PositiveInt

from sinai_spans.models.settings import BaseSettings, Threshold


class LexiconSettings(BaseSettings):
    family: Literal["lexicon"]
    min_count: PositiveInt = 2
    threshold: Threshold = 0.5
