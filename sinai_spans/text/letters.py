"""What a character may stand for in a disguise, and what ordinary text looks like.

Ordinary text often spells a listed word by chance: "put a", "A55", "año". `is_meant` tells it from a disguise.
"""

import re
import tomllib
import unicodedata
from functools import lru_cache
from importlib.resources import files
from itertools import compress
from typing import NamedTuple

import regex

from sinai_spans.text.words import Memo, without_vowel_marks

ANY_LETTER = "*#"
WILDCARD = "\x01"  # stands for any letters in an entry's spelling, where a star is a star
STRETCH = re.compile(r"(.)\1{2,}")
SIGN_LETTERS = "@$!%|+€£¢"
# Ranges for a character class. Styled letters are small capitals and circled, full-width, mathematical and boxed ones.
STYLED = (
    "\u0262\u026a\u0274\u0280\u028f\u0299\u029c\u029f\u02b0-\u02b8\u02e1-\u02e3\u1d00-\u1dbf\u2071\u207f"
    "\u2102\u210a-\u2113\u2115\u2119-\u211d\u2124\u2128\u212c\u212d\u212f-\u2131\u2133\u2134\u2139\u2145-\u2149"
    "\u249c-\u24e9\ua730\ua731\ua7af\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d7ff\U0001f110-\U0001f129"
    "\U0001f130-\U0001f149\U0001f150-\U0001f169\U0001f170-\U0001f189"
)
FLAG_LETTERS = "\U0001f1e6-\U0001f1ff"
INVISIBLE = (
    "\xad\u034f\u061c\u115f\u1160\u180b-\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0"
    "\U000e0000-\U000e01ef"
)
# Marks that any letter can carry. The vowel signs of Hindi and Thai are not among them: those are letters.
ACCENTS = "\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f"
_OPTIONAL_MARKS = "\u0653-\u0655\u093c"  # Arabic's madda and hamza, and Hindi's dot
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Circled and boxed letters are symbols to Unicode, and Korean's invisible fillers are letters.
_LETTER = rf"[[\p{{L}}\p{{N}}\u249c-\u24e9\U0001f110-\U0001f189]--[{_UNSPACED}\u115f\u1160\u3164\uffa0]]"
_ATTACHED = r"[\p{M}\p{Emoji_Modifier}\p{Default_Ignorable_Code_Point}]"
_TOKEN = rf"{_LETTER}[{_LETTER}{_ATTACHED}]*+|[{FLAG_LETTERS}][{FLAG_LETTERS}{_ATTACHED}]*+"
TOKEN = regex.compile(_TOKEN, regex.VERSION1)
UNSPACED = regex.compile(f"[{_UNSPACED}]")
# A match begins and ends at a unit: a run of letters, of white space or of one ASCII sign, or any other character.
UNIT = regex.compile(rf"{_TOKEN}|\s+|(?:([\0-/:-@\[-`{{-~])\1*+|.){_ATTACHED}*+", regex.VERSION1 | regex.DOTALL)
HIDDEN = re.compile(f"[{INVISIBLE}\u20e3\U0001f3fb-\U0001f3ff]+")  # with an emoji's key cap and skin tones
MARK = re.compile(f"[{ACCENTS}{_OPTIONAL_MARKS}]")
ACCENTED = re.compile("[\xc0-\xd6\xd8-\xde\xe0-\xf6\xf8-\u024f\u1e00-\u1eff]")
_STYLED = re.compile(f"[{STYLED}{FLAG_LETTERS}]")
_STYLED_NAME = re.compile(
    r"(?:LATIN LETTER SMALL CAPITAL|REGIONAL INDICATOR SYMBOL LETTER|.* LATIN (?:CAPITAL|SMALL) LETTER) ([A-Z])"
)
_DIGITS_IN_HANGUL = re.compile("(?<=[가-힣])[0-9]+(?=[가-힣])")
_OTHER_STYLED = {"ᴫ": "л", "ᴎ": "и", "ᴙ": "я", "ᴦ": "г", "ᴨ": "п", "ᴩ": "р"}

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
PIECES_BEFORE_A_FRAGMENT = 2  # as in "id i ot"

WIDEST_GAP = 3  # characters between the pieces of a split word
CONTEXT = 200  # characters on either side that are looked at
_GAP = regex.compile(rf"([^\p{{L}}\p{{N}}\p{{M}}{regex.escape(SIGN_LETTERS + ANY_LETTER + WILDCARD)}]+)")
_BETWEEN_WORDS = re.compile(r"\s+|[^\s\0]{1,3}")
_QUANTITY = re.compile(r"\d+(?:st|nd|rd|th|[ap]m|[kmg][bmg]|cm|ml|er|re|[a-z])|[a-z]{1,3}\d{3,}|[a-z]{2}\d")
_PUNCTUATION = re.compile("[,;:?()\\[\\]\"'\n\u2014\u2018-\u201f\u2026\u3001-\u3011\uff01-\uff1f]")
_OPENING_STAR = re.compile(r"(?<![\w*])\*+\w")
_AFTER_APOSTROPHE = re.compile(r"\w['\u2019]\Z")


