"""Finding the entries of a list in a text, through their disguises. A chunk is a run between white space.

`Speller` follows a text to the entries that it may spell, and `is_meant` turns away ordinary text that spells one by
chance. A state is the set of entries' prefixes that the text so far can stand for. The entries are kept sorted, so a
prefix is looked up by bisection and a long list needs no trie to be built.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import accumulate, compress, islice, pairwise
from typing import NamedTuple

import regex

from sinai_spans.text.letters import (
    ANY_LETTER,
    HIDDEN,
    STRETCH,
    TOKEN,
    UNIT,
    UNSPACED,
    WILDCARD,
    is_meant,
    readings,
    spelling,
    stands_alone,
    unaccented,
    undisguised,
    unusual_places,
)
from sinai_spans.text.words import Memo

MOST_SIGNS = 6  # units in a row, within a match, that hold no letter
LONGEST_HASHTAG = 80
FIRST_ENTRIES = 30  # which beat a later entry that fits the stars better: `sh**t` is "shit", not "shoot"
SHORTEST_MEAN_WORD = 2.3  # letters between capitals. Capitals that come more often part no words.
_MAY_RUN_TOGETHER = regex.compile(r"#\w\w\w|\p{Ll}\p{Lu}")
_AFTER_HASH = re.compile(r"(?<=#)(?<![A-Za-z]#)")
_CAMEL_PART = regex.compile(r"\p{Lu}+(?![\p{Ll}\p{M}])|\p{Lu}?[\p{Ll}\p{M}]+|\d+|.")
_SIGNS_OR_A_SHORT_WORD = re.compile(r"\W+(?:[^\W\d]{1,2})?")
Range = tuple[int, int]

State = frozenset[str]
DEAD: State = frozenset()
MOST_PREFIXES = 1000  # that a row of stars is followed to
SAFE_WITHOUT_ACCENTS = 5  # letters. A shorter word without its accents is often another word: coño and cono.
_HEAD = re.compile(f"(?P<before>{WILDCARD})?(?P<words>[a-z][a-z ]*)(?P<after>{WILDCARD})?")
_BETWEEN_WORDS = re.compile(r"[\s_\u2010\u2011-]+")
_STAR_AT_A_WORDS_EDGE = re.compile(r"(?<![^ ])\*(?!\*)|(?<!\*)\*(?![^ ])")


class Match(NamedTuple):
    """The text's `[start, end)` spells `entry`, which is given as it stands in the list."""

    start: int
    end: int
    entry: str


class _Glance(NamedTuple):
    """What a chunk shows on its own."""

    has_plain_entry: bool
    may_hold_another: bool  # a disguise, a phrase or a word under a wildcard
    state: State  # for a match that goes on into the next chunk


