"""What ordinary text looks like, as far as the rules for disguises need to know."""

import re
import tomllib
from importlib.resources import files
from itertools import compress

import regex

from sinai_spans.text.matching.letters import CYRILLIC_TWINS, FLAG_LETTERS, LATIN_TWINS, STRETCH, unstyled
from sinai_spans.text.memo import Memo

_LISTS = tomllib.loads((files(__package__) / "ordinary.toml").read_text("utf-8"))
SHORT_WORDS = frozenset(_LISTS["short"].split())
LOOK_ALIKES = frozenset(_LISTS["look_alikes"].split())
_LINKING_WORDS = tuple(_LISTS["linking"].split())
COUNTRY_CODES = frozenset(_LISTS["flags"].split())
FLAG_ROW = re.compile(f"(?:[{FLAG_LETTERS}]{{2}})+")
_OPENING = "\"'([\u201c\u2018\u201e«¿¡"
_CLOSING = "\"')].,:;?!\u201d\u2019»\u2026\u060c\u061f\u0964"
_ONE_WORD = re.compile("(?:[A-Za-z][a-z]*|[A-Z]+)(?:['\u2019][a-z]{1,2})?|[А-яЁё][а-яё]*|[\u0621-\u063a\u0641-\u064a]+")
_NO_LETTERS = regex.compile(r"[\d$%&.,:/\p{Dash}]*|[\d\p{Han}\u3000-\u30ff！（），：；？\u201c\u201d]+")
_TWINS = frozenset(LATIN_TWINS | CYRILLIC_TWINS)
PIECES_BEFORE_A_FRAGMENT = 2  # as in "id i ot"


def unusual_places(chunks: list[str]) -> set[int]:
    """The places, among a text's runs between white space, where a disguise may begin. Most posts have few or none."""
    places: set[int] = set()
    reaches = list(map(_REACHES.__getitem__, chunks))
    if any(reaches):
        for index in compress(range(len(chunks)), reaches):
            first = max(index + 1 - reaches[index], 0)
            places.update(range(first, index + 1))
    return places


def _reach(chunk: str) -> int:
    """How many chunks, counting back from this one, a disguise that includes it may begin in."""
    core = chunk.lstrip(_OPENING).rstrip(_CLOSING)
    is_word = _ONE_WORD.fullmatch(core) is not None
    if not is_word and _NO_LETTERS.fullmatch(core):
        return 0
    if is_fragment(core.lower()) or (len(core) == 1 and core not in "aAI"):
        may_be_a_later_piece = core.isalnum() and (core.islower() or len(core) == 1)  # unlike a name or "FBI"
        return 1 + PIECES_BEFORE_A_FRAGMENT if may_be_a_later_piece else 1
    is_stretched = STRETCH.search(core.lower()) is not None
    fits_two_scripts = len(core) > 2 and _TWINS.issuperset(core)
    return 1 if is_stretched or fits_two_scripts or not is_word else 0


_REACHES = Memo(_reach)


def are_flags(text: str) -> bool:
    """Whether the text is nothing but the flags of countries, which are written as pairs of flag letters."""
    rows = text.split()
    return all(map(FLAG_ROW.fullmatch, rows)) and COUNTRY_CODES.issuperset(re.findall("..", unstyled("".join(rows))))


def is_fragment(piece: str) -> bool:
    """Whether a piece between spaces is too short to be a rare word, and is no common one."""
    return len(piece) <= 3 and piece not in SHORT_WORDS and not piece.isdigit()


def stands_alone(word: str, before: str, after: str) -> bool:
    """Whether a word among letters that run together is a word of its own, and not a part of a longer one."""
    if any(word in other and other in before[-12:] + word + after[:12] for other in LOOK_ALIKES):
        return False
    opens = before in ("", "a", "u") or before.endswith(_LINKING_WORDS)
    closes = after in ("", "u") or after.startswith(_LINKING_WORDS)
    if len(word) < 4:
        return before in ("", "a", *_LINKING_WORDS) and after in ("", *_LINKING_WORDS)
    is_long = len(word) >= 5
    return (opens or (is_long and len(before) >= 4)) and (closes or (is_long and len(after) >= 4))
