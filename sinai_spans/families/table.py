"""The table of model families. Code is named, not imported, so that a family's packages load only when it is used."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator

from sinai_spans.errors import require_training_extra
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.families.lexicon import LexiconSettings
from sinai_spans.families.nested.settings import NestedSettings
from sinai_spans.families.raters.settings import EnsembleSettings, RaterSettings
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.models.config import Config
from sinai_spans.models.settings import BaseSettings
from sinai_spans.moderator.settings import ModeratorSettings

TRANSFORMERS = ("torch", "transformers")


@dataclass(frozen=True)
class Family:
    settings: type[BaseSettings]
    opener: str  # makes a `Model` of its folder
    network: str = ""  # its scorer in torch: a `Trainable` class, with `create` and `load`
    packages: tuple[str, ...] = ()  # what it needs to be trained, and to run unexported
    reader: str = "training.data:read_spans"  # reads the files of `--train`
    trainer: str = "training.run:fit_network"  # trains a model into its folder
    exporter: str = ""  # writes its ONNX graphs, if it can be exported
    exported: str = "families.loading:open_graphs"  # its scorer on onnxruntime

    def require_packages(self) -> None:
        require_training_extra("A model of this family", *self.packages)


FAMILIES = {
    "lexicon": Family(LexiconSettings, "families.lexicon:Lexicon.open", trainer="training.run:fit_lexicon"),
    "bilstm-crf": Family(
        BilstmCrfSettings,
        "families.bilstm_crf.model:CrfTagger.open",
        "families.bilstm_crf.network:BilstmCrfNetwork",
        (*TRANSFORMERS, "flair", "gensim"),
        exporter="families.bilstm_crf.export:export_bilstm_crf",
        exported="families.bilstm_crf.exported:ExportedBilstmCrf",
    ),
    "word-classifier": Family(
        WordClassifierSettings,
        "families.word_classifier.model:WordClassifier.open",
        "families.word_classifier.network:WordClassifierNetwork",
        TRANSFORMERS,
        exporter="families.word_classifier.network:export_word_classifier",
    ),
    "nested": Family(
        NestedSettings,
        "families.nested.model:NestedTagger.open",
        "families.nested.network:NestedNetwork",
        TRANSFORMERS,
        exporter="families.nested.network:export_nested_tagger",
    ),
    "raters": Family(
        RaterSettings,
        "families.raters.model:RaterModel.open",
        "families.raters.network:RaterNetwork",
        TRANSFORMERS,
        reader="training.data:read_annotations",
        exporter="families.raters.network:export_rater_model",
    ),
    "rater-ensemble": Family(
        EnsembleSettings,
        "families.raters.model:open_ensemble",
        packages=TRANSFORMERS,
        reader="training.data:read_annotations",
        trainer="training.run:fit_ensemble",
        exporter="training.export:export_members",
    ),
    "moderator": Family(
        ModeratorSettings,
        "moderator.model:Moderator.open",
        "moderator.train.network:ModeratorNetwork",
        TRANSFORMERS,
        reader="moderator.train.sources:read_training_posts",
        trainer="moderator.train.fit:fit_moderator",
        exporter="moderator.train.export:export_moderator",
    ),
}


def family_of(config: Config) -> Family:
    return FAMILIES[config.settings.family]


def resolve(name: str) -> Any:
    """The class or function that a cell of the table names."""
    return resolve_name(f"sinai_spans.{name}")


def parse_settings(values: Any) -> BaseSettings:
    """Raises ValueError, or pydantic's kind of it."""
    if isinstance(values, BaseSettings):
        return values
    name = values.get("family") if isinstance(values, dict) else None
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"the family is one of {', '.join(FAMILIES)}, not {name!r}")
    return FAMILIES[name].settings.model_validate(values)


# Each family's code knows which class its own settings have.
AnySettings = Annotated[Any, BeforeValidator(parse_settings)]


class _SettingsField(BaseModel):
    """With it, an error's place begins with `settings`."""

    settings: AnySettings


def _parse_its_settings(config: Config) -> Config:
    config.settings = _SettingsField(settings=config.settings).settings
    return config


# A `Config` that is read from JSON, where its settings are a plain table.
StoredConfig = Annotated[Config, AfterValidator(_parse_its_settings)]
