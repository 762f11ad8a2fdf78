"""The families of models: the settings of each, and the network that those settings belong to."""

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