def _pairs(table: str) -> dict[str, str]:
    return {item[0]: item[1:] for item in table.split()}


# Each item is a character and the letters that it may stand for. Twins cannot be told apart on a screen.
LATIN_TWINS = _pairs(
    "аa еe оo рp сc уy хx кk іi јj ѕs ԁd һh ӏl ԛq ԝw АA ВB ЕE КK МM НH ОO РP СC ТT УY ХX ІI ЈJ ЅS "
    "οo αa ιi νv υu ρp τt κk ΑA ΒB ΕE ΖZ ΗH ΙI ΚK ΜM ΝN ΟO ΡP ΤT ΥY ΧX ɡg ɑa օo սu ոn"
)
CYRILLIC_TWINS = _pairs("aа eе oо pр cс yу xх kк AА BВ EЕ KК MМ HН OО PР CС TТ YУ XХ")
_LOOKS_LIKE = _pairs(
    "0oоο 1ilіи 2z 3eзеε 4aачα 5s 6bgб 7tт 8bв 9gя @aouаα $sс !iaeouи %aeiou |il +t €eе £le ¢cс "
    "aаα bвьбβ cс eеε hнη iιі kкκ mмμ nпиν oоο pрρ rг tтτ uиυ wшω xхχ yуυ "
    "аa бb вb гr еe иun кk мm нh оo пn рp сc тt уy хx шw ьb яr єe іil јj ѕs ԁd һh ӏli ԛq ԝw ғf "
    "αaа βb εeе ζz ηnh ιi κkк μum νvn οoо πnп ρpр σo τtт υuyу χxх ωw ɡg ɑa ɩi ƒf օo սu ոn "
    "ıi łl øo đd ħh یيى يیى ىيی کك كک ةه"
)


def spelling(text: str) -> str:
    """The form in which a text and a list's entry are compared."""
    if text.isascii():
        return text.lower()
    folded = text.replace("İ", "i").replace("\u2019", "'").casefold()
    return unicodedata.normalize("NFC", without_vowel_marks(folded))


def unstyled(text: str) -> str:
    """The text in plain letters, without its invisible characters."""
    if text.isascii():
        return text
    visible = HIDDEN.sub("", text)
    return _STYLED.sub(lambda match: _plain_letter(match[0]), visible)


def undisguised(text: str) -> str:
    """The spelling that is left when the disguises that have only one reading are taken off."""
    if text.isascii():
        return text.lower()
    return _DIGITS_IN_HANGUL.sub("", spelling(unstyled(text)))


def unaccented(text: str) -> str:
    """The Russian й stays, as it is a letter of its own."""
    pieces = (MARK.sub("", unicodedata.normalize("NFD", piece)) for piece in text.split("й"))
    return unicodedata.normalize("NFC", "й".join(pieces))


@lru_cache(4096)
def readings(character: str) -> frozenset[str]:
    """The letters that a lower-case character may stand for. An empty one means that it may be passed over."""
    bare = unaccented(character)
    return frozenset({character, bare, *_LOOKS_LIKE.get(character, ""), *_LOOKS_LIKE.get(bare, "")})


@lru_cache(4096)
def script(letter: str) -> str:
    """Such as `LATIN` or `HANGUL`."""
    return unicodedata.name(letter, "UNKNOWN").split()[0]


@lru_cache(4096)
def _plain_letter(styled: str) -> str:
    plain = unicodedata.normalize("NFKC", styled)
    if plain != styled and len(plain) == 1:
        return plain
    named = _STYLED_NAME.fullmatch(unicodedata.name(styled, ""))
    return named[1].lower() if named else _OTHER_STYLED.get(styled, styled)


_TWINS = frozenset(LATIN_TWINS | CYRILLIC_TWINS)


def unusual_places(chunks: list[str]) -> set[int]:
    """The places, among a text's runs between white space, where a disguise may begin. Most posts have few or none."""
    places: set[int] = set()
    reaches = list(map(_REACHES.__getitem__, chunks))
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


class Candidate(NamedTuple):
    """A stretch of text that may spell an entry, with what stands around it."""

    before: str
    written: str
    after: str
    entry: str  # as the speller spells it

    @property
    def letters(self) -> str:
        return self.entry.replace(WILDCARD, "").replace(" ", "")


def _is_plainly(entry: str, read: str) -> bool:
    """Whether a spelling is the entry's own, with nothing in place of its letters and nothing between them."""
    if entry.isalpha():
        return read == entry
    pattern = re.escape(entry).replace(WILDCARD, r"[^\s.,-]*").replace(r"\ ", r"[\s_-]+")
    return re.fullmatch(pattern, read) is not None


def is_meant(text: str, start: int, end: int, entry: str) -> bool:
    """Whether the writer of `text[start:end]` meant the entry that it spells."""
    candidate = Candidate(text[max(start - CONTEXT, 0) : start], text[start:end], text[end : end + CONTEXT], entry)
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
