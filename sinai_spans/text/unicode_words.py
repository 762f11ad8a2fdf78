"""The pattern of the `unicode` splitter, which finds words in any script by their characters' Unicode properties."""

import regex

_BLANK = r"[\s\p{Cc}\u200b\u200e\u200f\u2060\ufeff]"
_IDEOGRAPH = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc]"
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_FIRST = rf"[[\p{{L}}\p{{N}}]--{_IDEOGRAPH}--{_UNSPACED}]"
_LETTER = rf"[{_FIRST}\p{{M}}\xad\u200c\u200d]"
_MODIFIERS = r"[\p{M}\p{Emoji_Modifier}\U000e0020-\U000e007f]*"
_JOINTS = [
    rf"[*@$#%_]+{_LETTER}+",  # f*ck and a$$hole
    rf"['\u2019]{_LETTER}{{1,2}}(?!{_LETTER})",  # don't, but not the French l'idiot
    r"(?<=\d)[.,]\d+",
]
_WORDS = [
    "[A-Za-z]+(?=[ ,.])",  # a short cut for most words, which the next rule would find too
    rf"{_FIRST}{_LETTER}*(?:{'|'.join(_JOINTS)})*[*]*",
    # Thai and its neighbours need a dictionary for words. No word ends inside a letter with its vowels and marks.
    rf"[\u0e40-\u0e44\u0ec0-\u0ec4]?{_UNSPACED}[\p{{M}}\u0e30\u0e32\u0e33\u0e45\u0eb0\u0eb2\u0eb3]*",
    "[.]+|[!]+|[?]+|[-]+|[*]+",
    r"\p{Regional_Indicator}{2}",  # a flag
    rf"[^{_BLANK}]{_MODIFIERS}(?:\u200d\p{{Extended_Pictographic}}{_MODIFIERS})*",  # an ideograph, a sign or an emoji
]
UNICODE_WORD = regex.compile("|".join(_WORDS), regex.VERSION1)
