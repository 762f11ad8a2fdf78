"""Follows a text, unit by unit, to the entries of a list that it may spell.

A state is the set of entries' prefixes that the text so far can stand for. The entries are kept sorted, so a prefix is
looked up by bisection and a long list needs no trie to be built.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, islice

from sinai_spans.text.matching.letters import (
    ANY_LETTER,
    STRETCH,
    TOKEN,
    UNSPACED,
    WILDCARD,
    readings,
    spelling,
    unaccented,
    undisguised,
)

State = frozenset[str]
DEAD: State = frozenset()
MOST_PREFIXES = 1000  # that a row of stars is followed to
SAFE_WITHOUT_ACCENTS = 5  # letters. A shorter word without its accents is often another word: coño and cono.
_HEAD = re.compile(f"{WILDCARD}?[a-z]+")
_BETWEEN_WORDS = re.compile(r"[\s_\u2010\u2011-]+")
_STAR_AT_A_WORDS_EDGE = re.compile(r"(?<![^ ])\*(?!\*)|(?<!\*)\*(?![^ ])")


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

        # What a phrase or an entry with a wildcard begins with, such as "git" and "*bot".
        heads = (_HEAD.match(spelt) for spelt in self.entries if not spelt.isalpha())
        self._heads = {head[0] for head in heads if head}
        self._inner_heads = [head[1:] for head in self._heads if head[0] == WILDCARD]

        self._step = lru_cache(50_000)(self._next_state)
        self._spelt = lru_cache(20_000)(self._whole_entries)

    def may_begin_in(self, word: str) -> bool:
        """Whether an entry may begin in a word of `a` to `z` that is no disguise. It is quicker than `advance`."""
        if word in self.entries or not self._heads.isdisjoint(accumulate(word)):
            return True
        return any(head in word for head in self._inner_heads)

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
