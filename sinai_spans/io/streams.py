"""Bytes as text, a piece at a time: UTF-8, UTF-16 with a byte order mark, or Windows-1252."""

import codecs
import io
import logging
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from sinai_spans.errors import InputError
from sinai_spans.io.files import read_bytes
from sinai_spans.io.limits import MAX_ROW

log = logging.getLogger(__name__)
HEAD_BYTES = 2**16
SURROGATE = re.compile("[\ud800-\udfff]")
_VALID_BEYOND_ASCII = re.compile("[^\x00-\x7f\udc80-\udcff]")


class Damaged(str):
    """Text that could not be read, with the cause."""

    cause = "the bytes are not valid text. Save the file as UTF-8"


class Overlong(Damaged):
    cause = f"it is longer than the limit of {MAX_ROW:,} characters for a row"


class _Rejoined(io.RawIOBase):
    def __init__(self, head: bytes, rest: IO[bytes], source: str, limit: int | None) -> None:
        self._head, self._rest, self._source, self._limit, self._count = io.BytesIO(head), rest, source, limit, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or _read(self._rest, len(buffer), self._source)
        self._count += len(data)
        if self._limit and self._count > self._limit:
            raise InputError(f"{self._source} unpacks to over {self._limit // 2**20} MB. Split it.")
        buffer[: len(data)] = data
        return len(data)


def peek(file: IO[bytes], source: str, limit: int | None = None) -> tuple[bytes, IO[bytes]]:
    """The first bytes of a file that may be a pipe, and the whole file to read, up to `limit` bytes."""
    head = _read(file, HEAD_BYTES, source)
    return head, io.BufferedReader(_Rejoined(head, file, source, limit))


def _read(file: IO[bytes], size: int, source: str) -> bytes:
    try:
        return file.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {source}: {error}. Use a whole copy of the file.") from error


class TextStream:
    """Line ends stay as they are. `head` is the text's beginning, to tell its format by."""

    def __init__(self, file: IO[bytes], source: str, limit: int | None = None) -> None:
        head, file = peek(file, source, limit)
        utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if not utf16 and head[:200].count(0) > len(head[:200]) / 4:
            raise InputError(f"{source} is not text, or is UTF-16 with no byte order mark. Save it as UTF-8.")
        self.source, self.has_bom = source, utf16 or head.startswith(codecs.BOM_UTF8)
        encoding, errors = ("utf-16", "surrogatepass") if utf16 else ("utf-8-sig", "surrogateescape")
        self._text = io.TextIOWrapper(file, encoding, errors, newline="")
        self._windows: bool | None = False if self.has_bom else None  # undecided while the text is ASCII
        self.head = self._mend(codecs.getincrementaldecoder(encoding)(errors).decode(head))

    def lines(self) -> Iterator[str]:
        while line := self._take(self._text.readline, MAX_ROW + 1):
            if len(line) <= MAX_ROW:
                yield line
                continue
            yield Overlong(line[:HEAD_BYTES])
            while line and not line.endswith(("\n", "\r")):
                line = self._take(self._text.readline, MAX_ROW)

    def read(self, size: int) -> str:
        return self._take(self._text.read, size)

    def checked_lines(self) -> Iterator[str]:
        for number, line in enumerate(self.lines(), 1):
            if isinstance(line, Damaged):
                raise InputError(f"{self.source}, line {number}: {line.cause}.")
            yield line

    def _take(self, read: Callable[[int], str], size: int) -> str:
        try:
            return self._mend(read(size))
        except UnicodeDecodeError as error:
            raise InputError(f"{self.source} ends in the middle of a character. Use a whole copy.") from error

    def _mend(self, text: str) -> str:
        if text.isascii():
            return text
        if self._windows is None:
            # Valid multi-byte characters mark damaged UTF-8, which Windows-1252 would garble and shift.
            sample = text[: 2**20]
            self._windows = len(SURROGATE.findall(sample)) > 4 * len(_VALID_BEYOND_ASCII.findall(sample))
            if self._windows:
                log.warning("%s is not UTF-8, so it is read as Windows-1252.", self.source)
        if self._windows:
            text = text.encode("utf-8", "surrogateescape").decode("cp1252", "surrogateescape")
        return Damaged(text) if SURROGATE.search(text) else text


def encodable(text: str) -> str:
    """A lone surrogate, which JSON can hold and UTF-8 cannot, becomes U+FFFD. Offsets still hold."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def decode(data: bytes, source: str) -> str:
    return "".join(TextStream(io.BytesIO(data), source).checked_lines())


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))