class WordFinder:
    """Finds entries as whole words, in any case.

    Args:
        entries: Words and phrases. One `*` at the edge of a word stands for any letters, and any other is a star.
            Where a disguise fits several entries, it stands for the first.
        disguises: Without them, only case and the spacing between an entry's words may differ.
        optional_accents: Whether a longer entry is also found without its accents.
    """

    def __init__(self, entries: Iterable[str], *, disguises: bool = True, optional_accents: bool = False) -> None:
        self._speller = Speller(entries, disguises=disguises, optional_accents=optional_accents)
        self._disguises = disguises
        self._first_steps = Memo(partial(self._speller.advance, self._speller.start))
        self._glances = Memo(self._glance)
        self._may_be_listed = Memo(self._may_be_listed_plainly)
        self._goes_on = lru_cache(50_000)(self._goes_on_with)

    def find(self, text: str) -> list[Match]:
        """The matches in order. Of two that overlap, the earlier is kept, and of two that begin together the longer."""
        chunks = text.split()
        places = set(compress(range(len(chunks)), map(self._may_be_listed.__getitem__, chunks)))
        if self._disguises:
            places |= unusual_places(chunks)
        plain = {place for place in places if self._glances[chunks[place]].has_plain_entry}
        return self.search(text, chunks, plain | self.promising(chunks, places))[0]

    def promising(self, chunks: list[str], places: Iterable[int]) -> set[int]:
        """Those of the places where a match may begin that is more than an entry in its own spelling."""
        kept = set()
        for place in places:
            _, may_hold_another, state = self._glances[chunks[place]]
            if may_hold_another or (state and place + 1 < len(chunks) and self._goes_on(state, chunks[place + 1][:3])):
                kept.add(place)
        return kept

    def search(self, text: str, chunks: list[str], places: set[int]) -> tuple[list[Match], list[Range]]:
        """The matches that begin in the text's chunks at `places`, and the range of each word that runs into others."""
        matches: list[Match] = []
        parts: list[Range] = []
        matched_until = 0
        for start, end in _chunk_ranges(text, chunks, places):
            start = max(start, matched_until)
            found = list(self._from_each_unit(text, start, end))
            if self._disguises and _MAY_RUN_TOGETHER.search(text, start, end):
                taken = {offset for match in found for offset in range(match.start, match.end)}
                for token in TOKEN.finditer(text, start, end):
                    if token.start() not in taken and len(token[0]) <= LONGEST_HASHTAG:
                        inner_matches, inner_parts = self._run_together(text, *token.span())
                        found += inner_matches
                        parts += inner_parts
            if found:
                matches += sorted(found)
                matched_until = matches[-1].end
        return matches, parts

    def spells(self, text: str) -> bool:
        """Whether the whole text is one match."""
        match = self._longest(text, 0)
        return match is not None and match.end == len(text)

    def _may_be_listed_plainly(self, chunk: str) -> bool:
        """An ordinary word must be an entry's first word, or "at it" would be taken for "a tit" with odd spacing."""
        word = chunk.rstrip(".,").lower()
        if word.isascii() and word.isalpha():
            return self._speller.may_begin_in(word)
        return True

    def _glance(self, chunk: str) -> _Glance:
        if self._disguises and not chunk.isalpha() and "#" in chunk:
            return _Glance(False, True, DEAD)
        if self._disguises and not chunk[1:].islower() and _MAY_RUN_TOGETHER.search(chunk):
            return _Glance(False, True, DEAD)
        has_plain_entry = False
        state = DEAD
        for unit in _units(chunk):
            after, spelt = self._first_steps[unit]
            if spelt and spelling(unit) not in spelt:
                return _Glance(False, True, DEAD)
            has_plain_entry = has_plain_entry or bool(spelt)
            if state:
                continued, spelt = self._speller.advance(state, unit)
                if spelt:
                    return _Glance(False, True, DEAD)
                after |= continued
            state = after
        if state:
            state, _ = self._speller.advance(state, " ")
        return _Glance(has_plain_entry, False, state)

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
            state, _ = self._first_steps[unit[0]]
            match = self._longest(text, start) if state else None
            if match:
                yield match
            start = max(unit.end(), match.end if match else 0)

    def _longest(self, text: str, start: int) -> Match | None:
        best = None
        state = self._speller.start
        signs = 0
        for unit in UNIT.finditer(text, start):
            state, spelt = self._speller.advance(state, unit[0])
            if spelt:
                end = unit.end() - _invisible_tail(unit[0])
                entry = self._meant(text, start, end, spelt)
                if entry and not (best and _is_afterthought(text[start:end], best.end - start, entry)):
                    best = Match(start, end, self._speller.entries[entry])
            has_letters = unit[0][0].isalnum() or TOKEN.match(unit[0])
            signs = 0 if has_letters else signs + 1
            if not state or signs > MOST_SIGNS:
                break
        return best

    def _meant(self, text: str, start: int, end: int, spelt: tuple[str, ...]) -> str | None:
        """The likeliest of the spellings that the writer may have meant."""
        if not self._disguises:
            return spelt[0]
        read = undisguised(text[start:end])

        def preference(entry: str) -> tuple[bool, bool]:
            has_likely_length = len(entry) == len(read) or self._speller.ranks[entry] < FIRST_ENTRIES
            return entry != read, not has_likely_length

        for entry in sorted(spelt, key=preference):
            if is_meant(text, start, end, entry):
                return entry
        return None

    def _run_together(self, text: str, start: int, end: int) -> tuple[list[Match], list[Range]]:
        """The matches in a token such as `#SoStupid`, and the range of each of its words if it is to be read apart."""
        is_hashtag = _AFTER_HASH.match(text, start) is not None
        words = self._words_of(text[start:end], is_hashtag=is_hashtag)
        if len(words) < 2:
            return [], []
        # With spaces between them the words are read like any others. Each space shifts what follows by one.
        spaced = " ".join(words)
        matches = []
        for first, stop, entry in self._from_each_unit(spaced, 0, len(spaced)):
            first -= spaced.count(" ", 0, first)
            stop -= spaced.count(" ", 0, stop)
            matches.append(Match(start + first, start + stop, entry))
        if not matches and not is_hashtag:
            return [], []
        edges = accumulate(map(len, words), initial=start)
        return matches, list(pairwise(edges))

    def _words_of(self, token: str, *, is_hashtag: bool) -> list[str]:
        """Capitals show where the words of `#SoStupid` begin. Without them, only a listed word can."""
        words: list[str] = _CAMEL_PART.findall(token)
        fewest_words = 2 if is_hashtag else 3
        if len(words) >= fewest_words and token.isalnum() and len(token) >= SHORTEST_MEAN_WORD * len(words):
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


