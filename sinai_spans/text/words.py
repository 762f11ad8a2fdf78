"""Cutting a text into words and sentences. A model folder names its splitter, so a splitter's rules never change.

A sentence's end depends only on its own characters and the next one, with no list of abbreviations. A text therefore
has the same sentences whatever other sentences stand before or after it.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import regex

from sinai_spans.errors import require_training_extra
from sinai_spans.spans import Post

# The classes are spelt out because \w and \s differ between NLTK's versions.
_BLANK = "\x00-\x20\x7f-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_SIGNS = r"!-/:-@\[-`{-~" + "\xa1-\xbf\u200b-\u2bff\u3001-\u3003\ufe0f\ufeff\U0001f000-\U0001faff"
_LETTER = f"[^{_BLANK}{_SIGNS}]"
_NOT = f"[nN]['\u2019][tT](?!{_LETTER})"
WORD_PATTERN = "|".join(
    [
        "[A-Za-z]+(?=[ ,.])",  # a short cut for most words, which the rules below would find too
        _NOT,
        f"(?<={_LETTER})['\u2019](?:[sSdDmM]|re|RE|ve|VE|ll|LL)(?!{_LETTER})",
        f"{_LETTER}+?(?={_NOT})",
        f"{_LETTER}+(?:[*@$#%]+{_LETTER}+)*[*]*",  # f*ck, a$$hole and sh** stay whole
        "[.]+|[!]+|[?]+|[-]+|[*]+",
        f"[^{_BLANK}]",
    ]
)
_WORD = re.compile(WORD_PATTERN)
_VISIBLE = re.compile(f"[^{_BLANK}]")
_CHUNK = re.compile(f"[^{_BLANK}]+")
# The others give the same words for a run between white space wherever it stands.
SPLITS_BY_SENTENCE = {"treebank", "auto"}
_OTHER_SCRIPT = regex.compile(r"[\p{L}--\p{Latin}]", regex.VERSION1)

_ANY_BLANK = r"[\s\p{Cc}\u200b\u200e\u200f\u2060\ufeff]"
_IDEOGRAPH = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc]"
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_FIRST = rf"[[\p{{L}}\p{{N}}]--{_IDEOGRAPH}--{_UNSPACED}]"
_ANY_LETTER = rf"[{_FIRST}\p{{M}}\xad\u200c\u200d]"
_MODIFIERS = r"[\p{M}\p{Emoji_Modifier}\U000e0020-\U000e007f]*"
_JOINTS = [
    rf"[*@$#%_]+{_ANY_LETTER}+",  # f*ck and a$$hole
    rf"['\u2019]{_ANY_LETTER}{{1,2}}(?!{_ANY_LETTER})",  # don't, but not the French l'idiot
    r"(?<=\d)[.,]\d+",
]
_WORDS = [
    "[A-Za-z]+(?=[ ,.])",  # a short cut for most words, which the next rule would find too
    rf"{_FIRST}{_ANY_LETTER}*(?:{'|'.join(_JOINTS)})*[*]*",
    # Thai and its neighbours need a dictionary for words. No word ends inside a letter with its vowels and marks.
    rf"[\u0e40-\u0e44\u0ec0-\u0ec4]?{_UNSPACED}[\p{{M}}\u0e30\u0e32\u0e33\u0e45\u0eb0\u0eb2\u0eb3]*",
    "[.]+|[!]+|[?]+|[-]+|[*]+",
    r"\p{Regional_Indicator}{2}",  # a flag
    # An ideograph, a sign or an emoji.
    rf"[^{_ANY_BLANK}]{_MODIFIERS}(?:\u200d\p{{Extended_Pictographic}}{_MODIFIERS})*",
]
UNICODE_WORD = regex.compile("|".join(_WORDS), regex.VERSION1)

_CLOSERS = ")\\]»”’」』）"
_OTHER_STOPS = "。！？؟।۔"
_NEED_NO_SPACE = "\u2600-\u27bf\U0001f000-\U0001faff\u3040-\u9fff"  # emoji, and Chinese and Japanese characters
_SENTENCE_END = re.compile(
    "|".join(
        [
            # A stop inside a word, a number or a link ends nothing.
            rf"(?<![.!?…])[.!?…]++[\"'{_CLOSERS}]*+(?=[\s{_OTHER_STOPS}{_NEED_NO_SPACE}]|\Z)",
            rf"[{_OTHER_STOPS}]+[{_CLOSERS}]*",
            r"[\n\r\v\f\x85\u2028\u2029]+",
        ]
    )
)

_ARABIC = "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e4\u06e7\u06e8\u06ea-\u06ed"  # with tatweel
_HEBREW = "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"
VOWEL_MARK = re.compile(f"[{_ARABIC}{_HEBREW}]")

Value = TypeVar("Value")
MOST_KEYS = 50_000
LONGEST_KEY = 40  # characters


class Word(NamedTuple):
    text: str
    start: int
    end: int


def is_blank(text: str) -> bool:
    """Whether the text holds nothing but white space and control characters, which both separate words."""
    return _VISIBLE.search(text) is None


def is_word(token: str) -> bool:
    """Whether it is more than ASCII punctuation."""
    return not token.isascii() or any(map(str.isalnum, token))


@cache
def _nltk_tokenizer() -> Any:
    require_training_extra("The NLTK word splitter", "nltk")
    from nltk.tokenize import RegexpTokenizer

    return RegexpTokenizer(WORD_PATTERN)


def fold(text: str) -> str:
    """The form in which two texts count as the same post."""
    return " ".join(text.casefold().split())


def split_nltk(text: str) -> list[Word]:
    """Words, English clitics and punctuation, each on its own. Needs none of NLTK's downloads."""
    return [Word(text[start:end], start, end) for start, end in _nltk_tokenizer().span_tokenize(text)]


