"""What turns a moderator's post-level logits into probabilities, and when a post may leave at an early exit."""

import math
from pathlib import Path
from typing import Self

from pydantic import AliasChoices, BaseModel, Field, NonNegativeFloat

from sinai_spans.io.files import read_json, write_json
from sinai_spans.models.choice import EarlyExit

CALIBRATION_FILE = "gate.json"


class PlattScaling(BaseModel):
    """From one head's logit to the log odds that a post of a real stream is toxic.

    A post leaves at this head if those log odds are more than `margin` under those of the model's own threshold.
    `fast_margin` is the same for `early_exit="fast"`.
    """

    slope: float = 1.0
    intercept: float = 0.0
    margin: NonNegativeFloat = 0.0
    fast_margin: NonNegativeFloat | None = None

    def log_odds(self, logit: float) -> float:
        return self.slope * logit + self.intercept


class Calibration(BaseModel):
    scales: list[PlattScaling]  # one for each early exit, and one for the last head
    threshold: float = 0.5
    disguised_words: list[str] = []  # the words whose disguises are undone
    no_exit_words: list[str] = Field(default=[], validation_alias=AliasChoices("no_exit_words", "rude_words"))

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / CALIBRATION_FILE))

    def write(self, folder: Path) -> None:
        write_json(folder / CALIBRATION_FILE, self.model_dump())

    def exit_bars(self, early_exit: EarlyExit = "safe") -> list[float]:
        """For each early exit, the log odds under which a post leaves. No threshold of a user's moves them."""
        exits, fast = [] if early_exit == "off" else self.scales[:-1], early_exit == "fast"
        margins = [scale.fast_margin if fast and scale.fast_margin is not None else scale.margin for scale in exits]
        return [log_odds(self.threshold) - margin for margin in margins]


def log_odds(probability: float) -> float:
    if 0 < probability < 1:
        return math.log(probability / (1 - probability))
    return math.inf if probability else -math.inf


def probability(odds: float) -> float:
    return 1 / (1 + math.exp(-max(odds, -700)))
