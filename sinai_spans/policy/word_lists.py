"""A policy's lists, and the slurs and swear words that come with the package, found in a text."""

import re
import tomllib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Literal, NamedTuple

from sinai_spans.policy.policy import Entries, Policy
from sinai_spans.text.chat import MAY_READ_OTHERWISE, read_as_chat
from sinai_spans.text.decoration import without_bbcode
from sinai_spans.text.edits import Prose, blank
from sinai_spans.text.finder import Match, WordFinder
from sinai_spans.text.letters import ANY_LETTER
from sinai_spans.text.words import split_sentences

Marking = Literal["block", "every_swear_word", "slurs"]
Folder = Literal["slurs", "swear_words"]
_PIECE = re.compile(r"[^\W_]+")
_NO_WORD = "\0"  # stands for each character of a link, so that no phrase reaches across one


class PackagedList(NamedTuple):
    """The three lists that each language's file has. The README in their folder says what goes in which."""

    always: WordFinder
    when_flagged: WordFinder
    harmless: WordFinder


class SearchedText:
    """A text that is searched both as it is written (`@sshole`, `spam.com`) and as it is read (`&4idiot`)."""

    def __init__(self, source: str) -> None:
        self.source = source

    def find(self, finder: WordFinder, *, in_links: bool = False) -> list[Match]:
        """The finder's matches in order, at the source's offsets."""
        if not MAY_READ_OTHERWISE.search(self.source) and "[" not in self.source:
            return finder.find(self.source)
        matches = finder.find(self._readable.text)
        if self._readable.text == self.source:
            return matches
        read = [Match(*self._readable.in_source(start, end), entry) for start, end, entry in matches]
        written = finder.find(blank(self.source, self._links, _NO_WORD))
        # A longer entry wins, but not the same entry with a colour code under its wildcard.
        written = [match for match in written if not _has_same_entry(match, read)]
        read = [match for match in read if not _is_inside(match, written)]
        linked = list(self._find_in_links(finder)) if in_links else []
        return sorted(read + _apart_from(written, read) + linked)

    def _find_in_links(self, finder: WordFinder) -> Iterator[Match]:
        """The signs of a link separate its words, so they join no pieces into one, as they may in a disguise."""
        for link_start, link_end in self._links:
            link = self.source[link_start:link_end]
            for start, end, entry in finder.find(link):
                if len(_PIECE.findall(link, start, end)) <= len(_PIECE.findall(entry)):
                    yield Match(link_start + start, link_start + end, entry)

    @cached_property
    def _readable(self) -> Prose:
        return read_as_chat(without_bbcode(self.source), filler=_NO_WORD)

    @cached_property
    def _links(self) -> list[tuple[int, int]]:
        return [self._readable.in_source(*link.span()) for link in re.finditer(f"{_NO_WORD}+", self._readable.text)]


class Listed:
    """What the lists find in one text. An allowed phrase wins over a blocked one, unless it lies in a longer one."""

    def __init__(self, text: str, policy: Policy, *, slurs: bool) -> None:
        self._text = SearchedText(text)
        self._slurs = packaged_list("slurs") if slurs else None
        self._swear_words = packaged_list("swear_words") if policy.every_swear_word else None
        allow = Entries.of("allow", policy.allow)
        block = Entries.of("block", policy.block)
        allowed = self._text.find(_finder(allow, disguises=False), in_links=True) if allow else []
        blocked = self._text.find(_finder(block, disguises=True), in_links=True) if block else []
        self.allowed = [match for match in allowed if not _is_inside(match, blocked)]
        self.blocked = _apart_from(blocked, self.allowed)

    def marked(self, model_spans: Sequence[int]) -> list[tuple[Marking, Match]]:
        """The matches to mark, in order. `model_spans` has the start of each span that the model marked.

        A slur with an innocent sense counts only in a sentence that is flagged anyway, and a swear word with one only
        in such a post.
        """
        marked: list[tuple[Marking, Match]] = [("block", match) for match in self.blocked]

        def add(key: Marking, matches: list[Match]) -> None:
            marked.extend([(key, match) for match in _apart_from(matches, [match for _, match in marked])])
            marked.sort(key=itemgetter(1))

        if self._slurs:
            add("slurs", self._not_harmless(self._find_slurs(self._slurs.always), self._slurs))
            flagged = [*model_spans, *(match.start for _, match in marked)]
            if flagged:
                add("slurs", self._in_sentences_of(flagged, self._find_slurs(self._slurs.when_flagged)))
        if self._swear_words:
            add("every_swear_word", self._find_swearing(self._swear_words.always, self._swear_words))
            if model_spans or marked:
                add("every_swear_word", self._find_swearing(self._swear_words.when_flagged, self._swear_words))
        return marked

    def _find_slurs(self, finder: WordFinder) -> list[Match]:
        matches = _apart_from(self._text.find(finder, in_links=True), self.allowed)
        return [match for match in matches if _is_legible(match, self._text.source)]

    def _find_swearing(self, finder: WordFinder, lists: PackagedList) -> list[Match]:
        return self._not_harmless(_apart_from(self._text.find(finder), self.allowed), lists)

    def _not_harmless(self, matches: list[Match], lists: PackagedList) -> list[Match]:
        return _apart_from(matches, self._text.find(lists.harmless, in_links=True)) if matches else []

    def _in_sentences_of(self, offsets: Sequence[int], matches: list[Match]) -> list[Match]:
        if not matches:
            return []
        starts = [start for start, _ in split_sentences(self._text.source)]
        sentences = {bisect_right(starts, offset) for offset in offsets}
        return [match for match in matches if bisect_right(starts, match.start) in sentences]


@lru_cache(8)
def _finder(entries: Entries, *, disguises: bool) -> WordFinder:
    """Each list is prepared once, however many copies of the policy there are."""
    return WordFinder(entries, disguises=disguises)


@cache
def packaged_entries(folder: Folder) -> dict[str, list[str]]:
    """The entries of each of the folder's three lists, in every language."""
    entries: dict[str, list[str]] = {name: [] for name in PackagedList._fields}
    for path in sorted(Path(__file__).with_name(folder).glob("*.toml")):
        for name, listed in tomllib.loads(path.read_text("utf-8")).items():
            entries[name] += filter(None, map(str.strip, re.split("[,\n]", listed)))
    return entries


@cache
def packaged_list(folder: Folder) -> PackagedList:
    entries = packaged_entries(folder)
    return PackagedList(
        always=WordFinder(entries["always"], optional_accents=True),
        when_flagged=WordFinder(entries["when_flagged"], optional_accents=True),
        harmless=WordFinder(entries["harmless"], disguises=False),
    )


def _is_legible(match: Match, text: str) -> bool:
    """Stars fit any letters, so `f***` and the beginning of `f**k` would be taken for slurs."""
    written = text[match.start : match.end]
    stars = sum(map(written.count, ANY_LETTER))
    return not stars or (2 * stars <= len(written) and not text[match.end : match.end + 1].isalpha())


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
