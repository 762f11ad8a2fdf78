"""No output may replace an input, under any of its names."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from sinai_spans.errors import InputError

# People keep reports and predictions beside a model, so of its folder only such files count as input.
_MODEL_SUFFIXES = (".json", ".onnx", ".safetensors", ".bin", ".model", ".codes", ".md")
_MODEL_NAMES = ("vocab.txt", "merges.txt")


def protect(output: Path | None, *inputs: Path | None) -> None:
    """Check that writing `output` would replace none of the `inputs`, which are files, folders, or `-` for stdin.

    Raises:
        InputError: It would.
    """
    if output is None or not output.is_file():
        return
    for source in filter(None, inputs):
        if any(_is_same(output, file) for file in _files_of(source)):
            raise InputError(f"{output} is also an input, and writing would replace it. Choose another name.")


def _files_of(source: Path) -> Iterator[Path]:
    if not source.is_dir():
        yield source
        return
    is_model = any((source / name).is_file() for name in ("config.json", "seeds.json"))
    for file in source.rglob("*"):
        if not is_model or file.suffix in _MODEL_SUFFIXES or file.name in _MODEL_NAMES:
            yield file


def _is_same(output: Path, source: Path) -> bool:
    try:
        status = os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
        return os.path.samestat(output.stat(), status)
    except OSError:
        return False
