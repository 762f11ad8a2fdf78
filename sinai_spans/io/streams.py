"""Bytes as text, a piece at a time."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.encodings import BYTE_ORDER_MARKS, NAMES, codec_named, detect_encoding
from sinai_spans.io.files import read_bytes
from sinai_spans.io.limits import MAX_ROW
from sinai_spans.io.peeking import HEAD_BYTES
from sinai_spans.io.spellings import Spellings

log = logging.getLogger(__name__)
SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


class Damaged(str):
    """Text that could not be read, with the cause."""

    cause = "the bytes are not valid text. Save the file as UTF-8, or give its --encoding"


class Overlong(Damaged):
    cause = f"it is longer than the limit of {MAX_ROW:,} characters for a row"


class TextStream:
    """Line ends stay as they are. `head` is the text's beginning, to tell its format by.

    Unless `encoding` or a byte order mark names the encoding, `sample` shows it, or else the first bytes beyond ASCII.
    With `verbatim`, `encode` gives back exactly the bytes that were read, and the text may hold `spellings`' stand-ins.
    """

    def __init__(
        self, file: IO[bytes], source: str, encoding: str | None = None, sample: bytes = b"", *, verbatim: bool = False
    ) -> None:
        head = file.read(HEAD_BYTES)
        self.source = source
        self.spellings = Spellings()
        self._mark = next((mark for mark in BYTE_ORDER_MARKS if head.startswith(mark)), b"")
        named = BYTE_ORDER_MARKS.get(self._mark) or (codec_named(encoding) if encoding else None)
        if not _is_wide(named) and _is_binary(head):
            raise InputError(f"{source} is not text, or is UTF-16 with no byte order mark. Save it as UTF-8.")
        self._decoder = _Decoder(file, source, named, self.spellings if verbatim else None)
        self._decoder.choose(sample)
        self.head = self._decoder.feed(head.removeprefix(self._mark))
        self._text = io.TextIOWrapper(io.BufferedReader(self._decoder), "utf-8", "surrogatepass", newline="")

    @property
    def is_from_windows(self) -> bool:
        """Whether it has a byte order mark or a Windows encoding, as the files that Excel saves do."""
        return bool(self._mark) or self._decoder.encoding not in (None, "utf-8")

    def lines(self) -> Iterator[str]:
        for line in iter(lambda: self._text.readline(MAX_ROW + 1), ""):
            if len(line) <= MAX_ROW:
                yield line if line.isascii() or not SURROGATE.search(line) else Damaged(line)
                continue
            yield Overlong(line[:HEAD_BYTES])
            while line and not line.endswith(("\n", "\r")):
                line = self._text.readline(MAX_ROW)

    def read(self, size: int) -> str:
        return self._text.read(size)

    def checked_lines(self) -> Iterator[str]:
        for number, line in enumerate(self.lines(), 1):
            if isinstance(line, Damaged):
                raise InputError(f"{self.source}, line {number}: {line.cause}.")
            yield line

    def encode(self, text: str, is_first: bool) -> bytes:
        """A piece of text as this file would hold it."""
        encoding = self._decoder.encoding or "utf-8"
        try:
            return self._mark * is_first + self.spellings.encode(text, encoding, _keeping_damage(encoding))
        except UnicodeEncodeError as error:
            character = excerpt(error.object[error.start])
            name = NAMES.get(encoding, encoding)
            raise InputError(f"{self.source} is in {name}, which has no {character}. Mask with another.") from None


def _is_wide(encoding: str | None) -> bool:
    return (encoding or "").startswith(("utf-16", "utf-32"))


def _keeping_damage(encoding: str) -> str:
    """The error handler that turns bad bytes into lone surrogates, which mark a row as damaged, and back."""
    return "surrogatepass" if _is_wide(encoding) else "surrogateescape"


def _is_binary(head: bytes) -> bool:
    """Comments do hold control characters, so a few are not enough, nor many where the rest is sound UTF-8."""
    if head[:200].count(0) > len(head[:200]) / 4:
        return True
    is_unsound = 0 in head or "\ufffd" in head.decode(errors="replace")[:-1]
    return is_unsound and len(_CONTROL.findall(head)) > max(len(head) / 20, 4)


class _Decoder(io.RawIOBase):
    """A file in any encoding, as UTF-8. The choice of encoding waits for as long as the text is ASCII."""

    def __init__(self, file: IO[bytes], source: str, encoding: str | None, spellings: Spellings | None) -> None:
        self._file = file
        self._source = source
        self._spellings = spellings
        self._ready = io.BytesIO()
        self._use(encoding)

    def _use(self, encoding: str | None) -> None:
        self.encoding = encoding
        codec = encoding or "ascii"
        self._codec = codecs.getincrementaldecoder(codec)(_keeping_damage(codec))

    def choose(self, block: bytes) -> None:
        if self.encoding is not None or block.isascii():
            return
        encoding = detect_encoding(block, self._source)
        self._use(encoding)
        if encoding in NAMES:
            log.warning(
                "%s is not UTF-8, so it is read as %s. If that is wrong, save it as UTF-8 or give --encoding.",
                self._source,
                NAMES[encoding],
            )

    def feed(self, block: bytes, *, final: bool = False) -> str:
        self.choose(block)
        held_back = self._codec.getstate()[0]  # the start of a character that the last block cut
        try:
            text = self._codec.decode(block, final)
        except UnicodeError as error:
            problem = "ends in the middle of a character" if final else f"is not valid {self.encoding}"
            raise InputError(f"{self._source} {problem}. Use a whole copy.") from error
        text = self._as_spelt(text, held_back + block)
        self._ready = io.BytesIO(text.encode("utf-8", "surrogatepass"))
        return text

    def _as_spelt(self, text: str, data: bytes) -> str:
        if self._spellings is None or self.encoding is None:
            return text
        decoded = data.removesuffix(self._codec.getstate()[0])
        try:
            return self._spellings.with_stand_ins(text, decoded, self.encoding, _keeping_damage(self.encoding))
        except ValueError as error:
            raise InputError(
                f"--verbatim cannot keep the bytes of {self._source}: {error}. Save it as UTF-8."
            ) from None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._ready.readinto(buffer)
        while not count:
            block = self._file.read(HEAD_BYTES)
            if not self.feed(block, final=not block) and not block:
                break
            count = self._ready.readinto(buffer)
        return count


def encodable(text: str) -> str:
    """A lone surrogate, which JSON can hold and UTF-8 cannot, becomes U+FFFD. Offsets still hold."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def decode(data: bytes, source: str) -> str:
    return "".join(TextStream(io.BytesIO(data), source).checked_lines())


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))
