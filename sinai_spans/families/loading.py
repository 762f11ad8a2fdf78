"""The families of models: the settings and the network of each, and the way from a folder to a model of any."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, TypeAdapter, ValidationError

from sinai_spans.decoding.crf import TRANSITIONS_FILE, Transitions
from sinai_spans.errors import InputError, missing_package, require_training_extra
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.families.lexicon import Lexicon, LexiconSettings
from sinai_spans.families.nested.model import NestedTagger
from sinai_spans.families.nested.settings import NestedSettings
from sinai_spans.families.raters.model import Member, RaterModel
from sinai_spans.families.raters.settings import EnsembleSettings, RaterSettings
from sinai_spans.families.tagger import FlatTagger
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.io.files import read_json
from sinai_spans.models.base import Model
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import (
    ADAPTATION_VERSION,
    CHECKPOINT_FOLDER,
    CONFIG_FILE,
    FORMAT_VERSION,
    MEMBERS_FOLDER,
    SEED_FOLDERS,
    Config,
    check_version,
    check_weights,
)
from sinai_spans.models.settings import BaseSettings
from sinai_spans.moderator.settings import ModeratorSettings
from sinai_spans.runtime.threads import core_count
from sinai_spans.text.analyzer import Analyzer

FAMILIES: dict[str, type[BaseSettings]] = {
    "lexicon": LexiconSettings,
    "bilstm-crf": BilstmCrfSettings,
    "word-classifier": WordClassifierSettings,
    "nested": NestedSettings,
    "raters": RaterSettings,
    "rater-ensemble": EnsembleSettings,
    "moderator": ModeratorSettings,
}


def require_packages(settings: BaseSettings) -> None:
    """Raise InputError unless a model with these settings can be trained here, and run unexported."""
    require_training_extra("A model of this family", *settings.packages)


def network_class(settings: BaseSettings) -> Any:
    """The torch network in a family's folder. It is imported only now, since an exported model needs no torch."""
    if isinstance(settings, BilstmCrfSettings):
        from sinai_spans.families.bilstm_crf.network import BilstmCrfNetwork

        return BilstmCrfNetwork
    if isinstance(settings, WordClassifierSettings):
        from sinai_spans.families.word_classifier.network import WordClassifierNetwork

        return WordClassifierNetwork
    if isinstance(settings, NestedSettings):
        from sinai_spans.families.nested.network import NestedNetwork

        return NestedNetwork
    if isinstance(settings, RaterSettings):
        from sinai_spans.families.raters.network import RaterNetwork

        return RaterNetwork
    assert isinstance(settings, ModeratorSettings)
    from sinai_spans.moderator.train.network import ModeratorNetwork

    return ModeratorNetwork


def parse_settings(values: Any) -> BaseSettings:
    """Raises ValueError, or pydantic's kind of it."""
    if isinstance(values, BaseSettings):
        return values
    name = values.get("family") if isinstance(values, dict) else None
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"the family is one of {', '.join(FAMILIES)}, not {name!r}")
    return FAMILIES[name].model_validate(values)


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


def load_model(choice: ModelChoice) -> Model:
    """Open the chosen model.

    Raises:
        InputError: It is missing or damaged, or needs a package that is not installed.
    """
    config = read_own_config(choice)
    if choice.panel_size is not None and not (config and hasattr(config.settings, "panel_size")):
        kind = config.settings.family if config else "tagger of another library's"
        raise InputError(f"Only a rater model has a panel size, and {choice.name} is a {kind}.")
    if config and not config.export:
        require_packages(config.settings)
    try:
        return open_model(choice, config) if config else _open_foreign(choice)
    except InputError:
        raise
    except ImportError as error:
        raise missing_package(f"The model in {choice.name}", error) from error
    except PermissionError as error:
        raise InputError(f"Cannot read the model in {choice.name}: {error}. Check its permissions.") from error
    except Exception as error:  # safetensors, torch and onnxruntime report a damaged file in many ways
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot open the model in {choice.name}: {cause}. Copy the whole folder again.") from error


