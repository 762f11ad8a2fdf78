"""The hashes of a model's files. Damaged weights, tokenizers and thresholds often load, and then give wrong scores."""

from collections.abc import Mapping
from pathlib import Path

from sinai_spans.errors import InputError
from sinai_spans.io.files import sha256
from sinai_spans.models.config import CHECKPOINT_FOLDER, CONFIG_FILE, MEMBERS_FOLDER, SCALARS_FOLDER

# Users may edit cards and delete logs, curves and checkpoints. An ensemble's members record their own hashes.
UNHASHED_NAMES = (CONFIG_FILE, CHECKPOINT_FOLDER, SCALARS_FOLDER, MEMBERS_FOLDER)
UNHASHED_SUFFIXES = (".md", ".log")


def model_files(folder: Path) -> list[str]:
    """List the files that a model's answers may depend on, by their paths inside its folder."""
    names = []
    for path in sorted(folder.rglob("*")):
        inner = path.relative_to(folder)
        is_hidden = any(part.startswith(".") for part in inner.parts)
        is_exempt = inner.parts[0] in UNHASHED_NAMES or inner.suffix in UNHASHED_SUFFIXES
        if path.is_file() and not is_hidden and not is_exempt:
            names.append(inner.as_posix())
    return names


def check_weights(folder: Path, hashes: Mapping[str, str]) -> None:
    """Compare a folder's files with the `hashes` that were stored with it. A file that has none is not checked.

    Raises:
        InputError: A file is missing or has changed.
    """
    for name, recorded in hashes.items():
        path = folder / name
        if not path.is_file():
            raise InputError(f"{path} is missing. Copy the whole folder again.")
        if sha256(path) != recorded:
            raise InputError(f"{path} is damaged: it is not the file that was saved. Copy the whole folder again.")
