"""From a folder to a model of whichever family it holds."""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sinai_spans.errors import InputError, missing_package
from sinai_spans.families.table import StoredConfig, family_of, resolve
from sinai_spans.io.files import read_json
from sinai_spans.models.base import Model
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import (
    ADAPTATION_VERSION,
    CHECKPOINT_FOLDER,
    CONFIG_FILE,
    FORMAT_VERSION,
    SEED_FOLDERS,
    Config,
    check_version,
    check_weights,
)
from sinai_spans.runtime.threads import core_count

FOREIGN_OPENER = "families.foreign.model:open_foreign"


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
        family_of(config).require_packages()
    try:
        model: Model = resolve(family_of(config).opener)(choice, config) if config else resolve(FOREIGN_OPENER)(choice)
    except InputError:
        raise
    except ImportError as error:
        raise missing_package(f"The model in {choice.name}", error) from error
    except PermissionError as error:
        raise InputError(f"Cannot read the model in {choice.name}: {error}. Check its permissions.") from error
    except Exception as error:  # safetensors, torch and onnxruntime report a damaged file in many ways
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot open the model in {choice.name}: {cause}. Copy the whole folder again.") from error
    return model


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
    family = family_of(config)
    return resolve(family.exported)(choice, config) if config.export else resolve(family.network).load(choice, config)


def open_graphs(choice: ModelChoice, config: Config) -> Any:
    """An exported encoder with its head."""
    from sinai_spans.runtime.onnx import OnnxScorer

    assert config.export is not None
    return OnnxScorer(choice.path, config.export, config.settings.stages, choice.threads or core_count(), choice.device)
