"""From a folder to a model of whichever family it holds."""

from pathlib import Path

from sinai_spans.errors import InputError
from sinai_spans.models.base import Model
from sinai_spans.models.config import Config, read_config
from sinai_spans.models.ensemble import MEMBERS_FOLDER, Ensemble
from sinai_spans.models.folder import require_packages
from sinai_spans.models.lexicon import Lexicon
from sinai_spans.models.rater_model import PanelModel
from sinai_spans.models.settings import (
    MAX_PANEL_SIZE,
    BilstmCrfSettings,
    EnsembleSettings,
    LexiconSettings,
    ModeratorSettings,
    PanelSettings,
    RaterSettings,
)
from sinai_spans.runtime.exported import ExportedClassifier, open_exported
from sinai_spans.runtime.threads import core_count


def load_model(
    folder: Path, *, cache: Path | None = None, panel_size: int | None = None, threads: int | None = None
) -> Model:
    """Open a saved model. Only with `cache` are the features of the texts that it tags kept on disk."""
    config = read_config(folder)
    if panel_size is not None and not isinstance(config.settings, PanelSettings):
        raise InputError(f"Only a rater model has a panel size, and {folder} is a {config.settings.family}.")
    if panel_size is not None and not 1 <= panel_size <= MAX_PANEL_SIZE:
        raise InputError(f"The panel size is from 1 to {MAX_PANEL_SIZE}, not {panel_size}.")
    if threads is not None and threads < 1:
        raise InputError(f"The number of threads is 1 or more, not {threads}.")
    if not config.export:
        require_packages(config.settings)
    try:
        model = _load(folder, config, cache)
    except InputError:
        raise
    except Exception as error:  # safetensors, torch and onnxruntime report a damaged file in many ways
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot open the model in {folder}: {cause}. Copy the whole folder again.") from error
    if isinstance(model, PanelModel):
        model.panel_size = panel_size
    if config.export and isinstance(model, PanelModel | ExportedClassifier):
        model.threads = threads or core_count()
    return model


def load_ensemble(folder: Path, settings: EnsembleSettings) -> Ensemble:
    members = []
    for name in settings.members:
        member = load_model(folder / MEMBERS_FOLDER / name)
        if not isinstance(member, PanelModel):
            raise InputError(f"{folder / MEMBERS_FOLDER / name} is not a rater model. Copy the whole folder again.")
        members.append(member)
    return Ensemble(settings, members)


def _load(folder: Path, config: Config, cache: Path | None) -> Model:
    settings = config.settings
    if isinstance(settings, LexiconSettings):
        return Lexicon.load(folder, settings)
    if isinstance(settings, EnsembleSettings):
        return load_ensemble(folder, settings)
    if config.export:
        return open_exported(folder, settings, config.export)
    if isinstance(settings, BilstmCrfSettings):
        from sinai_spans.networks.bilstm_crf import BilstmCrf

        return BilstmCrf.load(folder, settings, config.origins, cache)
    if isinstance(settings, ModeratorSettings):
        from sinai_spans.networks.moderator import Moderator

        return Moderator.load(folder, settings, config.origins)
    if isinstance(settings, RaterSettings):
        from sinai_spans.networks.raters import RaterModel

        return RaterModel.load(folder, settings, config.origins)
    from sinai_spans.networks.word_classifier import WordClassifier

    return WordClassifier.load(folder, settings, config.origins)
