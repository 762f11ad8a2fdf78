"""Which encoding a file has: the one that its byte order mark or the user names, or else chardet's choice."""

import codecs
import re
from collections import defaultdict

from sinai_spans.errors import InputError, excerpt

BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
NAMES = {"cp1252": "Windows-1252", "cp1251": "Windows-1251", "cp932": "Shift JIS", "gb18030": "GB18030"}
# How likely each is beforehand. With even odds, chardet takes a file whose only accent is in "Café" for Russian.
ODDS = {"utf-8": 4, "cp1252": 4, "cp1251": 1, "cp932": 1, "gb18030": 1}
MAX_SAMPLES = 50
_LINE_OR_STRING = re.compile(rb'[^\x00-\x1f"]+[\r\n\t"]?')


def detect_encoding(block: bytes) -> str:
    """Lines are judged one by one, so that a damaged line does not change how all the others are read."""
    import chardet

    scores = defaultdict[str, float](float, {"utf-8": 0})
    for sample in [line for line in _LINE_OR_STRING.findall(block) if not line.isascii()][:MAX_SAMPLES]:
        for guess in chardet.detect_all(sample, ignore_threshold=True, include_encodings=ODDS, compat_names=False):
            if name := guess["encoding"]:
                scores[name] += guess["confidence"] * ODDS[name]
    return max(scores, key=scores.__getitem__)


def codec_named(name: str) -> str:
    """The codec for a name that a user typed, without any byte order mark of its own."""
    try:
        "".encode(name)  # which refuses codecs that are not for text, such as base64
    except (LookupError, ValueError):
        raise InputError(f"Unknown encoding {excerpt(name)}. Use a name such as utf-8, cp1250 or big5.") from None
    codec = codecs.lookup(name).name
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(codec, codec)
