"""Words in disguise, such as `1d10t`, `f*ck`, `stuuupid` and `i d i o t`, read as what they stand for.

Digits, signs, stretching and spacing are undone only where that gives a listed word. Styled letters, invisible
characters, piled-up marks and stray letters of another script have one reading, so they are undone in any word.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property

import regex

from sinai_spans.text.finder import WordFinder
from sinai_spans.text.letters import (
    ACCENTS,
    CYRILLIC_TWINS,
    FLAG_LETTERS,
    FLAG_ROW,
    INVISIBLE,
    LATIN_TWINS,
    STYLED,
    TOKEN,
    script,
    spelling,
    unaccented,
    unstyled,
    unusual_places,
)
from sinai_spans.text.words import Word

COMMONEST = 300  # listed words, which alone are read through added accents
_ALPHABETS = {"LATIN", "CYRILLIC", "GREEK"}
_OTHER_LETTER = "[\u0370-\u052f]"
_ODD = re.compile(f"[{STYLED}{FLAG_LETTERS}{INVISIBLE}{ACCENTS}]|[A-Za-z]{_OTHER_LETTER}|{_OTHER_LETTER}[A-Za-z]")
_MARK = re.compile(f"[{ACCENTS}]")
_EMOJI_LETTER = re.compile(
    "[\u2102-\u2149\u24c2\U0001f170\U0001f171\U0001f17e\U0001f17f\u02b0-\u02e3\u1d2c-\u1dbf\u207f]\ufe0f?"
)
_WITH_RUSSIAN_ENDING = re.compile("[A-Za-z]+[а-я]{2,}")
_PARTED_IDEOGRAPHS = regex.compile("(\\p{Han})[*._|](?=\\p{Han})")


class Disguises:
    def __init__(self, listed: Sequence[str]) -> None:
        """The `listed` words come commonest first. Where a disguise fits several, it stands for the first."""
        self._listed = listed
        self._commonest = frozenset(listed[:COMMONEST])

    @cached_property
    def _finder(self) -> WordFinder:
        """It is built on first use, so that a run on ordinary text never waits for it."""
        return WordFinder(filter(_is_plain_word, self._listed), optional_accents=True)

    def spells(self, text: str) -> bool:
        """Whether the whole text is a listed word."""
        return self._finder.spells(text)

    def find(self, text: str) -> list[Word]:
        """Each disguise as a word, which has the plain spelling and the disguise's offsets. None overlaps another."""
        chunks = text.split()
        places = unusual_places(chunks)
        if not places:
            return []
        words = self._listed_words(text, chunks, self._finder.promising(chunks, places))
        if text.isascii():
            return words
        # Each Chinese character is a word already, so a sign that parts two is only taken into the first.
        parted = [Word(match[1], *match.span()) for match in _PARTED_IDEOGRAPHS.finditer(text)]
        return _with_others(words, [*_restyled(text), *parted])

    def _listed_words(self, text: str, chunks: list[str], places: set[int]) -> list[Word]:
        """The listed words in disguise, and the other words of a hashtag or of a token that holds one."""
        if not places:
            return []
        matches, parts = self._finder.search(text, chunks, places)
        words = [Word(entry, start, end) for start, end, entry in matches if self._disguises(text[start:end], entry)]
        return _with_others(words, [Word(text[start:end], start, end) for start, end in parts])

    def _disguises(self, written: str, entry: str) -> bool:
        """A word that differs from a listed one only by letters of its own script is mostly another word: "schön"."""
        spelt = spelling(written)
        listed = spelling(entry)
        if spelt == listed:
            return False
        may_be_a_word = unstyled(written) == written and list(map(script, spelt)) == list(map(script, listed))
        return not may_be_a_word or (entry.isascii() and entry in self._commonest)


def _is_plain_word(word: str) -> bool:
    if word.isascii():
        return word.isalpha()
    return TOKEN.fullmatch(word) is not None and not any(map(str.isdigit, word)) and unstyled(word) == word


def _with_others(words: list[Word], others: list[Word]) -> list[Word]:
    """The `words`, and those `others` that overlap none of them, in order."""
    if not others:
        return words
    merged = list(words)
    for other in others:
        index = bisect_right(words, other.start, key=lambda word: word.end)
        if index == len(words) or words[index].start >= other.end:
            merged.append(other)
    return sorted(merged, key=lambda word: word.start)


def _restyled(text: str) -> Iterator[Word]:
    if not _ODD.search(text):
        return
    for token in TOKEN.finditer(text):
        plain = _plain(token[0]) if _ODD.search(token[0]) else token[0]
        if plain != token[0]:
            yield Word(plain, *token.span())


def _plain(token: str) -> str:
    """Persian and Hindi need their invisible joiners, and phonetics its small capitals, so those stay."""
    if _EMOJI_LETTER.fullmatch(token) or FLAG_ROW.fullmatch(token):
        return token
    plain = unicodedata.normalize("NFC", unstyled(token))
    letters = [letter for letter in plain if letter.isalpha()]
    is_phonetic = any("\u0250" <= letter <= "\u02af" for letter in letters)
    if not letters or is_phonetic or not _ALPHABETS.issuperset(map(script, letters)):
        return token
    if len(_MARK.findall(plain)) >= min(3, len(letters)):
        plain = unaccented(plain)
    plain = _in_one_script(plain)
    return token if plain == unicodedata.normalize("NFC", token) else plain


def _in_one_script(word: str) -> str:
    """Scientific abbreviations mix scripts, and so do foreign words with a Russian ending."""
    is_abbreviation = not word.isupper() and word[1:] != word[1:].lower()
    if len(word) < 3 or is_abbreviation or _WITH_RUSSIAN_ENDING.fullmatch(word):
        return word
    scripts = list(map(script, filter(str.isalpha, word)))
    choices = sorted([("LATIN", LATIN_TWINS), ("CYRILLIC", CYRILLIC_TWINS)], key=lambda one: -scripts.count(one[0]))
    for name, twins in choices:
        converted = "".join(twins.get(letter, letter) for letter in word)
        if name in scripts and all(script(letter) == name for letter in converted if letter.isalpha()):
            return converted
    return word
