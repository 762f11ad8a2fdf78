"""A model as a folder. `config.json` is written last, so a folder that has one is whole."""

from pathlib import Path

from sinai_spans.io.files import flush, write_json, write_text
from sinai_spans.models.card import model_card
from sinai_spans.models.config import CONFIG_FILE, FORMAT_VERSION, Config
from sinai_spans.models.weights import hash_weights


def finish_folder(folder: Path, config: Config) -> None:
    """Make a model of a folder that holds its weights."""
    write_text(folder / "README.md", model_card(config))
    mode = (folder / "README.md").stat().st_mode
    for path in folder.rglob("*"):
        if path.is_file() and not path.name.startswith("."):
            path.chmod(mode)  # safetensors writes files that only their owner can read
            flush(path)
    config.weights = hash_weights(folder)
    write_json(folder / CONFIG_FILE, config.model_dump() | {"format_version": FORMAT_VERSION})
