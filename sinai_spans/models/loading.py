"""From a folder to a model of whichever family it holds."""

from typing import Any

from sinai_spans.errors import InputError, missing_package
from sinai_spans.models.base import Model
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, read_config
from sinai_spans.models.families import resolve
from sinai_spans.models.weights import check_weights
from sinai_spans.runtime.threads import core_count

FOREIGN_OPENER = "models.foreign:open_foreign"


def load_model(choice: ModelChoice) -> Model:
    config = read_own_config(choice)
    if choice.panel_size is not None and not (config and hasattr(config.settings, "panel_size")):
        kind = config.settings.family if config else "tagger of another library's"
        raise InputError(f"Only a rater model has a panel size, and {choice.name} is a {kind}.")
    if config and not config.export:
        config.family.require_packages()
    try:
        model: Model = resolve(config.family.opener)(choice, config) if config else resolve(FOREIGN_OPENER)(choice)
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


def read_own_config(choice: ModelChoice) -> Config | None:
    """None for a model that another library trained."""
    return None if choice.is_foreign else read_config(choice.path)


def open_scorer(choice: ModelChoice, config: Config) -> Any:
    """The folder's network: on onnxruntime if it is exported, and otherwise in torch."""
    check_weights(choice.path, config.weights)
    if not config.export:
        return resolve(config.family.network).load(choice, config)
    from sinai_spans.runtime.onnx_scorer import OnnxScorer

    return OnnxScorer(choice.path, config.export, config.settings.stages, choice.threads or core_count(), choice.device)
