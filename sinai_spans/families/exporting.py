"""From a model folder of whichever family to its ONNX form."""

from pathlib import Path

from sinai_spans.families.table import family_of, resolve
from sinai_spans.models.config import Config, Export
from sinai_spans.models.folder import finish_folder


def export_folder(source: Path, config: Config, folder: Path) -> Export:
    folder.mkdir(parents=True)
    export: Export = resolve(family_of(config).exporter)(source, config, folder)
    config.export = export
    if config.settings.splitter == "nltk":  # `regex` gives the same words, and the base install has no NLTK
        config.settings = config.settings.model_copy(update={"splitter": "regex"})
    finish_folder(folder, config)
    return export