def open_model(choice: ModelChoice, config: Config) -> Model:
    """The model of the family that `config` names, with its weights from the chosen folder."""
    settings = config.settings
    if isinstance(settings, LexiconSettings):
        return Lexicon.open(choice, config)
    if isinstance(settings, EnsembleSettings):
        return RaterModel(settings, [_open_member(choice, name) for name in settings.members], choice.panel_size)
    scorer = open_scorer(choice, config)
    if isinstance(settings, RaterSettings):
        return RaterModel(settings, [Member(settings, scorer)], choice.panel_size)
    if isinstance(settings, NestedSettings):
        return NestedTagger(settings, scorer)
    if isinstance(settings, ModeratorSettings):
        from sinai_spans.moderator.model import Moderator

        return Moderator.open(choice, config, scorer)
    if config.export and settings.crf:
        return FlatTagger.of(settings, scorer, Transitions(*map(np.array, read_json(choice.path / TRANSITIONS_FILE))))
    return FlatTagger.of(settings, scorer, scorer.transitions() if settings.crf else None)


def _open_member(ensemble: ModelChoice, name: str) -> Member:
    folder = ensemble.path / MEMBERS_FOLDER / name
    model = load_model(replace(ensemble, location=folder, name=str(folder)))
    if not isinstance(model, RaterModel):
        raise InputError(f"{folder} is not a rater model. Copy the whole folder again.")
    return model.members[0]


def _open_foreign(choice: ModelChoice) -> FlatTagger:
    """A tagger of Flair's or of transformers'. It gets our words, so its spans have exact offsets like any other's."""
    if choice.is_flair:
        require_flair(choice)
        from sinai_spans.families.foreign.flair_tagger import FlairScorer

        flair = FlairScorer(choice)
        return FlatTagger(Analyzer("auto"), flair, flair.scheme, flair.transitions())
    require_training_extra("A Hugging Face token classifier", "torch", "transformers")
    from sinai_spans.families.foreign.token_classifier import TokenClassifierScorer

    classifier = TokenClassifierScorer(choice)
    return FlatTagger(Analyzer("auto"), classifier, classifier.scheme, Transitions.free(classifier.width))


def require_flair(choice: ModelChoice) -> None:
    """Raise InputError unless the chosen Flair tagger may be opened, and Flair is installed."""
    if choice.flair_tagger is None:
        choice.require_trust(f"{choice.name} is a file, not a model folder. If Flair saved it, it is a pickle")
    require_training_extra("A Flair tagger", "torch", "flair")


def convert_flair(choice: ModelChoice, folder: Path) -> ModelChoice:
    """Convert the chosen Flair tagger to one of our families, in a new `folder`, and choose that."""
    require_flair(choice)
    from sinai_spans.families.foreign.conversion import convert_flair_tagger

    convert_flair_tagger(choice, folder)
    return replace(choice, location=folder, flair_tagger=None, trust_pickle=True)  # any pickle there is the tagger's


def read_config(folder: Path) -> Config:
    """Read a model folder's `config.json`, in today's form.

    Raises:
        InputError: The folder holds no whole model, or one in a newer format.
    """
    path = folder / CONFIG_FILE
    if not folder.is_dir():
        raise InputError(f"There is no model folder {folder}. Check the path, or make one with `sinai-spans train`.")
    if not path.exists():
        if (folder / CHECKPOINT_FOLDER).exists():
            raise InputError(f"The training in {folder} has not finished. Run it again with --resume.")
        seeds = sorted(folder.glob(SEED_FOLDERS))
        if seeds:
            raise InputError(f"{folder} holds a model for each seed. Name one, such as {seeds[0]}.")
        raise InputError(f"{folder} is not a model folder: it has no {CONFIG_FILE}.")
    stored = read_json(path)
    if isinstance(stored, dict) and "model_type" in stored and "format_version" not in stored:
        raise InputError(
            f"{folder} was not written by sinai-spans. Name a Hugging Face token classifier as hf:{folder}."
        )
    check_version(stored, FORMAT_VERSION, path)
    for adaptation in stored["adaptations"] if isinstance(stored.get("adaptations"), list) else ():
        check_version(adaptation, ADAPTATION_VERSION, path)
    try:
        return TypeAdapter(StoredConfig).validate_python(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{path} is damaged at {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from error


def read_own_config(choice: ModelChoice) -> Config | None:
    """None for a model that another library trained."""
    return None if choice.is_foreign else read_config(choice.path)


def open_scorer(choice: ModelChoice, config: Config) -> Any:
    """The folder's network: on onnxruntime if it is exported, and otherwise in torch."""
    check_weights(choice.path, config.weights)
    if not config.export:
        return network_class(config.settings).load(choice, config)
    from sinai_spans.runtime.onnx import OnnxBilstmCrf, OnnxScorer

    threads = choice.threads or core_count()
    if isinstance(config.settings, BilstmCrfSettings):
        return OnnxBilstmCrf(choice.path, config, threads, choice.device)
    return OnnxScorer(choice.path, config.export, config.settings.stages, threads, choice.device)
