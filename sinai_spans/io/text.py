"""Bytes as text, a piece at a time, in the encoding that the byte order mark or the user names, or else chardet.

Shift JIS and Big5 can spell some characters in two ways, and these are kept as the file spelt them.

Python decodes both spellings to one character, and encodes that in one way only. So where every byte must be kept, the
other spelling is read as a stand-in from Unicode's last private plane, which these encodings do not reach.
"""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.bytes import HEAD_BYTES
from sinai_spans.io.files import MAX_ROW, read_bytes

log = logging.getLogger(__name__)
SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")

BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# The encodings that Windows saves text in, in any country, with the names that people know them by.
NAMES = {
    **{f"cp{page}": f"Windows-{page}" for page in (874, *range(1250, 1259))},
    "cp932": "Shift JIS",
    "cp949": "EUC-KR",
    "gb18030": "GB18030",
    "big5hkscs": "Big5",
    "euc_jis_2004": "EUC-JP",
    "koi8-r": "KOI8-R",
}
WESTERN = "cp1252"
LATIN = (WESTERN, "cp1250", "cp1254", "cp1257", "cp1258")
MIN_CONFIDENCE = 0.03  # chardet's confidence is low for a few words, even where it is right
MIN_LEAD = 1.05  # how many times as confident it must be of its reading as of any other
_RUN_BEYOND_ASCII = re.compile(rb"[\x80-\xff]{2}")
_LINE_OR_STRING = re.compile(rb'[^\r\n"]+[\r\n"]?')

FIRST_STAND_IN = 0x100000
MAX_CHARACTER_BYTES = 4
HEAD_LINES = 22  # which hold a table's header under the longest title
_STAND_IN = re.compile("([\U00100000-\U0010fffd])")


def detect_encoding(sample: bytes, source: str) -> str:
    """Name the codec of a file that has no byte order mark, from a `sample` of it that is not all ASCII.

    Raises:
        InputError: chardet is unsure. The message names `source` and asks for `--encoding`.
    """
    if _is_mostly_utf8(sample):
        return "utf-8"
    import chardet

    # Ids, dates and English rows say nothing about the encoding, and would lower every confidence.
    evidence = b"".join(piece for piece in _LINE_OR_STRING.findall(sample) if not piece.isascii())
    candidates = NAMES if _RUN_BEYOND_ASCII.search(evidence) else LATIN  # or the Italian "è" would be a Russian word
    guesses = chardet.detect_all(evidence, ignore_threshold=True, include_encodings=candidates, compat_names=False)
    confidence = guesses[0]["confidence"]
    likeliest = [guess["encoding"] or "ascii" for guess in guesses if MIN_LEAD * guess["confidence"] >= confidence]
    readings = {evidence.decode(encoding, "replace") for encoding in likeliest}
    is_sure = len(readings) == 1 and confidence >= MIN_CONFIDENCE
    is_stray_accent = confidence < MIN_CONFIDENCE  # as in an English file with one "café"
    if evidence.decode(WESTERN, "replace") in readings and (is_sure or is_stray_accent):
        return WESTERN
    if is_sure:
        return likeliest[0]
    raise InputError(
        f"{source} is not UTF-8, and its text does not show which encoding it has. "
        "Save it as UTF-8, or give --encoding, such as --encoding cp1252 for a Western European language."
    )


def _is_mostly_utf8(sample: bytes) -> bool:
    """A few damaged bytes make bad rows, and must not change how all the other rows are read."""
    text = sample.decode("utf-8", "replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    damaged = text.count("\ufffd") - sample.count("\ufffd".encode())
    return 2 * damaged <= beyond_ascii


def codec_named(name: str) -> str:
    """The codec for a name that a user typed, without any byte order mark of its own."""
    try:
        "".encode(name)  # which refuses codecs that are not for text, such as base64
    except (LookupError, ValueError):
        raise InputError(f"Unknown encoding {excerpt(name)}. Use a name such as utf-8, cp1250 or big5.") from None
    codec = codecs.lookup(name).name
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(codec, codec)


class Spellings:
    """The unusual spellings that one file has shown so far."""

    def __init__(self) -> None:
        self._stand_in_by_bytes: dict[bytes, str] = {}
        self._bytes_by_stand_in: dict[str, bytes] = {}
        self._character_by_stand_in: dict[int, str] = {}

    def __bool__(self) -> bool:
        return bool(self._stand_in_by_bytes)

    def with_stand_ins(self, text: str, data: bytes, encoding: str, errors: str) -> str:
        """Give `text`, which was decoded from `data`, a stand-in for each character that would encode to other bytes.

        Raises:
            ValueError: The encoding does not spell its characters one by one.
        """
        if text.encode(encoding, errors) == data:
            return text
        characters = []
        position = 0
        for character in text:
            usual = character.encode(encoding, errors)
            if data.startswith(usual, position):
                characters.append(character)
                position += len(usual)
            else:
                spelling = _spelling_of(character, data[position : position + MAX_CHARACTER_BYTES], encoding)
                characters.append(self._stand_in(character, spelling))
                position += len(spelling)
        return "".join(characters)

    def plain(self, text: str) -> str:
        """Put the real characters in place of their stand-ins. Every offset still holds."""
        return text.translate(self._character_by_stand_in)

    def encode(self, text: str, encoding: str, errors: str) -> bytes:
        """Encode a text, with the file's own bytes in place of each stand-in."""
        pieces = _STAND_IN.split(text) if self else [text]
        return b"".join(self._bytes_by_stand_in.get(piece) or piece.encode(encoding, errors) for piece in pieces)

    def _stand_in(self, character: str, spelling: bytes) -> str:
        if spelling not in self._stand_in_by_bytes:
            stand_in = chr(FIRST_STAND_IN + len(self._stand_in_by_bytes))
            self._stand_in_by_bytes[spelling] = stand_in
            self._bytes_by_stand_in[stand_in] = spelling
            self._character_by_stand_in[ord(stand_in)] = character
        return self._stand_in_by_bytes[spelling]


def _spelling_of(character: str, following: bytes, encoding: str) -> bytes:
    for length in range(1, len(following) + 1):
        if following[:length].decode(encoding, "replace") == character:
            return following[:length]
    raise ValueError(f"{encoding} does not spell its characters one by one")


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
        head = _read_head(file)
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


def _read_head(file: IO[bytes]) -> bytes:
    """Read one block, or more where the first lines are long. A pipe is waited on only for its first line."""
    head = bytearray()
    lines = 0
    while len(head) <= MAX_ROW:
        block = file.read(HEAD_BYTES)
        head += block
        lines += max(block.count(b"\n"), block.count(b"\r"))
        is_paused = len(block) < HEAD_BYTES and (len(head) < HEAD_BYTES or block.endswith(b"\n"))
        if not block or lines >= HEAD_LINES or (lines and is_paused):
            break
    return bytes(head)


class HeldText:
    """Lines that wait to be written back with a row, such as the blank ones above it. They count as a row does."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._text = io.StringIO(newline="")

    def add(self, line: str) -> None:
        self._text.write(line)
        if self._text.tell() > MAX_ROW:
            raise InputError(f"{self._source} has over {MAX_ROW:,} characters between two posts. Delete blank lines.")

    def take(self) -> str:
        text = self._text.getvalue()
        if text:
            self._text = io.StringIO(newline="")
        return text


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
