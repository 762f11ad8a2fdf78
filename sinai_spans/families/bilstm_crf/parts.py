"""The frozen parts of a BiLSTM-CRF's stack, each under the setting that names it: opening, saving and loading them."""

from collections.abc import Mapping
from pathlib import Path

import torch

from sinai_spans.embeddings.frozen import FrozenEncoder
from sinai_spans.embeddings.language_model import FrozenLanguageModel
from sinai_spans.embeddings.source import Source, locate
from sinai_spans.embeddings.stack import Features
from sinai_spans.embeddings.vectors import WordVectors, open_vectors
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.models.config import Config, Origin


def open_parts(
    settings: BilstmCrfSettings, cache: Path, device: torch.device
) -> tuple[dict[str, Features], dict[str, Origin]]:
    """The pretrained parts that the settings name, in the order of their settings, and where each came from."""
    parts: dict[str, Features] = {}
    origins = {}
    for key, name in sorted(settings.encoders.items()):
        if name:
            setting = f"encoders.{key}"
            source = locate(name, setting)
            parts[setting] = FrozenEncoder(source, settings.layers, device)
            origins[setting] = Origin(name=source.label, revision=source.revision, stored=source.local)
    for key, name in sorted(settings.flair.items()):
        if name:
            setting = f"flair.{key}"
            model = FrozenLanguageModel.unpickle(name, setting, device)
            parts[setting] = model
            origins[setting] = Origin(name=Path(name).name, revision=model.digest(), stored=True)
    if settings.vectors:
        vectors = open_vectors(settings.vectors, cache)
        parts["vectors"] = vectors
        origins["vectors"] = Origin(name=Path(settings.vectors).name, revision=vectors.digest(), stored=True)
    return parts, origins


def save_parts(parts: Mapping[str, Features], folder: Path) -> None:
    """An encoder from the Hub is not copied: its origin names the revision to fetch."""
    for setting, part in parts.items():
        if isinstance(part, WordVectors):
            part.save(folder)
        elif isinstance(part, FrozenLanguageModel):
            part.save(folder / setting)
        elif part.source.local:
            part.encoder.save(folder / setting)


def load_parts(folder: Path, config: Config, device: torch.device) -> dict[str, Features]:
    parts: dict[str, Features] = {}
    for setting, origin in sorted(config.origins.items()):
        if setting == "vectors":
            parts[setting] = WordVectors.load(folder)
        elif setting.startswith("flair."):
            parts[setting] = FrozenLanguageModel.load(folder / setting, device)
        else:
            name = str((folder / setting).resolve(strict=True)) if origin.stored else origin.name
            advice = f"The tagger was trained on revision {origin.revision} of it, and needs that one."
            source = Source(name, origin.revision, origin.stored, advice)
            parts[setting] = FrozenEncoder(source, config.settings.layers, device, stored=origin.stored)
    return parts
