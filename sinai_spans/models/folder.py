"""A model as a folder. `config.json` is written last, so a folder that has one is whole."""

from pathlib import Path

from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.files import flush, write_json, write_text
from sinai_spans.models.base import Model
from sinai_spans.models.card import model_card
from sinai_spans.models.config import CONFIG_FILE, Config, read_config
from sinai_spans.models.ensemble import MEMBERS_FOLDER, Ensemble
from sinai_spans.models.lexicon import Lexicon
from sinai_spans.models.panel_model import PanelModel
from sinai_spans.models.settings import (
    MAX_PANEL_SIZE,
    BilstmCrfSettings,
    EnsembleSettings,
    LexiconSettings,
    PanelSettings,
    RaterSettings,
    Settings,
)


def require_packages(settings: Settings) -> None:
    if isinstance(settings, BilstmCrfSettings):
        require_training_extra("A BiLSTM-CRF tagger", "torch", "flair", "transformers", "gensim")
    elif not isinstance(settings, LexiconSettings):
        require_training_extra("A transformer tagger", "torch", "transformers")


def save_model(folder: Path, model: Model, config: Config) -> None:
    model.save(folder)
    write_text(folder / "README.md", model_card(config))
    mode = (folder / "README.md").stat().st_mode
    for path in folder.rglob("*"):
        if path.is_file() and not path.name.startswith("."):
            path.chmod(mode)  # safetensors writes files that only their owner can read
            flush(path)
    write_json(folder / CONFIG_FILE, config.model_dump())


def load_model(folder: Path, *, cache: Path | None = None, panel_size: int | None = None) -> Model:
    """Open a saved model. Only with `cache` are the features of the texts that it tags kept on disk."""
    config = read_config(folder)
    if panel_size is not None and not isinstance(config.settings, PanelSettings):
        raise InputError(f"Only a rater model has a panel size, and {folder} is a {config.settings.family}.")
    if panel_size is not None and not 1 <= panel_size <= MAX_PANEL_SIZE:
        raise InputError(f"The panel size is from 1 to {MAX_PANEL_SIZE}, not {panel_size}.")
    require_packages(config.settings)
    try:
        model = _load(folder, config, cache)
    except InputError:
        raise
    except Exception as error:  # safetensors and torch report a damaged file in many ways
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot open the model in {folder}: {cause}. Copy the whole folder again.") from error
    if isinstance(model, PanelModel):
        model.panel_size = panel_size
    return model


def load_ensemble(folder: Path, settings: EnsembleSettings) -> Ensemble:
    members = {}
    for name in settings.members:
        member = load_model(folder / MEMBERS_FOLDER / name)
        if not isinstance(member, PanelModel):
            raise InputError(f"{folder / MEMBERS_FOLDER / name} is not a rater model. Copy the whole folder again.")
        members[name] = member
    return Ensemble(settings, members)


def _load(folder: Path, config: Config, cache: Path | None) -> Model:
    settings = config.settings
    if isinstance(settings, LexiconSettings):
        return Lexicon.load(folder, settings)
    if isinstance(settings, EnsembleSettings):
        return load_ensemble(folder, settings)
    if isinstance(settings, BilstmCrfSettings):
        from sinai_spans.models.bilstm_crf import BilstmCrf

        return BilstmCrf.load(folder, settings, config.origins, cache)
    if isinstance(settings, RaterSettings):
        from sinai_spans.models.rater_model import RaterModel

        return RaterModel.load(folder, settings, config.origins)
    from sinai_spans.models.word_classifier import WordClassifier

    return WordClassifier.load(folder, settings, config.origins)
