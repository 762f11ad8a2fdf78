"""What only decorates a message: quotation marks, brackets, emphasis, list signs, BBCode's tags and emoji.

These functions put spaces in their place, so that every other character keeps its offset.
"""

import re
from collections.abc import Iterator

import regex

from sinai_spans.text.chat import UNSPACED, find_colour_codes, find_links
from sinai_spans.text.edits import blank
from sinai_spans.text.letters import FLAG_LETTERS, STYLED, are_flags

_BBCODE_NAMES = (
    "b|i|u|s|o|c|q|em|strong|strike|del|ins|sub|sup|h[1-6]|hr|br|url|link|email|img|quote|code|pre|tt|spoiler|ispoiler"
    "|hide|colou?r|bgcolor|highlight|size|big|small|font|left|right|cent(?:er|re)|justify|align|indent|list|olist|ul|ol"
    "|li|table|tr|td|th|user|mention|media|video|youtube|attach|noparse|plain|glow|shadow|[*]"
)
_VALUE = r"=[^\s\[\]]{0,300}"
# A value with spaces could hide a whole insult, so only the beginning of such a tag counts.
BBCODE_TAG = re.compile(rf"(?i)\[/?(?:{_BBCODE_NAMES})(?:(?:{_VALUE})?(?: \w+{_VALUE}){{0,5}}\]|=)")

_APOSTROPHES = "'\u2018\u2019\u201b\u02bc\u02b9\u2032\u00b4`\uff07"
_QUOTATION_MARKS = '"\u201a\u201c-\u201f\u2033«»\u2039\u203a\u275b-\u275e\u301d-\u301f\uff02'
_BRACKETS = r"()\[\]{}<>" + "\u27e6-\u27ef\u3008-\u3011\u3014-\u301b\uff08\uff09\uff1c\uff1e\uff3b\uff3d\uff5b\uff5d"
_BULLETS = "\u2022\u2023\u2043\u2190-\u2193\u21d2\u25a0-\u25ff\u2605\u2606"
_LETTER = rf"[^\W_{UNSPACED}{_APOSTROPHES}]"
_APOSTROPHE = re.compile(rf"[{_APOSTROPHES}](?<={_LETTER}.)(?={_LETTER})")
_SIGN = rf"[{_QUOTATION_MARKS}{_BRACKETS}{_BULLETS}{_APOSTROPHES}_~|:;=]"
# A pattern that begins with a class of characters is searched for several times as fast, so the rules look back.
_SIGNS = re.compile(
    _SIGN
    + "(?:"
    + "|".join(
        [
            r"(?<=[\[(])\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?[\])](?=\s+\S)",  # the time in a chat's log
            r"(?<!\S.)(?:(?<=[:;=])-?[()]+|(?<=<)/?3+)(?!\w)",  # a smiley or a heart
            r"(?<=\|)\|+",  # a spoiler
            rf"(?<![|:;=])(?!(?<={_LETTER}[{_APOSTROPHES}]){_LETTER})",  # any other, but no apostrophe inside a word
        ]
    )
    + ")"
)
_STARS = re.compile(rf"(?P<before>(?<={_LETTER}))?\*+(?P<after>(?={_LETTER}))?")
_FREE_SIGN = r"[-+#=|·\u2010-\u2015]"
_FREE_SIGNS = re.compile(rf"{_FREE_SIGN}(?<!\S.){_FREE_SIGN}*+(?!\S)")
_LIST_NUMBER_HINT = re.compile(r"[.)](?<=\d.)[ \t]")
_LIST_NUMBER = re.compile(r"(?:^|(?<=[.!?…] ))[ \t>]*\d{1,3}[.)](?=[ \t]+\S)", re.MULTILINE)

_EMOJI = regex.compile(
    "|".join(
        [
            r"[\d#*]\ufe0f?\u20e3",  # a key cap
            rf"[\p{{Extended_Pictographic}}\p{{Emoji_Modifier}}--[{STYLED}]][\ufe0e\ufe0f\u200d\U000e0020-\U000e007f]*",
            rf"(?<![\w\ufe0f{STYLED}])[{STYLED}]\ufe0f(?![\w{STYLED}])",  # a boxed letter that is no part of a word
            rf"(?P<flags>[{FLAG_LETTERS}]+)",
            r"<a?:\w+:\d+>|(?<![\w:]):[A-Za-z+][\w+-]+:(?!\w)",  # as Discord and Slack export an emoji
        ]
    ),
    regex.VERSION1,
)
_EMOJI_HINT = re.compile(r"[©®\u203c-\u3299\U0001f000-\U0001ffff]|:\S+:")


def without_decoration(text: str) -> str:
    """The text with one kind of apostrophe and no decoration. Links, colour codes and the stars of `sh**` stay."""
    if _LIST_NUMBER_HINT.search(text):
        text = _LIST_NUMBER.sub(_spaces, text)
    if _SIGNS.search(text):
        text = without_bbcode(text)
        hidden = blank(text, find_colour_codes(text), "x")
        hidden = blank(hidden, find_links(hidden), "x")
        text = blank(text, (sign.span() for sign in _SIGNS.finditer(hidden)))
    if "*" in text:
        text = blank(text, _emphasis(text))
    return _APOSTROPHE.sub("'", _FREE_SIGNS.sub(_spaces, text))


def without_bbcode(text: str) -> str:
    return BBCODE_TAG.sub(_spaces, text)


def without_emoji(text: str) -> str:
    """The text without emoji. Flag letters that spell a word, and not the flags of countries, stay."""
    if not _EMOJI_HINT.search(text):
        return text
    return blank(text, (emoji.span() for emoji in _EMOJI.finditer(text) if not emoji["flags"] or are_flags(emoji[0])))


def _emphasis(text: str) -> Iterator[tuple[int, int]]:
    """The runs of stars that hide no letter. Of those that end a word, only as many as were opened are emphasis."""
    opened = 0
    for stars in _STARS.finditer(text):
        count = len(stars[0])
        if stars["before"] is None:
            opens = not opened and not text[stars.end() : stars.end() + 1].isspace()
            opened = opened + count if opens or stars["after"] is not None else max(opened - count, 0)
            yield stars.span()
        elif stars["after"] is None and opened:
            yield stars.end() - min(count, opened), stars.end()
            opened = max(opened - count, 0)


def _spaces(match: re.Match[str]) -> str:
    return " " * len(match[0])
