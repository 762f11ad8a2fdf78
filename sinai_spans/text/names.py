"""Handles, short codes and bare domains, whose words are joined: `@dick_hansen`, `:clownFace:`, `some-site.net`."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

import regex

from sinai_spans.text.links import DOMAIN_START, UNSPACED
from sinai_spans.text.prose import Rendering

_LETTER = rf"[\w\p{{M}}--[{UNSPACED}]]"
_NAMES = [
    rf"(?<!{_LETTER})(?<![@$*#%])@(?P<name>{_LETTER}+(?:[.@-]{_LETTER}+)*)",
    r"(?<![\w/])/?[ur]/(?P<name>[A-Za-z0-9_-]{3,})",  # a Reddit user or forum
    r"(?<=(?<!\w):)(?P<name>[A-Za-z0-9][A-Za-z0-9_+-]+)(?=:(?!\w))",
    # People leave out the space after a full stop, so a domain needs an ending that is no common word.
    rf"(?P<name>{DOMAIN_START}(?:com|org|net|edu|gov|ru|io|gg))\b",
]
_HINT = re.compile(r"[@/:.]\w")
_PART = re.compile(r"[^_.@+-]+|(?P<separator>.)")
_NUMBER_EDGE = regex.compile(r"(?<=\p{L})(?=\d+$)|(?<=^\d{2,9})(?=\p{L}{3})")
_CAPITAL = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})")
LONGEST_PART = 100  # characters that are searched for words
SHORTEST_MEAN_WORD = 2  # letters. Capitals that come more often are only mockery: "@sTuPiD".


@cache
def _name_pattern() -> regex.Pattern[str]:
    return regex.compile("|".join(_NAMES), regex.VERSION1)


def spaces_in_names(text: str, is_listed: Callable[[str], bool]) -> Iterator[Rendering]:
    """The spaces that part the words of each name. What `is_listed` takes for one word stays whole: `@sshole`."""
    if not _HINT.search(text):
        return
    for name in _name_pattern().finditer(text):
        if name[0].startswith("@"):
            if is_listed(name[0]):
                continue
            yield Rendering(name.start(), name.start() + 1, "@ ")
        for part in _PART.finditer(text, *name.span("name")):
            if part["separator"]:
                yield Rendering(part.start(), part.end(), " ")
                continue
            starts = _word_starts(part[0])
            if starts and not is_listed(part[0]):
                for start in starts:
                    offset = part.start() + start
                    yield Rendering(offset, offset + 1, " " + text[offset])


def _word_starts(part: str) -> list[int]:
    """Where a word other than the first begins in a run of letters and digits."""
    if len(part) > LONGEST_PART:
        return []
    numbers = [edge.start() for edge in _NUMBER_EDGE.finditer(part)]
    capitals = [edge.start() for edge in _CAPITAL.finditer(part)]
    lengths = [end - start for start, end in pairwise([0, *capitals, len(part)])]
    if sum(lengths) <= SHORTEST_MEAN_WORD * len(lengths):
        return numbers
    return sorted(numbers + capitals)
