"""Which encoding a file has: the one that its byte order mark or the user names, or else chardet's choice."""

import codecs
import re

from sinai_spans.errors import InputError, excerpt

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