def _chunk_ranges(text: str, chunks: list[str], places: set[int]) -> Iterator[Range]:
    end = 0
    for place in range(max(places, default=-1) + 1):
        start = text.index(chunks[place], end)
        end = start + len(chunks[place])
        if place in places:
            yield start, end


def _units(chunk: str) -> Iterable[str]:
    if chunk.isascii() and chunk.isalnum():
        return [chunk]
    return (unit[0] for unit in UNIT.finditer(chunk))


def _invisible_tail(unit: str) -> int:
    """The number of invisible characters after a word. Those after an emoji are a part of it."""
    tail = HIDDEN.match(unit[::-1]) if unit[0].isalnum() else None
    return len(tail[0]) if tail else 0


def _is_afterthought(longer: str, length: int, entry: str) -> bool:
    """Whether a match adds to one of `length` only what may follow any word: "idiot.A" is not "idiota"."""
    is_spelt_out = len(longer) >= 2 * len(entry) - 1
    return " " not in entry and not is_spelt_out and _SIGNS_OR_A_SHORT_WORD.fullmatch(longer[length:]) is not None


class Speller:
    """The arguments are those of `WordFinder`. `entries` leads from each spelling to the entry as it was listed."""

    def __init__(self, entries: Iterable[str], *, disguises: bool, optional_accents: bool) -> None:
        self._disguises = disguises
        self.entries: dict[str, str] = {}
        for entry in entries:
            self.entries.setdefault(self._spelling(entry), entry)
        if optional_accents:
            for spelt, entry in list(self.entries.items()):
                if not spelt.isascii() and len(spelt.strip(WILDCARD)) >= SAFE_WITHOUT_ACCENTS:
                    self.entries.setdefault(unaccented(spelt), entry)
        self.ranks = {spelt: rank for rank, spelt in enumerate(self.entries)}
        self._sorted = sorted(self.entries)

        # A wildcard may stand for nothing, and in a disguise so may a space.
        characters = "".join(self._sorted)
        optional_parts = [WILDCARD, " "] if disguises else [WILDCARD]
        self._optional_parts = [part for part in optional_parts if part in characters]
        self.start = self._live_prefixes({""})

        # The words that may begin an entry: "git" and "gitgud" for "git gud", any that begins with "feed" for "feed*",
        # and any that holds "bot" for "*bot".
        self._first_words = set(self.entries)
        self._stems: set[str] = set()
        self._inner_stems: list[str] = []
        for spelt in self.entries:
            head = None if spelt.isalpha() else _HEAD.match(spelt)
            if head and head["before"]:
                self._inner_stems.append(head["words"].split()[0])
            elif head:
                self._first_words.update(accumulate(head["words"].split()))
                if head["after"]:
                    self._stems.add(head["words"].replace(" ", ""))

        self._step = lru_cache(50_000)(self._next_state)
        self._spelt = lru_cache(20_000)(self._whole_entries)

    def may_begin_in(self, word: str) -> bool:
        """Whether an entry may begin in a word of `a` to `z` that is no disguise. It is quicker than `advance`."""
        if word in self._first_words or not self._stems.isdisjoint(accumulate(word)):
            return True
        return any(stem in word for stem in self._inner_stems)

    def advance(self, state: State, unit: str) -> tuple[State, tuple[str, ...]]:
        """The state after one more unit, and the spellings that end with that unit, in the list's order."""
        if unit.isspace() or (not self._disguises and _BETWEEN_WORDS.fullmatch(unit)):
            return self._after_space(state), ()
        is_token = (unit.isascii() and unit.isalnum()) or TOKEN.match(unit) is not None
        after = self._after_characters(state, unit, is_token)
        if self._disguises and unit.startswith("**"):
            after |= self._after_miscounted_stars(state, len(unit))
        spelt = self._spelt(after) if after else ()
        if self._disguises and not is_token and not UNSPACED.match(unit):  # A sign may also just part the letters.
            after |= self._after_space(state)
        return after, spelt

    def _spelling(self, entry: str) -> str:
        spelt = undisguised(entry) if self._disguises else spelling(entry)
        if spelt.isalpha():
            return spelt
        spelt = _BETWEEN_WORDS.sub(" ", spelt).strip()
        return _STAR_AT_A_WORDS_EDGE.sub(WILDCARD, spelt)

    def _after_space(self, state: State) -> State:
        return self._step(state, " ", False, False)

    def _after_characters(self, state: State, unit: str, is_token: bool) -> State:
        characters = undisguised(unit) if self._disguises else spelling(unit)
        if not characters:
            return DEAD
        repeats = _repeats(characters) if self._disguises else set()
        for index, character in enumerate(characters):
            state = self._step(state, character, is_token, index in repeats)
            if not state:
                break
        return state

    def _after_miscounted_stars(self, state: State, stars: int) -> State:
        """People type a star too many or too few: `sh**t`, `f**ing`."""
        reached = DEAD
        for letters in range(1, stars + 2):
            state = self._step(state, "*", False, False)
            if not state:
                break
            if letters >= stars - 1:
                reached |= state
        return reached

    def _next_state(self, state: State, character: str, in_token: bool, is_repeat: bool) -> State:
        if character == " ":
            if self._disguises:
                return frozenset(prefix for prefix in state if prefix and not prefix.endswith(WILDCARD))
            return self._live_prefixes({prefix if prefix.endswith(" ") else prefix + " " for prefix in state})
        letters = readings(character) if self._disguises else {character}
        reached = {prefix + letter for prefix in state for letter in letters if letter != WILDCARD}
        if self._disguises and character in ANY_LETTER:
            begun = (prefix for prefix in sorted(state) if prefix.strip(WILDCARD))
            longer = (extended for prefix in begun for extended in self._with_any_letter(prefix))
            reached.update(islice(longer, MOST_PREFIXES))
        if is_repeat:
            reached |= state
        elif in_token and WILDCARD in self._optional_parts:
            reached.update(prefix for prefix in state if prefix.endswith(WILDCARD))
        return self._live_prefixes(reached)

    def _live_prefixes(self, candidates: set[str]) -> State:
        """Those that begin an entry, each also with the optional parts that follow it."""
        kept: set[str] = set()
        while candidates:
            live = set(filter(self._begins_an_entry, candidates))
            kept |= live
            candidates = {prefix + part for prefix in live for part in self._optional_parts}
        return frozenset(kept) or DEAD

    def _begins_an_entry(self, prefix: str) -> bool:
        index = bisect_left(self._sorted, prefix)
        return index < len(self._sorted) and self._sorted[index].startswith(prefix)

    def _with_any_letter(self, prefix: str) -> Iterator[str]:
        index = bisect_left(self._sorted, prefix + "A")  # past the wildcards, spaces, stars and digits
        while index < len(self._sorted) and self._sorted[index].startswith(prefix):
            longer = self._sorted[index][: len(prefix) + 1]
            yield longer
            index = bisect_left(self._sorted, longer + "\U0010ffff", index + 1)

    def _whole_entries(self, state: State) -> tuple[str, ...]:
        whole = [prefix for prefix in state if prefix in self.ranks]
        return tuple(sorted(whole, key=self.ranks.__getitem__))


def _repeats(characters: str) -> set[int]:
    """The places of repeats that may be passed over. Two of a letter are ordinary spelling, but three are not."""
    places: set[int] = set()
    for run in STRETCH.finditer(characters):
        if run[1] not in ANY_LETTER:
            places.update(range(run.start() + 1, run.end()))
    return places
