"""Ordinary text often spells a listed word by chance: "put a", "A55", "año". These rules tell it from a disguise."""

import re
from typing import NamedTuple

import regex

from sinai_spans.text.letters import (
    ACCENTED,
    ANY_LETTER,
    CYRILLIC_TWINS,
    LATIN_TWINS,
    LOOK_ALIKES,
    MARK,
    SIGN_LETTERS,
    UNSPACED,
    WILDCARD,
    are_flags,
    is_fragment,
    script,
    stands_alone,
    undisguised,
    unstyled,
)

WIDEST_GAP = 3  # characters between the pieces of a split word
CONTEXT = 200  # characters on either side that are looked at
_GAP = regex.compile(rf"([^\p{{L}}\p{{N}}\p{{M}}{regex.escape(SIGN_LETTERS + ANY_LETTER + WILDCARD)}]+)")
_BETWEEN_WORDS = re.compile(r"\s+|[^\s\0]{1,3}")
_QUANTITY = re.compile(r"\d+(?:st|nd|rd|th|[ap]m|[kmg][bmg]|cm|ml|er|re|[a-z])|[a-z]{1,3}\d{3,}|[a-z]{2}\d")
_PUNCTUATION = re.compile("[,;:?()\\[\\]\"'\n\u2014\u2018-\u201f\u2026\u3001-\u3011\uff01-\uff1f]")
_OPENING_STAR = re.compile(r"(?<![\w*])\*+\w")
_AFTER_APOSTROPHE = re.compile(r"\w['\u2019]\Z")


class Candidate(NamedTuple):
    """A stretch of text that may spell an entry, with what stands around it."""

    before: str
    written: str
    after: str
    entry: str  # as the speller spells it

    @classmethod
    def at(cls, text: str, start: int, end: int, entry: str) -> "Candidate":
        return cls(text[max(start - CONTEXT, 0) : start], text[start:end], text[end : end + CONTEXT], entry)

    @property
    def letters(self) -> str:
        return self.entry.replace(WILDCARD, "").replace(" ", "")


def _is_plainly(entry: str, read: str) -> bool:
    """Whether a spelling is the entry's own, with nothing in place of its letters and nothing between them."""
    if entry.isalpha():
        return read == entry
    pattern = re.escape(entry).replace(WILDCARD, r"[^\s.,-]*").replace(r"\ ", r"[\s_-]+")
    return re.fullmatch(pattern, read) is not None


def is_meant(candidate: Candidate) -> bool:
    """Whether the writer meant the entry."""
    if are_flags(candidate.written):
        return False
    read = undisguised(candidate.written)
    if _is_plainly(candidate.entry, read):
        return True
    is_too_short = len(candidate.letters) < (2 if _has_syllables(candidate.letters) else 3)
    if is_too_short or read in LOOK_ALIKES:
        return False
    mistakes = _is_a_number, _is_punctuated, _is_another_script, _is_accented_word, _is_several_words
    return not any(is_mistake(candidate, read) for is_mistake in mistakes)


def _has_syllables(letters: str) -> bool:
    """In Korean and Chinese one character says as much as two or three Latin letters."""
    return script(letters[0]) == "HANGUL" or UNSPACED.match(letters) is not None


def _is_a_number(candidate: Candidate, read: str) -> bool:
    """Such as 455, A55, 10th and $5."""
    letters = sum(map(str.isalpha, read))
    digits = sum(map(str.isdigit, read))
    if not digits:
        return not letters
    return letters < 2 or digits > letters + 1 or _QUANTITY.fullmatch(read) is not None


def _is_punctuated(candidate: Candidate, read: str) -> bool:
    """A sign at the end is more often an exclamation, emphasis or a footnote than a letter."""
    if read[-1] in "!%|+" or (read[0] in "!|+" and read[1] in " !|+"):
        return True
    if read[0] == "@" and candidate.entry.startswith("a "):  # a mention: "@dick" is not "a dick"
        return True
    stars = len(read) - len(read.rstrip(ANY_LETTER))
    if not stars:
        return False
    if len(read.replace(" ", "")) < len(candidate.letters):  # Only stars inside a word may be too few.
        return True
    if read[:-stars].endswith(" "):  # They open the next word: "you **two**".
        return True
    if (stars == 1 and len(read) < 4) or read[-1] == "#" or candidate.after[:1].isdigit():
        return True
    return _OPENING_STAR.search(candidate.before + read[0]) is not None


