"""The optional marks of Arabic and Hebrew. A word is the same word with them and without them."""

import re
import unicodedata

_ARABIC = "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e4\u06e7\u06e8\u06ea-\u06ed"  # with tatweel
_HEBREW = "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"
VOWEL_MARK = re.compile(f"[{_ARABIC}{_HEBREW}]")


def without_vowel_marks(word: str) -> str:
    """A hamza that was typed apart joins its letter first. A word of nothing but marks stays as it is."""
    if not VOWEL_MARK.search(word):
        return word
    return VOWEL_MARK.sub("", unicodedata.normalize("NFC", word)) or word
