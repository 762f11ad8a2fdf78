"""The settings that families share. Recipes give their values, and `docs/training.md` their meaning."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from sinai_spans.text.analyzer import Analyzer

MAX_PANEL_SIZE = 25
Splitter = Literal["auto", "nltk", "regex", "treebank", "unicode", "whitespace"]
Metric = Literal["f1", "span_f1", "token_f1"]
METRIC_NAMES = {"f1": "F1", "span_f1": "exact-span F1", "token_f1": "token F1"}
DEVICE_PATTERN = r"^(auto|cpu|cuda(:[0-9]+)?)$"
Share = Annotated[float, Field(ge=0, lt=1)]
Threshold = Annotated[float, Field(gt=0, le=1)]
Name = Annotated[str, Field(pattern=r"^[a-z0-9_-]+$")]
# `--set` gives a list as one string with commas.
Commas = BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value)


class SettingsTable(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class BaseSettings(SettingsTable):
    fixed_by_weights: ClassVar[tuple[str, ...]] = ()  # the settings that `--from` takes from the saved model
    packages: ClassVar[tuple[str, ...]] = ("torch", "transformers")  # to be trained, and to run unexported

    family: str
    splitter: Splitter = "whitespace"
    seed: int = Field(1, ge=0, lt=2**32)
    language: str = Field("en", pattern=r"^[a-z]{2,3}$")
    other_languages: Annotated[tuple[str, ...], Commas] = ()
    lowercase: bool = False
    skip_links: bool = False

    @property
    def languages(self) -> tuple[str, ...]:
        return self.language, *self.other_languages

    @property
    def pickles(self) -> list[str]:
        """The pretrained weights that can only be opened by unpickling them."""
        return []

    @property
    def dev_metric(self) -> Metric:
        """What a dev figure of this model measures."""
        return "f1"

    @property
    def stages(self) -> int:
        """The number of graphs that the exported network runs in turn."""
        return 1

    def analyzer(self, disguisable: Sequence[str] | None = None) -> Analyzer:
        """What cuts this model's texts into words. It undoes disguises of the words in `disguisable`."""
        return Analyzer(self.splitter, lowercase=self.lowercase, skip_links=self.skip_links, disguisable=disguisable)


def dev_figure(settings: BaseSettings, value: float) -> str:
    return f"dev {METRIC_NAMES[settings.dev_metric]} {value:.4f}"


class LabelledSettings(BaseSettings):
    """Of a family that can learn labels. With none, every span is `toxic`."""

    labels: Annotated[tuple[str, ...], Commas] = ()


class LoopSettings(LabelledSettings):
    epochs: PositiveInt
    min_epoch_steps: NonNegativeInt = 0
    min_dev_spans: NonNegativeInt = 0
    schedule_epochs: NonNegativeInt = 0
    batch_size: PositiveInt = 32
    group_size: PositiveInt = 32
    accumulation: PositiveInt = 1
    optimizer: Literal["sgd", "adamw"]
    learning_rate: PositiveFloat
    head_rate_factor: PositiveFloat = 1.0
    warmup: Share = 0.0
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat
    schedule: Literal["plateau", "linear"]
    patience: NonNegativeInt = 3
    anneal_factor: float = Field(0.5, gt=0, lt=1)
    min_learning_rate: NonNegativeFloat = 1e-4
    average_epochs: NonNegativeFloat = 0.0
    metric: Metric = "f1"
    keep: Literal["best", "last"] = "best"
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    device: str = Field("auto", pattern=DEVICE_PATTERN)
    checkpoint_seconds: NonNegativeFloat = 300

    @property
    def dev_metric(self) -> Metric:
        return self.metric

    @model_validator(mode="after")
    def _each_pass_has_a_post(self) -> Self:
        if self.accumulation > self.batch_size:
            raise ValueError("accumulation cannot be more than batch_size")
        return self


class FineTuningSettings(LoopSettings):
    fixed_by_weights = ("encoder",)

    epochs: PositiveInt = 4
    group_size: PositiveInt = 8
    optimizer: Literal["sgd", "adamw"] = "adamw"
    learning_rate: PositiveFloat = 5e-5
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat = 1.0
    schedule: Literal["plateau", "linear"] = "linear"

    encoder: str = Field(min_length=1)
    max_subwords: int = Field(150, ge=8)
    depth: NonNegativeInt = 0
    frozen_layers: NonNegativeInt = 0
    dropout: Share = 0.1
    gradient_checkpointing: bool = False
