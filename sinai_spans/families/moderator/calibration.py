"""What turns a moderator's logits into probabilities, and when a sentence may leave at an early exit."""

import math
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from sinai_spans.io.files import read_json, write_json
from sinai_spans.models.config import check_version

CALIBRATION_FILE = "gate.json"
FORMAT_VERSION = 2
NEVER = -1e3  # an exit threshold that no log odds fall under


class PlattScaling(BaseModel):
    """From one head's logit to the log odds that a post of a real stream is toxic."""

    slope: float = 1.0
    intercept: float = 0.0

    def log_odds(self, logit: float) -> float:
        return self.slope * logit + self.intercept


class Calibration(BaseModel):
    format_version: int = FORMAT_VERSION
    scales: list[PlattScaling]  # one for each early exit, and one for the last head
    threshold: float = 0.5
    # For each early exit, the log odds under which a sentence leaves. No threshold of a user's moves them.
    exit_thresholds: dict[Literal["off", "safe", "fast"], list[float]] = {}
    disguised_words: list[str] = []  # the words whose disguises are undone

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / CALIBRATION_FILE
        stored = _migrate(read_json(path))
        check_version(stored, FORMAT_VERSION, path)
        return cls.model_validate(stored)

    def write(self, folder: Path) -> None:
        write_json(folder / CALIBRATION_FILE, self.model_dump())


def _migrate(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no version. Its exits were safe only beside a list of words that vetoed them, so they are `fast`."""
    if "format_version" in stored:
        return stored
    margins = [scale.get("fast_margin") or scale["margin"] for scale in stored["scales"][:-1]]
    fast = [max(log_odds(stored["threshold"]) - margin, NEVER) for margin in margins]
    return stored | {"format_version": FORMAT_VERSION, "exit_thresholds": {"fast": fast}}


def log_odds(probability: float) -> float:
    if 0 < probability < 1:
        return math.log(probability / (1 - probability))
    return math.inf if probability else -math.inf


def probability(odds: float) -> float:
    return 1 / (1 + math.exp(-max(odds, -700)))
