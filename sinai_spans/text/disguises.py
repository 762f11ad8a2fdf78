"""Words in disguise, such as `1d10t`, `f*ck`, `stuuupid` and `i d i o t`, read as what they stand for.

Digits, signs and spacing are undone only where that gives a listed word, so numbers, code and names stay as they are.
These are the `latin` rules. Stored models depend on them, so they never change; `matching` has those for any script.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from sinai_spans.text.splitters import Word

MAX_LETTERS = 32
_INVISIBLE = "\xad\u034f\u180e\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff"
_STANDS_FOR = {"0": "o", "1": "[il]", "3": "e", "4": "a", "5": "s", "7": "t", "@": "a", "$": "s", "!": "i", "|": "[il]"}
_LOOK_ALIKES = str.maketrans(
    "аеорсухіјѕԁһӏԛԝкмтвнАВЕКМНОРСТУХІЈЅοιανυρτκΑΒΕΖΗΙΚΜΝΟΡΤΥΧıɡ",
    "aeopcyxijsdhlqwkmtbhABEKMHOPCTYXIJSoiavuptkABEZHIKMNOPTYXig",
)
# Two quick searches spare most posts the slow ones.
_ODD = re.compile(r"[^ \n\rA-Za-z\"'(),./:;?!\u2010-\u2027-]|![A-Za-z]")
_MAY_BE_SPACED = re.compile(r"[ ._*-][^\W_][ ._*-][^\W_](?![^\W_])")
_TOKEN = re.compile(rf"(?:[^\W_]|[@$*#!|\u0300-\u036f\u24b6-\u24e9{_INVISIBLE}])++")
_SPACED = re.compile(r"(?<![^\W_])(?<![^\W_]['\u2019])[^\W_](?:[ ._*-][^\W_](?![^\W_])){2,}")
_HIDDEN = re.compile(f"[{_INVISIBLE}]")
_EDGES = re.compile(f"[*#!|@{_INVISIBLE}]*(.*?)[*#!|{_INVISIBLE}]*")
_TRIPLE = re.compile(r"(.)\1\1")


class Disguises:
    def __init__(self, listed: Sequence[str]) -> None:
        """Where a disguise fits several of the `listed` words, it stands for the first."""
        self._listed, self._lines = frozenset(listed), "\n".join(listed)
        self._read = lru_cache(20_000)(self._read_token)

    def find(self, text: str) -> list[Word]:
        """Each disguise as a word, which has the plain spelling and the disguise's offsets."""
        spaced = self._spaced(text) if _MAY_BE_SPACED.search(text) else ()
        tokens = self._tokens(text) if _ODD.search(text) or _TRIPLE.search(text.lower()) else ()
        return sorted([*spaced, *tokens], key=lambda word: (word.start, -word.end))

    @staticmethod
    def undo(words: list[Word], found: Sequence[Word]) -> list[Word]:
        """`words`, with those `found` in place of their parts."""
        result: list[Word] = []
        at = 0
        for disguise in found:
            while at < len(words) and words[at].end <= disguise.start:
                result.append(words[at])
                at += 1
            if not result or result[-1].end <= disguise.start:
                result.append(disguise)
                while at < len(words) and words[at].start < disguise.end:
                    at += 1
        return result + words[at:]

    def _tokens(self, text: str) -> Iterator[Word]:
        for match in _TOKEN.finditer(text):
            token = match[0]
            plain = token.isascii() and token.isalpha() and not _TRIPLE.search(token.lower())
            if not plain and len(token) <= 2 * MAX_LETTERS and (word := self._read(token)):
                yield Word(word.text, match.start() + word.start, match.start() + word.end)

    def _spaced(self, text: str) -> Iterator[Word]:
        """In "a m o r o n" the word begins at the second letter."""
        for match in _SPACED.finditer(text):
            letters, first = "".join(_latin(letter)[:1] or " " for letter in match[0][::2]).lower(), 0
            while first < len(letters):
                longest = min(len(letters) - first, MAX_LETTERS)
                shortest = 3 if len(letters) <= 4 else 4  # three letters of a longer run spell a word by chance
                size = next(
                    (n for n in range(longest, shortest - 1, -1) if letters[first : first + n] in self._listed), 0
                )
                if size:
                    start = match.start() + 2 * first
                    yield Word(letters[first : first + size], start, start + 2 * size - 1)
                first += size or 1

    def _read_token(self, token: str) -> Word | None:
        """The signs at a token's edges may be punctuation or part of the disguise."""
        edges = _EDGES.fullmatch(token)
        assert edges
        start, end = edges.span(1)
        core = _latin(edges[1])
        if core.lower() in self._listed:
            return None if core == edges[1] else Word(core, start, end)
        starred = len(token) - len(token[end:].lstrip("*"))
        for first, stop in ((start, starred), (0, starred), (start, end)):
            if word := self._match(_latin(token[first:stop]).lower()):
                return Word(word, first, stop)
        mixed = _HIDDEN.search(edges[1]) or edges[1].translate(_LOOK_ALIKES) != edges[1]
        if mixed and core.isascii() and core.isalpha() and re.search("[A-Za-z]", edges[1]):
            return Word(core, start, end)
        return None

    def _match(self, token: str) -> str | None:
        letters, digits = sum(map(str.isalpha, token)), sum(map(str.isdigit, token))
        if not token.isascii() or token[:1] in "*#" or letters < (2 if digits else 1):
            return None
        pattern = ""
        for character, run in groupby(token):
            part, count = "." if character in "*#" else _STANDS_FOR.get(character, character), len(list(run))
            pattern += f"{part}{{1,2}}" if count > 2 and character.isalpha() else part * count
        found = re.search(f"^{pattern}$", self._lines, re.MULTILINE)
        return found[0] if found else None


def _latin(token: str) -> str:
    plain = unicodedata.normalize("NFKD", _HIDDEN.sub("", token)).translate(_LOOK_ALIKES)
    return "".join(character for character in plain if character.isalnum() or character in "@$*#!|")
