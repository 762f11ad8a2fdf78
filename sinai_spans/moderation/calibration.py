"""The calibration of a model's post-level heads: one for each early exit, and the last."""

import math

from pydantic import BaseModel, NonNegativeFloat


class PlattScaling(BaseModel):
    """From a head's logit to the log odds that a stream's post is toxic. Posts `margin` under the threshold leave."""

    slope: float = 1.0
    intercept: float = 0.0
    margin: NonNegativeFloat = 0.0


class Calibration(BaseModel):
    scales: list[PlattScaling]
    threshold: float = 0.5
    disguised_words: list[str] = []
    rude_words: list[str] = []  # a post with one of these takes no early exit


def log_odds(probability: float) -> float:
    if 0 < probability < 1:
        return math.log(probability / (1 - probability))
    return math.inf if probability else -math.inf


def probability(odds: float) -> float:
    return 1 / (1 + math.exp(-max(odds, -700)))
