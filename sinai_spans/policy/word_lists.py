"""A policy's lists, and the swear words that come with the package, found in a text."""

import tomllib
from bisect import bisect_right
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal, NamedTuple

from sinai_spans.policy.decisions import Policy
from sinai_spans.policy.entries import Entries
from sinai_spans.text.edits import blank
from sinai_spans.text.links import find_links
from sinai_spans.text.matching.finder import Match, WordFinder

Marking = Literal["block", "every_swear_word"]


class SwearWords(NamedTuple):
    """The three lists that each language's file has. `swear_words/README.md` says what goes in which."""

    always: WordFinder
    when_flagged: WordFinder
    harmless: WordFinder


@dataclass(frozen=True)
class Listed:
    """What the lists found in one text."""

    text: str
    allowed: list[Match]
    blocked: list[Match]
    swear_words: SwearWords | None

    def marked(self, *, is_flagged: bool) -> list[tuple[Marking, Match]]:
        """The matches to mark, in order. A word with a harmless sense counts only in a post that is flagged anyway."""
        rude: list[Match] = []
        if self.swear_words:
            rude = self._without_harmless(self.swear_words, self.swear_words.always.find(self.text))
            if is_flagged or rude or self.blocked:
                doubtful = self._without_harmless(self.swear_words, self.swear_words.when_flagged.find(self.text))
                rude = sorted(rude + _apart_from(doubtful, rude))
        marked: list[tuple[Marking, Match]] = [("block", match) for match in self.blocked]
        marked += [("every_swear_word", match) for match in _apart_from(rude, self.blocked)]
        return sorted(marked, key=lambda one: one[1])

    def _without_harmless(self, swear_words: SwearWords, matches: list[Match]) -> list[Match]:
        return matches and _apart_from(_apart_from(matches, self.allowed), swear_words.harmless.find(self.text))


class WordLists(NamedTuple):
    allow: WordFinder | None
    block: WordFinder | None
    swear_words: SwearWords | None

    def find(self, text: str) -> Listed:
        """An allowed phrase wins over a blocked one, unless it lies within a longer blocked phrase."""
        if any(self) and (links := find_links(text, self._is_listed)):
            text = blank(text, links, "\0")  # which no phrase reaches across
        allowed = self.allow.find(text) if self.allow else []
        blocked = self.block.find(text) if self.block else []
        if allowed and blocked:
            allowed = [match for match in allowed if not _is_inside(match, blocked)]
            blocked = _apart_from(blocked, allowed)
        return Listed(text, allowed, blocked, self.swear_words)

    def _is_listed(self, word: str) -> bool:
        finders = self.block, self.swear_words.always if self.swear_words else None
        return any(finder.spells(word) for finder in finders if finder)


def word_lists(policy: Policy) -> WordLists:
    """Each list is prepared once, however many copies of the policy there are."""
    return WordLists(
        _finder(Entries.of("allow", policy.allow), disguises=False) if policy.allow else None,
        _finder(Entries.of("block", policy.block), disguises=True) if policy.block else None,
        _swear_words() if policy.every_swear_word else None,
    )


@lru_cache(8)
def _finder(entries: Entries, *, disguises: bool) -> WordFinder:
    return WordFinder(entries, disguises=disguises)


def swear_word_entries(name: str) -> list[str]:
    """The entries of one of the three lists, in every language."""
    paths = sorted((files(__package__) / "swear_words").iterdir(), key=lambda path: path.name)
    languages = [tomllib.loads(path.read_text("utf-8")) for path in paths if path.name.endswith(".toml")]
    items = (item for language in languages for item in language.get(name, "").replace("\n", ",").split(","))
    return [item.strip() for item in items if item.strip()]


@cache
def _swear_words() -> SwearWords:
    always, when_flagged, harmless = map(swear_word_entries, SwearWords._fields)
    return SwearWords(WordFinder(always), WordFinder(when_flagged), WordFinder(harmless, disguises=False))


def _first_overlap(match: Match, others: list[Match]) -> Match | None:
    index = bisect_right(others, match.start, key=lambda other: other.end)
    return others[index] if index < len(others) and others[index].start < match.end else None


def _apart_from(matches: list[Match], others: list[Match]) -> list[Match]:
    return [match for match in matches if not _first_overlap(match, others)]


def _is_inside(match: Match, others: list[Match]) -> bool:
    other = _first_overlap(match, others)
    return other is not None and other.start <= match.start and match.end <= other.end and other[:2] != match[:2]
