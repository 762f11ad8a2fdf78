"""Word splitters. A model folder names its splitter, so a splitter's rules never change: add a new one."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from sinai_spans.errors import require_training_extra
from sinai_spans.text.unicode_words import UNICODE_WORD


class Word(NamedTuple):
    text: str
    start: int
    end: int


# The classes are spelt out because \w and \s differ between NLTK's versions.
_BLANK = "\x00-\x20\x7f-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_SIGNS = r"!-/:-@\[-`{-~" + "\xa1-\xbf\u200b-\u2bff\u3001-\u3003\ufe0f\ufeff\U0001f000-\U0001faff"
_LETTER = f"[^{_BLANK}{_SIGNS}]"
_NOT = f"[nN]['\u2019][tT](?!{_LETTER})"
_WORD_PATTERN = "|".join(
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
_WORD = re.compile(_WORD_PATTERN)
_VISIBLE = re.compile(f"[^{_BLANK}]")
_CHUNK = re.compile(f"[^{_BLANK}]+")


def is_blank(text: str) -> bool:
    """Whether the text holds nothing but white space and control characters, which both separate words."""
    return _VISIBLE.search(text) is None


@cache
def _nltk_tokenizer() -> Any:
    require_training_extra("The NLTK word splitter", "nltk")
    from nltk.tokenize import RegexpTokenizer

    return RegexpTokenizer(_WORD_PATTERN)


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


def split_to_texts(splitter: str, text: str) -> list[str]:
    """A splitter's words without their offsets, which cost more than the words."""
    if splitter == "unicode":
        return list(UNICODE_WORD.findall(text))
    if splitter == "regex":
        return _WORD.findall(text)
    return [word.text for word in SPLITTERS[splitter](text)]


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
    "nltk": split_nltk,
    "regex": split_regex,
    "treebank": split_treebank,
    "unicode": split_unicode,
    "whitespace": split_whitespace,
}
# The others give the same words for a run between white space wherever it stands.
SPLITS_BY_SENTENCE = {"treebank"}
