"""A moderator's settings, which `docs/moderator.md` explains, and the calibration that its training leaves."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sinai_spans.families.raters.settings import RaterNetworkSettings
from sinai_spans.io.files import read_json, write_json
from sinai_spans.models.config import check_version
from sinai_spans.models.settings import Commas, Name, SettingsTable, Share
from sinai_spans.moderator.passages import Unit
from sinai_spans.spans import DEFAULT_LABEL

Names = Annotated[tuple[str, ...], Commas]

CALIBRATION_FILE = "gate.json"
FORMAT_VERSION = 2
NEVER = -1e3  # an exit threshold that no log odds fall under


class SourceSettings(SettingsTable):
    """One table of posts: how it is read, which part of it is trained on, and which copies are made of that part."""

    path: str = Field(min_length=1)
    language: str = ""
    span_label: str = DEFAULT_LABEL
    placeholders: Names = ()
    unrated_is_clean: bool = False
    toxic_only: bool = False
    contradicting_words: Names = ()
    ignored_kinds: Names = ()
    clean_posts_lack: Names = ()

    stream: bool = False
    borderline_groups: Names = ()
    hold_out: Share = 0.0
    hold_out_words: Names = ()
    hold_out_groups: Names = ()

    whole: NonNegativeInt = 0
    sample: NonNegativeInt = 0
    longest: NonNegativeInt = 0
    weight: NonNegativeFloat = 1.0
    repeat: PositiveInt = 1
    pseudo_label: bool = False

    misspelt: NonNegativeInt = 0
    joined: NonNegativeInt = 0
    padded: NonNegativeInt = 0
    pads_others: bool = False
    lift: NonNegativeInt = 0


class ModeratorSettings(RaterNetworkSettings):
    family: Literal["moderator"]
    clean_posts: Literal[False] = False
    unit: Unit = "sentence"
    skip_links: bool = True
    skip_decoration: bool = True

    sources: dict[Name, SourceSettings] = Field(min_length=1)
    data_share: float = Field(1.0, gt=0, le=1)
    teacher: str = ""
    teacher_weight: PositiveFloat = 0.33
    pseudo_label_words: PositiveInt = 64

    kinds: Names = ()
    topic_kinds: Names = ()
    every_word: bool = True
    post_weight: PositiveFloat = 5.0
    post_features: PositiveInt = 64
    ngram_weight: NonNegativeFloat = 1.0
    lift_margin: float = 6.0
    other_language_lift: float = 0.0

    vocabulary: NonNegativeInt = 0
    whole_scripts: Names = ()
    skip_bare_spaces: bool = True
    freeze_words: bool = False
    encoder_dropout: bool = True
    feed_forward: NonNegativeInt = 0
    word_bits: Literal[4, 8] = 8

    toxic_share: float = Field(0.08, gt=0, lt=1)
    false_alarms: float = Field(0.02, gt=0, lt=1)

    exits: Annotated[tuple[NonNegativeInt, ...], Commas] = (1,)
    distillation_subwords: NonNegativeInt = 0
    exit_loss: Share = 0.01
    exit_auc_loss: Share = 0.004
    fast_exit_loss: Share = 0.03
    fast_exit_auc_loss: Share = 0.02

    @property
    def stages(self) -> int:
        return len(self.exits) + 1

    @property
    def scored_labels(self) -> tuple[str, ...]:
        """The keys of a detection's `label_scores`."""
        return self.kinds or self.labels

    @model_validator(mode="after")
    def _can_be_calibrated(self) -> Self:
        if not any(source.stream and source.hold_out for source in self.sources.values()):
            raise ValueError("calibration needs a source with stream=true and a hold_out above 0")
        if list(self.exits) != sorted(set(self.exits)):
            raise ValueError("exits must rise")
        if not set(self.topic_kinds) <= set(self.kinds):
            raise ValueError("each of topic_kinds must be one of kinds")
        return self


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
