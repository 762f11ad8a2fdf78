"""What ordinary text looks like, as far as the rules for disguises need to know."""

import re
import tomllib
from importlib.resources import files

from sinai_spans.text.matching.letters import FLAG_LETTERS, unstyled

_LISTS = tomllib.loads((files(__package__) / "ordinary.toml").read_text("utf-8"))
SHORT_WORDS = frozenset(_LISTS["short"].split())
LOOK_ALIKES = frozenset(_LISTS["look_alikes"].split())
_LINKING_WORDS = tuple(_LISTS["linking"].split())
_FLAGS, _RARE_FLAGS = frozenset(_LISTS["flags"].split()), frozenset(_LISTS["rare_flags"].split())
_FLAG_ROW = re.compile(f"(?:[{FLAG_LETTERS}]{{2}})+")


def are_flags(text: str, *, rare_ones_too: bool) -> bool:
    """Whether the text is nothing but the flags of real places, which are written as pairs of flag letters."""
    rows = [] if text.isascii() else re.findall(rf"[{FLAG_LETTERS}]+|\w", text)
    if not rows or not all(map(_FLAG_ROW.fullmatch, rows)):
        return False
    codes = re.findall("..", unstyled("".join(rows)))
    return all(code in _FLAGS or (rare_ones_too and code in _RARE_FLAGS) for code in codes)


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
