"""What a character may stand for in a disguise, and what ordinary text looks like."""

import re
import tomllib
import unicodedata
from functools import lru_cache
from importlib.resources import files
from itertools import compress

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
