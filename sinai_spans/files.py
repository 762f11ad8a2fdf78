"""Reading and writing files so that a failure loses nothing."""

import codecs
import hashlib
import json
import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sinai_spans.errors import InputError

log = logging.getLogger(__name__)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` in one step, if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Name a file to write.")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield scratch
        flush(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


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


def decode(data: bytes, source: str) -> str:
    """Decode UTF-8, UTF-16 with a byte order mark, or Windows-1252. Line ends stay as they are."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not utf16 and data[:200].count(0) > len(data[:200]) / 4:
        raise InputError(f"{source} is not text, or is UTF-16 with no byte order mark. Save it as UTF-8.")
    try:
        return data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        refusal = InputError(f"{source}, line {line}: the bytes are not valid text. Save the file as UTF-8.")
        # Any valid multi-byte character marks damaged UTF-8, which Windows-1252 would garble and shift.
        if utf16 or not data.decode("utf-8", "ignore").isascii():
            raise refusal from error
        try:
            text = data.decode("cp1252")
        except UnicodeDecodeError:
            raise refusal from error
        log.warning("%s is not UTF-8 (line %d), so it is read as Windows-1252.", source, line)
        return text


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
