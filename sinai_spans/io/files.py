"""Reading and writing files so that a failure loses nothing, and no output replaces an input.

`docs/files.md` states the limits on input.
"""

import hashlib
import json
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sinai_spans.errors import InputError

MAX_POST = 2**20  # characters
MAX_ROW = 2**24  # characters of one row, line or JSON record
MAX_JSON_DEPTH = 64
MAX_XLSX_BYTES = 200 * 2**20  # unpacked

# People keep reports and predictions beside a model, so of its folder only such files count as input.
_MODEL_SUFFIXES = (".json", ".onnx", ".safetensors", ".bin", ".model", ".codes", ".md")
_MODEL_NAMES = ("vocab.txt", "merges.txt")


def as_paths(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[Path]:
    """A list of paths, from one or several, with `~` expanded."""
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [Path(path).expanduser() for path in several]


def writable(path: Path) -> Path:
    """Where a file of this name really goes, with its folder made."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Name a file to write.")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` in one step, if the block succeeds."""
    path = writable(path)
    scratch = scratch or path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    with naming(path, scratch):
        try:
            yield scratch
            flush(scratch)
            if path.exists():
                shutil.copymode(path, scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def naming(path: Path | str, scratch: Path | None = None) -> Iterator[None]:
    """A failed write, such as to a full disk, names `path`. The system would name no file, or only `scratch`."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (error.filename is not None and str(error.filename) != str(scratch)):
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
    except Exception as error:  # safetensors and tokenizers pass the system's error on as text alone
        stated = re.search(r"\(os error (\d+)\)", str(error))
        if isinstance(error, InputError) or not stated:
            raise
        raise OSError(int(stated[1]), os.strerror(int(stated[1])), str(path)) from error


def beside(output: Path, kind: str) -> Path:
    """The path of a hidden file that belongs to an output, such as `.out.csv.journal`."""
    return output.with_name(f".{output.name}.{kind}")


@contextmanager
def sole_writer(output: Path) -> Iterator[None]:
    """Lock an output for the block. Raises `InputError` if another job holds it."""
    from filelock import FileLock, Timeout

    output.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(beside(output, "lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"Another job is writing {output}. Wait for it, or stop it.") from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


@contextmanager
def new_folder(output: Path, *, resumable: bool = False) -> Iterator[Path]:
    """Claim an empty or new folder, and yield a hidden path that becomes it in one step, if the block succeeds.

    The block makes the folder. What a stopped or killed run has left there is removed, unless the work is `resumable`.

    Raises:
        InputError: `output` holds something, or another job is writing it.
    """
    target = output.resolve()
    scratch = beside(target, "part")
    with sole_writer(target), naming(output):
        if not resumable:
            shutil.rmtree(scratch, ignore_errors=True)
        _require_free(output)
        try:
            yield scratch
            _require_free(output)
            if target.is_dir():
                target.rmdir()  # Windows would refuse to replace it.
            scratch.replace(target)
        finally:
            if not resumable:
                shutil.rmtree(scratch, ignore_errors=True)


def _require_free(output: Path) -> None:
    if output.is_file() or any(output.glob("*")):
        raise InputError(f"{output} is in use. Choose an empty or new folder for --output.")


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode("utf-8"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Restore it from a whole copy.") from error


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
