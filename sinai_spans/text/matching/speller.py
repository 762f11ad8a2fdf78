"""Follows a text, unit by unit, to the entries of a list that it may spell.

A state is the set of entries' beginnings that the text so far can stand for. The entries are kept sorted, so a
beginning is looked up by bisection and a long list needs no tree to be built.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, islice

from sinai_spans.text.matching.letters import (
    ANY_LETTER,
    TOKEN,
    UNSPACED,
    readings,
    spelling,
    unaccented,
    undisguised,
)
from sinai_spans.text.matching.ordinary import STRETCH

State = frozenset[str]
DEAD: State = frozenset()
WILDCARD = "*"
MOST_BEGINNINGS = 1000  # that a row of stars is followed to
SAFE_WITHOUT_ACCENTS = 5  # letters. A shorter word without its accents is often another word: coño and cono.
_HEAD = re.compile(r"\*?[a-z]+")
_BETWEEN_WORDS = re.compile(r"[\s_\u2010\u2011-]+")


class Speller:
    def __init__(self, entries: Iterable[str], *, disguises: bool) -> None:
        """Without `disguises`, only case and the spacing between an entry's words may differ."""
        self._disguises = disguises
        self.entries: dict[str, str] = {}  # by their spellings, in the list's order
        for entry in entries:
            self.entries.setdefault(self._spelling(entry), entry)
        for spelt, entry in list(self.entries.items()):
            if disguises and not spelt.isascii() and len(spelt.strip(WILDCARD)) >= SAFE_WITHOUT_ACCENTS:
                self.entries.setdefault(unaccented(spelt), entry)
        self._ranks = {spelt: rank for rank, spelt in enumerate(self.entries)}
        self._sorted = sorted(self.entries)
        self._empty_parts = [part for part in ("* " if disguises else "*") if part in "".join(self._sorted)]
        self._step, self._spelt = lru_cache(50_000)(self._next_state), lru_cache(20_000)(self._whole_entries)
        self.start = self._with_empty_parts({""})
        # What a phrase or an entry with a wildcard begins with, such as "git" and "*bot".
        heads = (_HEAD.match(spelt) for spelt in self.entries if not spelt.isalpha())
        self._heads = {head[0] for head in heads if head}
        self._inner_heads = [head[1:] for head in self._heads if head[0] == WILDCARD]

    def may_begin_in(self, word: str) -> bool:
        """Whether an entry may begin in a word of `a` to `z` that is no disguise. It is quicker than `advance`."""
        if word in self.entries or not self._heads.isdisjoint(accumulate(word)):
            return True
        return any(map(word.__contains__, self._inner_heads))

    def advance(self, state: State, unit: str) -> tuple[State, tuple[str, ...]]:
        """The state after one more unit, and the spellings that end with that unit, in the list's order."""
        if unit.isspace() or (not self._disguises and _BETWEEN_WORDS.fullmatch(unit)):
            return self._step(state, " ", False, False), ()
        is_token = (unit.isascii() and unit.isalnum()) or TOKEN.match(unit) is not None
        characters = undisguised(unit) if self._disguises else spelling(unit)
        stretched = self._stretched(characters) if self._disguises and STRETCH.search(characters) else ()
        after = state if characters else DEAD
        for index, character in enumerate(characters):
            if not (after := self._step(after, character, is_token, index in stretched)):
                break
        if self._disguises and unit.startswith("**"):
            after |= self._after_miscounted_stars(state, len(unit))
        spelt = self._spelt(after) if after else ()
        if self._disguises and not is_token and not UNSPACED.match(unit):  # a sign may also just part the letters
            after |= self._step(state, " ", False, False)
        return after, spelt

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

    def _spelling(self, entry: str) -> str:
        spelt = undisguised(entry) if self._disguises else spelling(entry)
        return spelt if spelt.isalpha() else re.sub(r"\*+", WILDCARD, _BETWEEN_WORDS.sub(" ", spelt).strip())

    @staticmethod
    def _stretched(characters: str) -> set[int]:
        """The places of repeats that may be passed over. Two of a letter are ordinary spelling, but three are not."""
        runs = (run for run in STRETCH.finditer(characters) if run[1] not in ANY_LETTER)
        return {index for run in runs for index in range(run.start() + 1, run.end())}

    def _next_state(self, state: State, character: str, in_token: bool, is_repeat: bool) -> State:
        if character == " ":
            if self._disguises:
                return frozenset(so_far for so_far in state if so_far and not so_far.endswith(WILDCARD))
            return self._with_empty_parts({so_far if so_far.endswith(" ") else so_far + " " for so_far in state})
        letters = (readings(character) if self._disguises else {character}) - {WILDCARD}
        reached = {so_far + letter for so_far in state for letter in letters}
        if self._disguises and character in ANY_LETTER:
            begun = (so_far for so_far in sorted(state) if so_far.strip(WILDCARD))
            reached.update(
                islice((more for so_far in begun for more in self._with_any_letter(so_far)), MOST_BEGINNINGS)
            )
        if is_repeat:
            reached |= state
        elif in_token and WILDCARD in self._empty_parts:
            reached.update(so_far for so_far in state if so_far.endswith(WILDCARD))
        return self._with_empty_parts(reached)

    def _with_empty_parts(self, beginnings: set[str]) -> State:
        """Those that begin an entry. A wildcard may stand for nothing, and in a disguise so may a space."""
        kept: set[str] = set()
        while beginnings := set(filter(self._begins_an_entry, beginnings)):
            kept |= beginnings
            beginnings = {so_far + part for so_far in beginnings for part in self._empty_parts}
        return frozenset(kept) or DEAD

    def _begins_an_entry(self, beginning: str) -> bool:
        index = bisect_left(self._sorted, beginning)
        return index < len(self._sorted) and self._sorted[index].startswith(beginning)

    def _with_any_letter(self, beginning: str) -> Iterator[str]:
        index = bisect_left(self._sorted, beginning + "A")  # past the spaces, wildcards and digits
        while index < len(self._sorted) and self._sorted[index].startswith(beginning):
            longer = self._sorted[index][: len(beginning) + 1]
            yield longer
            index = bisect_left(self._sorted, longer + "\U0010ffff", index + 1)

    def _whole_entries(self, state: State) -> tuple[str, ...]:
        return tuple(sorted(filter(self._ranks.__contains__, state), key=self._ranks.__getitem__))
