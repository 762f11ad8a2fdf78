"""Bytes as text, a piece at a time, in the encoding that the byte order mark or the user names, or else chardet.

Shift JIS and Big5 can spell some characters in two ways. Python decodes both spellings to one character, and encodes
that in one way only. So where every byte must be kept, the other spelling is read as a stand-in from Unicode's last
private plane, which these encodings do not reach.
"""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.bytes import BLOCK_BYTES, as_file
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
_STAND_IN = re.compile("([\U00100000-\U0010fffd])")


def detect_encoding(sample: bytes, source: str) -> str:
    """Name the codec of a file that has no byte order mark, from a `sample` of it that is not all ASCII.

    Raises:
        InputError: chardet is unsure. The message names `source` and asks for `--encoding`.
    """
    text = sample.decode("utf-8", "replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    damaged = text.count("\ufffd") - sample.count("\ufffd".encode())
    if 2 * damaged <= beyond_ascii:  # A few damaged bytes make bad rows, and must not change how the others are read.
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


def codec_named(name: str) -> str:
    """The codec for a name that a user typed, without any byte order mark of its own."""
    try:
        "".encode(name)  # which refuses codecs that are not for text, such as base64
    except (LookupError, ValueError):
        raise InputError(f"Unknown encoding {excerpt(name)}. Use a name such as utf-8, cp1250 or big5.") from None
    codec = codecs.lookup(name).name
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(codec, codec)


class Damaged(str):
    """Text that could not be read, with the cause."""

    cause = "the bytes are not valid text. Save the file as UTF-8, or give its --encoding"


class Overlong(Damaged):
    cause = f"it is longer than the limit of {MAX_ROW:,} characters for a row"


class TextStream:
    """The text of some blocks of bytes, with its line ends as they are. `head` is the first block's.

    Unless `encoding` or a byte order mark names the encoding, `sample` shows it, or else the first bytes beyond ASCII.
    With `verbatim`, the text may hold stand-ins, so that `encode` gives back exactly the bytes that were read.
    """

    def __init__(
        self, blocks: Iterator[bytes], source: str, encoding: str = "", sample: bytes = b"", *, verbatim: bool = False
    ) -> None:
        head = next(blocks)
        self.source = source
        self.stand_ins: dict[bytes, str] = {}  # by the spelling that each stands for
        self._mark = next((mark for mark in BYTE_ORDER_MARKS if head.startswith(mark)), b"")
        self._encoding = BYTE_ORDER_MARKS.get(self._mark) or (codec_named(encoding) if encoding else "")
        is_wide = self._encoding.startswith(("utf-16", "utf-32"))
        if not is_wide and _is_binary(head):
            raise InputError(f"{source} is not text, or is UTF-16 with no byte order mark. Save it as UTF-8.")
        # Bad bytes become lone surrogates, which mark a row as damaged.
        self._errors = "surrogatepass" if is_wide else "surrogateescape"
        self._choose_encoding(sample)
        pieces = self._decoded(chain([head.removeprefix(self._mark)], blocks, [b""]), verbatim)
        self.head = next(pieces)
        in_utf8 = (piece.encode("utf-8", "surrogatepass") for piece in chain([self.head], pieces))
        self._text = io.TextIOWrapper(as_file(in_utf8), "utf-8", "surrogatepass", newline="")
        self.read = self._text.read

    @property
    def is_from_windows(self) -> bool:
        """Whether it has a byte order mark or a Windows encoding, as the files that Excel saves do."""
        return bool(self._mark) or self._encoding not in ("", "utf-8")

    def lines(self) -> Iterator[str]:
        """Each line with its ending. One that cannot be read is `Damaged`."""
        for line in iter(lambda: self._text.readline(MAX_ROW + 1), ""):
            if len(line) <= MAX_ROW:
                yield line if line.isascii() or not SURROGATE.search(line) else Damaged(line)
                continue
            yield Overlong(line[:BLOCK_BYTES])
            while line and not line.endswith(("\n", "\r")):
                line = self._text.readline(MAX_ROW)

    def checked_lines(self) -> Iterator[str]:
        for number, line in enumerate(self.lines(), 1):
            if isinstance(line, Damaged):
                raise InputError(f"{self.source}, line {number}: {line.cause}.")
            yield line

    def encode(self, text: str, is_first: bool) -> bytes:
        """A piece of text as this file would hold it."""
        encoding = self._encoding or "utf-8"
        spellings = {stand_in: spelling for spelling, stand_in in self.stand_ins.items()}
        pieces = _STAND_IN.split(text)
        try:
            encoded = b"".join(spellings.get(piece) or piece.encode(encoding, self._errors) for piece in pieces)
        except UnicodeEncodeError as error:
            character = excerpt(error.object[error.start])
            name = NAMES.get(encoding, encoding)
            raise InputError(f"{self.source} is in {name}, which has no {character}. Mask with another.") from None
        return self._mark * is_first + encoded

    def plain(self, text: str) -> str:
        """Put the real characters in place of their stand-ins. Every offset still holds."""
        for spelling, stand_in in self.stand_ins.items():
            text = text.replace(stand_in, spelling.decode(self._encoding))
        return text

    def _choose_encoding(self, block: bytes) -> None:
        """The choice waits for as long as the text is ASCII."""
        if not (self._encoding or block.isascii()):
            self._encoding = detect_encoding(block, self.source)
            if self._encoding in NAMES:
                message = "%s is not UTF-8, so it is read as %s. If that is wrong, save it as UTF-8 or give --encoding."
                log.warning(message, self.source, NAMES[self._encoding])

    def _decoded(self, blocks: Iterator[bytes], verbatim: bool) -> Iterator[str]:
        decoder = None
        for block in blocks:
            self._choose_encoding(block)
            if not self._encoding:
                yield block.decode("ascii")
                continue
            decoder = decoder or codecs.getincrementaldecoder(self._encoding)(self._errors)
            data = decoder.getstate()[0] + block  # with the start of a character that the last block cut
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeError as error:
                problem = f"is not valid {self._encoding}" if block else "ends in the middle of a character"
                raise InputError(f"{self.source} {problem}. Use a whole copy.") from error
            yield self._as_spelt(text, data.removesuffix(decoder.getstate()[0])) if verbatim else text

    def _as_spelt(self, text: str, data: bytes) -> str:
        """Give `text`, the decoded `data`, a stand-in for each character that would encode to other bytes."""
        encoding = self._encoding
        characters = []
        position = 0
        try:
            if text.encode(encoding, self._errors) == data:
                return text
            for character in text:
                spelling = character.encode(encoding, self._errors)
                if not data.startswith(spelling, position):
                    following = (data[position : position + length] for length in range(1, 5))
                    spelling = next(each for each in following if each.decode(encoding, "replace") == character)
                    character = self.stand_ins.setdefault(spelling, chr(FIRST_STAND_IN + len(self.stand_ins)))
                characters.append(character)
                position += len(spelling)
        except (UnicodeError, StopIteration):  # The encoding does not spell its characters one by one.
            raise InputError(f"--verbatim cannot keep the bytes of {self.source}. Save it as UTF-8.") from None
        return "".join(characters)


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


def _is_binary(head: bytes) -> bool:
    """Comments do hold control characters, so a few are not enough, nor many where the rest is sound UTF-8."""
    if head[:200].count(0) > len(head[:200]) / 4:
        return True
    is_unsound = 0 in head or "\ufffd" in head.decode(errors="replace")[:-1]
    return is_unsound and len(_CONTROL.findall(head)) > max(len(head) / 20, 4)


def encodable(text: str) -> str:
    """A lone surrogate, which JSON can hold and UTF-8 cannot, becomes U+FFFD. Offsets still hold."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def decode(data: bytes, source: str) -> str:
    return "".join(TextStream(iter([data]), source).checked_lines())


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))
