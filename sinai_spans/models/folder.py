"""A model as a folder. `config.json` is written last, so a folder that has one is whole."""

from collections.abc import Collection
from pathlib import Path

from sinai_spans.io.files import flush, sha256, write_json, write_text
from sinai_spans.models.card import model_card
from sinai_spans.models.config import CONFIG_FILE, FORMAT_VERSION, Config
from sinai_spans.models.weights import model_files


def finish_folder(folder: Path, config: Config, other_files: Collection[str] = ()) -> None:
    """Make a model of a folder that holds its weights, by writing its card and its `config` with each file's hash.

    `other_files` are those that a user keeps in the folder. They get no hash, and so may change.
    """
    write_text(folder / "README.md", model_card(config))
    mode = (folder / "README.md").stat().st_mode
    for path in folder.rglob("*"):
        if path.is_file() and not path.name.startswith("."):
            path.chmod(mode)  # safetensors writes files that only their owner can read
            flush(path)
    config.weights = {name: sha256(folder / name) for name in model_files(folder) if name not in other_files}
    write_json(folder / CONFIG_FILE, config.model_dump() | {"format_version": FORMAT_VERSION})