def split_regex(text: str) -> list[Word]:
    """The same words as `split_nltk`, for a model that should run where NLTK is not installed."""
    return [Word(match[0], *match.span()) for match in _WORD.finditer(text)]


def split_unicode(text: str) -> list[Word]:
    """Words in any script. A Chinese or Japanese character is a word, and so is a Thai letter with its vowels."""
    return [Word(match[0], *match.span()) for match in UNICODE_WORD.finditer(text)]


def split_auto(text: str) -> list[Word]:
    """For a tagger of another library's, which names no splitter. English ones learnt `'s` as a word of its own."""
    return split_unicode(text) if _OTHER_SCRIPT.search(text) else split_regex(text)


def split_treebank(text: str) -> list[Word]:
    """The words of `nltk.word_tokenize`, but with quotes as they were typed and an untrained sentence splitter."""
    sentences, words = _treebank_tokenizers()
    found = []
    for start, end in sentences.span_tokenize(text):
        position = start
        # NLTK's own span_tokenize fails on some mixtures of quotes, so each token is looked for here.
        for token in words.tokenize(text[start:end]):
            spellings = ('"', "``", "''") if token in ("``", "''") else (token,)
            places = [(text.find(spelling, position, end), len(spelling)) for spelling in spellings]
            first, length = min(place for place in places if place[0] >= 0)
            position = first + length
            found.append(Word(text[first:position], first, position))
    return found


@cache
def _treebank_tokenizers() -> tuple[Any, Any]:
    require_training_extra("The Treebank word splitter", "nltk")
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    return PunktSentenceTokenizer(), NLTKWordTokenizer()


def split_whitespace(text: str) -> list[Word]:
    """Runs between white space, less the punctuation at their edges. A run of punctuation alone is no word."""
    words = []
    for match in _CHUNK.finditer(text):
        start, end = match.span()
        while start < end and _is_punctuation(text[start]):
            start += 1
        while start < end and _is_punctuation(text[end - 1]):
            end -= 1
        if start < end:
            words.append(Word(text[start:end], start, end))
    return words


def _is_punctuation(character: str) -> bool:
    if character.isascii():
        return not character.isalnum()
    return unicodedata.category(character).startswith("P")


SPLITTERS: dict[str, Callable[[str], list[Word]]] = {
    "auto": split_auto,
    "nltk": split_nltk,
    "regex": split_regex,
    "treebank": split_treebank,
    "unicode": split_unicode,
    "whitespace": split_whitespace,
}


def split_sentences(text: str) -> list[tuple[int, int]]:
    """The `[start, end)` of each sentence, without the punctuation or line break that ends it.

    >>> split_sentences("Hello there! Bye.")
    [(0, 11), (12, 16)]
    """
    sentences = []
    start = 0
    for ending in _SENTENCE_END.finditer(text):
        if start < ending.start():
            sentences.append((start, ending.start()))
        start = ending.end()
    if start < len(text):
        sentences.append((start, len(text)))
    return sentences


def without_sentence_ends(text: str) -> str:
    """The text as one sentence. Spaces take the place of its ends, so every other character keeps its offset."""
    return _SENTENCE_END.sub(lambda ending: " " * len(ending[0]), text)


def spaced_words(tokens: Sequence[str]) -> list[Word]:
    """The tokens at the offsets that they have when single spaces join them."""
    words: list[Word] = []
    for token in tokens:
        start = words[-1].end + 1 if words else 0
        words.append(Word(token, start, start + len(token)))
    return words


def given_words(post: Post, read: Callable[[Post], list[Word]] | None = None) -> list[Word]:
    """A word for each of a post's own tokens.

    Args:
        post: A post that has tokens.
        read: How a model reads a plain text. A token that it reads as one word takes that word's spelling, so that a
            disguise such as `1d10t` hides no more in a token than it does in a text.
    """
    words = []
    for start, end in post.tokens or ():
        token = post.text[start:end]
        pieces = read(Post(token)) if read else []
        words.append(Word(pieces[0].text if len(pieces) == 1 else token, start, end))
    return words


def without_vowel_marks(word: str) -> str:
    """A hamza that was typed apart joins its letter first. A word of nothing but marks stays as it is."""
    if not VOWEL_MARK.search(word):
        return word
    return VOWEL_MARK.sub("", unicodedata.normalize("NFC", word)) or word


class Memo(dict[str, Value]):
    """`memo[text]` is `compute(text)`, which must depend on nothing else.

    Unlike `functools.lru_cache` it keeps no long text, so hostile posts cannot fill the memory.
    """

    def __init__(self, compute: Callable[[str], Value]) -> None:
        super().__init__()
        self._compute = compute

    def __missing__(self, text: str) -> Value:
        value = self._compute(text)
        if len(text) <= LONGEST_KEY:
            if len(self) >= MOST_KEYS:
                self.clear()
            self[text] = value
        return value
