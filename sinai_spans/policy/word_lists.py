"""A policy's lists, and the swear words that come with the package, found in a text."""

import re
import tomllib
from bisect import bisect_right
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import Literal, NamedTuple

from sinai_spans.policy.decisions import Policy
from sinai_spans.policy.entries import Entries
from sinai_spans.text.edits import blank
from sinai_spans.text.matching.finder import Match, WordFinder
from sinai_spans.text.readable import Readable

Marking = Literal["block", "every_swear_word"]
_NO_WORD = "\0"  # stands for each character of a link, so that no phrase reaches across one


class SwearWords(NamedTuple):
    """The three lists that each language's file has. `swear_words/README.md` says what goes in which."""

    always: WordFinder
    when_flagged: WordFinder
    harmless: WordFinder


class SearchedText:
    """A text without its links, searched as it is written (`@sshole`, `spam.com`) and as read (`&4idiot`)."""

    def __init__(self, source: str) -> None:
        self._source = source

    def find(self, finder: WordFinder | None) -> list[Match]:
        """The finder's matches in order, at the source's offsets."""
        if finder is None:
            return []
        matches = finder.find(self._readable.text)
        if self._readable.text == self._source:
            return matches
        read = [Match(*self._readable.in_source(start, end), entry) for start, end, entry in matches]
        written = finder.find(self._written)
        # A longer entry wins, but not the same entry with a colour code under its wildcard.
        written = [match for match in written if not _has_same_entry(match, read)]
        read = [match for match in read if not _is_inside(match, written)]
        return sorted(read + _apart_from(written, read))

    @cached_property
    def _readable(self) -> Readable:
        return Readable(self._source, filler=_NO_WORD)

    @cached_property
    def _written(self) -> str:
        links = [self._readable.in_source(*link.span()) for link in re.finditer(f"{_NO_WORD}+", self._readable.text)]
        return blank(self._source, links, _NO_WORD)


@dataclass(frozen=True)
class Listed:
    """What the lists found in one text."""

    text: SearchedText
    allowed: list[Match]
    blocked: list[Match]
    swear_words: SwearWords | None

    def marked(self, *, is_flagged: bool) -> list[tuple[Marking, Match]]:
        """The matches to mark, in order. A word with a harmless sense counts only in a post that is flagged anyway."""
        rude: list[Match] = []
        if self.swear_words:
            rude = self._rude(self.swear_words.always, self.swear_words.harmless)
            if is_flagged or rude or self.blocked:
                doubtful = self._rude(self.swear_words.when_flagged, self.swear_words.harmless)
                rude = sorted(rude + _apart_from(doubtful, rude))
        marked: list[tuple[Marking, Match]] = [("block", match) for match in self.blocked]
        marked += [("every_swear_word", match) for match in _apart_from(rude, self.blocked)]
        return sorted(marked, key=lambda marking_and_match: marking_and_match[1])

    def _rude(self, finder: WordFinder, harmless: WordFinder) -> list[Match]:
        matches = _apart_from(self.text.find(finder), self.allowed)
        if not matches:
            return []
        return _apart_from(matches, self.text.find(harmless))


class WordLists(NamedTuple):
    """A policy's lists, ready to search. One that the policy lacks is `None`."""

    allow: WordFinder | None
    block: WordFinder | None
    swear_words: SwearWords | None

    def find(self, text: str) -> Listed:
        """An allowed phrase wins over a blocked one, unless it lies within a longer blocked phrase."""
        searched = SearchedText(text)
        allowed = searched.find(self.allow)
        blocked = searched.find(self.block)
        if allowed and blocked:
            allowed = [match for match in allowed if not _is_inside(match, blocked)]
            blocked = _apart_from(blocked, allowed)
        return Listed(searched, allowed, blocked, self.swear_words)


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
    entries = []
    for path in sorted((files(__package__) / "swear_words").iterdir(), key=lambda path: path.name):
        if path.name.endswith(".toml"):
            lists = tomllib.loads(path.read_text("utf-8"))
            entries += [item.strip() for item in re.split("[,\n]", lists.get(name, ""))]
    return [entry for entry in entries if entry]


@cache
def _swear_words() -> SwearWords:
    return SwearWords(
        always=WordFinder(swear_word_entries("always"), optional_accents=True),
        when_flagged=WordFinder(swear_word_entries("when_flagged"), optional_accents=True),
        harmless=WordFinder(swear_word_entries("harmless"), disguises=False),
    )


def _first_overlap(match: Match, others: list[Match]) -> Match | None:
    index = bisect_right(others, match.start, key=lambda other: other.end)
    return others[index] if index < len(others) and others[index].start < match.end else None


def _has_same_entry(match: Match, others: list[Match]) -> bool:
    other = _first_overlap(match, others)
    return other is not None and other.entry == match.entry


def _apart_from(matches: list[Match], others: list[Match]) -> list[Match]:
    return [match for match in matches if not _first_overlap(match, others)]


def _is_inside(match: Match, others: list[Match]) -> bool:
    """Whether the match lies within a longer one."""
    other = _first_overlap(match, others)
    if other is None or (other.start, other.end) == (match.start, match.end):
        return False
    return other.start <= match.start and match.end <= other.end