def _is_another_script(candidate: Candidate, read: str) -> bool:
    """A word with no letter of the entry's script is a disguise only if it looks exactly like the entry."""
    wanted = script(next(filter(str.isalpha, candidate.letters), "a"))
    letters = list(filter(str.isalpha, unstyled(candidate.written)))
    if wanted in map(script, letters):
        return False
    twins = {"LATIN": LATIN_TWINS, "CYRILLIC": CYRILLIC_TWINS}.get(wanted, {})
    is_among_its_own = wanted != "LATIN" and wanted in map(script, candidate.before + candidate.after)
    return not all(letter in twins for letter in letters) or len(letters) < (3 if is_among_its_own else 4)


def _is_accented_word(candidate: Candidate, read: str) -> bool:
    """In a post whose other words have accents too, they belong to its language. Turkish alone has the dotless i."""
    added = set(ACCENTED.findall(read)) - set(candidate.entry)
    if not added or MARK.search(read):
        return False
    if not ACCENTED.search(read[:-1]):  # salé is not sale
        return True
    is_doubtful = len(candidate.letters) < 5 or "ı" in added
    return is_doubtful and ACCENTED.search(candidate.before + candidate.after) is not None


def _is_several_words(candidate: Candidate, read: str) -> bool:
    parts = _GAP.split(read)
    pieces = parts[::2]
    gaps = parts[1::2]
    if len(gaps) <= len(_GAP.findall(candidate.entry)):  # the gaps of a phrase
        return not all(map(_BETWEEN_WORDS.fullmatch, gaps))
    if max(map(len, gaps)) > WIDEST_GAP or "\0" in read or "'" in read:
        return True
    if UNSPACED.match(candidate.letters):
        return _PUNCTUATION.search(read) is not None
    if _AFTER_APOSTROPHE.search(candidate.before) and len(pieces[0]) <= 2 and candidate.before[-2:-1] not in "dl":
        return True
    if all(len(piece) == 1 for piece in pieces) and (len(pieces) > 2 or _has_syllables(candidate.letters)):
        return not _is_spelt_out(candidate, gaps)
    if len(candidate.letters) < (3 if _has_syllables(candidate.letters) else 4):
        return True
    if not all(any(map(str.isalnum, piece)) for piece in pieces) or set(ACCENTED.findall(read)) - set(candidate.entry):
        return True
    if any(map(str.isspace, "".join(gaps))):
        return not _is_split_by_spaces(candidate, pieces, gaps)
    # A wildcard would read "finish.It" as a word that ends in a listed one.
    return WILDCARD in candidate.entry and len(pieces) == 2 and len("".join(pieces)) > len(candidate.letters) + 3


def _is_spelt_out(candidate: Candidate, gaps: list[str]) -> bool:
    """Single letters may be only a part of a longer word that is spelt out."""
    if _has_syllables(candidate.letters):
        return True
    earlier = _single_letters(undisguised(candidate.before)[::-1], gaps[0][::-1])[::-1]
    later = _single_letters(undisguised(candidate.after), gaps[-1])
    if candidate.entry.startswith(WILDCARD):
        earlier = ""
    if candidate.entry.endswith(WILDCARD) or later in ("s", "i", "a"):
        later = ""
    return stands_alone(candidate.letters, earlier, later)


def _single_letters(text: str, gap: str) -> str:
    """The letters at the start of the text that each stand alone after `gap`."""
    row = re.match(rf"(?:{re.escape(gap)}[^\W\d_](?![\w']))*", text)
    assert row
    return "".join(filter(str.isalpha, row[0]))


def _is_split_by_spaces(candidate: Candidate, pieces: list[str], gaps: list[str]) -> bool:
    """Two words often join into a third, as in "pen is", so one piece must be no word."""
    if not all(gap.isspace() and "\n" not in gap for gap in gaps) or any(piece[-1:] in "!|" for piece in pieces):
        return False
    if any("**" in piece for piece in pieces):  # Stars fit too many words: "c**t c**k" is not "crotch".
        return False
    if WILDCARD in candidate.entry and len("".join(pieces)) > len(candidate.letters) and len(pieces) < 4:
        return False
    written = unstyled(candidate.written)
    if not written.isupper() and any(map(str.isupper, written[1:])):  # a name or an abbreviation
        return False
    fragments = list(filter(is_fragment, pieces))
    if len(pieces) > 2 or len(candidate.letters) >= 5:
        return bool(fragments)
    return any(len(fragment) == 1 or re.fullmatch("[b-df-hj-np-tv-xz]+", fragment) for fragment in fragments)
