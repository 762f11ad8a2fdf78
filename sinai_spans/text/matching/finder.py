"""Finds the entries of a list in a text."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import compress, pairwise
from typing import NamedTuple

import regex

from sinai_spans.text.matching.guards import Candidate, is_meant
from sinai_spans.text.matching.letters import HIDDEN, TOKEN, UNIT, undisguised
from sinai_spans.text.matching.ordinary import LONGEST_REMEMBERED, are_short, stands_alone, unusual_places
from sinai_spans.text.matching.speller import DEAD, Speller, State

MOST_SIGNS = 6  # units in a row, within a match, that hold no letter
LONGEST_HASHTAG = 80
_MAY_RUN_TOGETHER = regex.compile(r"#\w\w\w|\p{Ll}\p{Lu}")
_AFTER_HASH = re.compile(r"(?<=#)(?<![A-Za-z]#)")
_CAMEL_PART = regex.compile(r"\p{Lu}+(?![\p{Ll}\p{M}])|\p{Lu}?[\p{Ll}\p{M}]+|\d+|.")
_SIGNS_OR_A_SHORT_WORD = re.compile(r"\W+(?:[^\W\d]{1,2})?")


class Match(NamedTuple):
    start: int
    end: int
    entry: str  # as it stands in the list


class WordFinder:
    """An entry is a word or a phrase, in which `*` stands for any letters. It is found as whole words, in any case."""

    def __init__(self, entries: Iterable[str], *, disguises: bool = True) -> None:
        """Where a disguise fits several entries, it stands for the first."""
        self._speller, self._disguises = Speller(entries, disguises=disguises), disguises
        self._glance = lru_cache(50_000)(self._glance_at)
        self._goes_on = lru_cache(50_000)(self._goes_on_with)
        self._may_be_listed = lru_cache(50_000)(self._may_be_listed_plainly)

    def find(self, text: str) -> list[Match]:
        """The matches in order. Of two that overlap, the earlier is kept, and of two that begin together the longer."""
        chunks = text.split()
        may_be_listed = self._may_be_listed if are_short(chunks) else self._may_be_listed_plainly
        places = set(compress(range(len(chunks)), map(may_be_listed, chunks)))
        return self.find_with_parts(text, places | unusual_places(chunks) if self._disguises else places)[0]

    def find_with_parts(self, text: str, places: Iterable[int]) -> tuple[list[Match], list[tuple[int, int]]]:
        """The matches that begin in the items of `text.split()` at `places`.

        With them comes the `[start, end)` of each word in a hashtag or a name whose words run together.
        """
        matches: list[Match] = []
        parts: list[tuple[int, int]] = []
        for start, end in self._chunks_to_read(text, places):
            matches += self._from_each_unit(text, max(start, matches[-1].end if matches else 0), end)
            if self._disguises and _MAY_RUN_TOGETHER.search(text, start, end):
                self._add_run_together(text, start, end, matches, parts)
        return sorted(matches), parts

    def spells(self, text: str) -> bool:
        """Whether the whole text is one match."""
        match = self._longest(text, 0)
        return match is not None and match.end == len(text)

    def _chunks_to_read(self, text: str, places: Iterable[int]) -> Iterator[tuple[int, int]]:
        """The runs between white space where a match may begin."""
        chunks = text.split()
        wanted = {index for index in places if self._may_begin(chunks, index)}
        end = 0
        for index, chunk in enumerate(chunks[: max(wanted, default=-1) + 1]):
            start = text.index(chunk, end)
            end = start + len(chunk)
            if index in wanted:
                yield start, end

    def _may_be_listed_plainly(self, chunk: str) -> bool:
        word = chunk.rstrip(".,").lower()
        return not (word.isascii() and word.isalpha()) or self._speller.may_begin_in(word)

    def _may_begin(self, chunks: list[str], index: int) -> bool:
        """What was seen of each chunk is kept, so most cost nothing."""
        if len(chunks[index]) > LONGEST_REMEMBERED:
            return True
        may_hold_one, state = self._glance(chunks[index])
        return may_hold_one or bool(state and index + 1 < len(chunks) and self._goes_on(state, chunks[index + 1][:3]))

    def _glance_at(self, chunk: str) -> tuple[bool, State]:
        """Whether the chunk may hold a match, and the state that it leaves for a match that goes on past it."""
        if self._disguises and not chunk.isalpha() and "#" in chunk:
            return True, DEAD
        if self._disguises and not chunk[1:].islower() and _MAY_RUN_TOGETHER.search(chunk):
            return True, DEAD
        state = DEAD
        for unit in _units(chunk):
            state, spelt = self._speller.advance(state | self._speller.start if state else self._speller.start, unit)
            if spelt:
                return True, DEAD
        return False, self._speller.advance(state, " ")[0] if state else DEAD

    def _goes_on_with(self, state: State, beginning: str) -> bool:
        for unit in _units(beginning):
            state, spelt = self._speller.advance(state, unit)
            if spelt:
                return True
        return bool(state)

    def _from_each_unit(self, text: str, start: int, end: int) -> Iterator[Match]:
        while start < end:
            unit = UNIT.match(text, start)
            assert unit
            match = self._longest(text, start)
            if match:
                yield match
            start = max(unit.end(), match.end if match else 0)

    def _longest(self, text: str, start: int) -> Match | None:
        best, state, signs = None, self._speller.start, 0
        for unit in UNIT.finditer(text, start):
            state, spelt = self._speller.advance(state, unit[0])
            if spelt:
                end = unit.end() - _invisible_tail(unit[0])
                entry = self._meant(text, start, end, spelt)
                if entry and not (best and _is_afterthought(text[start:end], best.end - start, entry)):
                    best = Match(start, end, self._speller.entries[entry])
            signs = 0 if unit[0][0].isalnum() or TOKEN.match(unit[0]) else signs + 1
            if not state or signs > MOST_SIGNS:
                break
        return best

    def _meant(self, text: str, start: int, end: int, spelt: tuple[str, ...]) -> str | None:
        if not self._disguises:
            return spelt[0]
        read = undisguised(text[start:end])
        in_order = sorted(spelt, key=lambda entry: (entry != read, len(entry) != len(read)))
        return next((entry for entry in in_order if is_meant(Candidate.at(text, start, end, entry))), None)

    def _add_run_together(
        self, text: str, start: int, end: int, matches: list[Match], parts: list[tuple[int, int]]
    ) -> None:
        taken = {at for match in matches[start - end :] for at in range(max(match.start, start), min(match.end, end))}
        found: list[Match] = []
        for token in TOKEN.finditer(text, start, end):
            if token.start() in taken or len(token[0]) > LONGEST_HASHTAG:
                continue
            is_hashtag = _AFTER_HASH.match(text, token.start()) is not None
            words = self._words_of(token[0], is_hashtag=is_hashtag)
            # With spaces between them the words are read like any others. Each space shifts what follows by one.
            spaced = " ".join(words)
            inner = list(self._from_each_unit(spaced, 0, len(spaced))) if len(words) > 1 else []
            for first, stop, entry in inner:
                shift = token.start() - spaced.count(" ", 0, first)
                found.append(Match(shift + first, shift + stop - spaced.count(" ", first, stop), entry))
            if inner or (is_hashtag and len(words) > 1):
                parts += pairwise(token.start() + len("".join(words[:count])) for count in range(len(words) + 1))
        matches += found
        matches[start - end :] = sorted(matches[start - end :])

    def _words_of(self, token: str, *, is_hashtag: bool) -> list[str]:
        """Capitals show where the words of `#SoStupid` begin. Without them, only a listed word can."""
        words: list[str] = _CAMEL_PART.findall(token)
        if len(words) >= (2 if is_hashtag else 3) and token.isalnum() and len(token) >= 2.3 * len(words):
            return words
        lower = token.lower()
        if not is_hashtag or len(lower) != len(token):
            return [token]
        for first in range(len(token) - 3):
            for stop in range(len(token), first + 3, -1):
                word = lower[first:stop]
                if word in self._speller.entries and stands_alone(word, lower[:first], lower[stop:]):
                    rest = self._words_of(token[stop:], is_hashtag=True)
                    return [piece for piece in (token[:first], token[first:stop], *rest) if piece]
        return [token]


def _units(chunk: str) -> Iterable[str]:
    return (chunk,) if chunk.isascii() and chunk.isalnum() else (unit[0] for unit in UNIT.finditer(chunk))


def _invisible_tail(unit: str) -> int:
    """The number of invisible characters after a word. Those after an emoji are a part of it."""
    tail = HIDDEN.match(unit[::-1]) if unit[0].isalnum() else None
    return len(tail[0]) if tail else 0


def _is_afterthought(longer: str, length: int, entry: str) -> bool:
    """Whether a match adds to one of `length` only what may follow any word: "idiot.A" is not "idiota"."""
    is_spelt_out = len(longer) >= 2 * len(entry) - 1
    return " " not in entry and not is_spelt_out and _SIGNS_OR_A_SHORT_WORD.fullmatch(longer[length:]) is not None
