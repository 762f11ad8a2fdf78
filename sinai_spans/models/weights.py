"""The hashes of a folder's weights. Damaged weights often still load, and then give wrong scores in silence."""

from collections.abc import Mapping
from pathlib import Path

from sinai_spans.errors import InputError
from sinai_spans.io.files import sha256
from sinai_spans.models.config import CHECKPOINT_FOLDER, MEMBERS_FOLDER

WEIGHT_SUFFIXES = (".onnx", ".safetensors")


def hash_weights(folder: Path) -> dict[str, str]:
    """A checkpoint is no part of the model, and an ensemble's members record their own weights."""
    files = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.suffix in WEIGHT_SUFFIXES)
    return {
        file.as_posix(): sha256(folder / file)
        for file in files
        if file.parts[0] not in (CHECKPOINT_FOLDER, MEMBERS_FOLDER) and not file.name.startswith(".")
    }


def check_weights(folder: Path, hashes: Mapping[str, str]) -> None:
    for name, recorded in hashes.items():
        path = folder / name
        if not path.is_file():
            raise InputError(f"{path} is missing. Copy the whole folder again.")
        if sha256(path) != recorded:
            raise InputError(f"{path} is damaged: it is not the file that was saved. Copy the whole folder again.")
