"""A text as a reader of chat takes it in: without links and colour codes, and with the words of each handle apart."""

import re
from collections.abc import Callable, Iterator
from functools import cache

import regex

from sinai_spans.text.edits import Edit, Prose, blank
from sinai_spans.text.letters import COUNTRY_CODES

IsListed = Callable[[str], bool]

# Every link, name and colour code has one of these. Most sentences have none, and are read as they are written.
MAY_READ_OTHERWISE = re.compile(r"[@/<&§^{|~\x03\x1b.:](?:(?<![.:])|\S)")

# Chinese and Japanese put no space after a link, so their characters end one.
UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
DOMAIN_START = r"(?<![\w.@+-])(?:[A-Za-z0-9-]+\.)+"
_PATH = rf"(?:[^\s<>\"()\[\]{UNSPACED}]|\([^\s<>()]{{0,200}}\))*(?<![.,;:!?'*])"
_LONGER_ENDINGS = "com|org|net|edu|gov|int|mil|biz|dev|app|xyz|info|wiki|blog|news|site|social|example"
# Not any two letters end a domain: "an idiot.he/she knows it" has no link.
_TERRITORIES = "ac|ai|cc|cx|gg|gs|im|io|ms|nu|sh|su|tc|tk|uk|vg"
_COUNTRIES = "|".join([*sorted(COUNTRY_CODES), _TERRITORIES])
_CHAT_ID = r"(?:\d+|[A-Z]\d[A-Z0-9]{3,})"  # Discord's and Slack's
_LINKS = [
    rf"<[@#][!&]?{_CHAT_ID}(?:>|\|)",  # a mention, which Slack may follow with a name
    r"<t:\d+(?::[A-Za-z])?>",  # a time
    r"<a?(?=:\w+:\d+>)|(?<=\w:)\d+>",  # what stands around the `:name:` of a custom emoji
    rf"(?<![A-Za-z0-9])(?i:[a-z][a-z0-9]{{1,10}}://|www\.){_PATH}",
    r"(?<![\w.@+-])[A-Za-z0-9._+-]+@(?:[A-Za-z0-9-]+\.)+[a-z]{2,}\b",  # an email address
    rf"{DOMAIN_START}(?:{_COUNTRIES}|{_LONGER_ENDINGS})(?::\d+)?/{_PATH}",
]
# Every link has one of these signs, which are much quicker to look for.
_LINK_HINT = re.compile(r"[@/<]|[wW]\.\S")

_NAME_LETTER = rf"[\w\p{{M}}--[{UNSPACED}]]"
_NAMES = [
    rf"(?<!{_NAME_LETTER})(?<![@$*#%])@(?P<name>{_NAME_LETTER}+(?:[.@-]{_NAME_LETTER}+)*)",
    r"(?<![\w/])/?[ur]/(?P<name>[A-Za-z0-9_-]{3,})",  # a Reddit user or forum
    r"(?<=(?<!\w):)(?P<name>[A-Za-z0-9][A-Za-z0-9_+-]+)(?=:(?!\w))",
    # People leave out the space after a full stop, so a domain needs an ending that is no common word.
    rf"(?P<name>{DOMAIN_START}(?:com|org|net|edu|gov|ru|io|gg))\b",
]
_NAME_HINT = re.compile(r"[@/:.]\w")
_PART = re.compile(r"[^_.@+-]+|(?P<separator>.)")
_NUMBER_EDGE = regex.compile(r"(?<=\p{L})(?=\d+$)|(?<=^\d{2,9})(?=\p{L}{3})")
_CAPITAL = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})")
LONGEST_PART = 100  # characters that are searched for words
SHORTEST_MEAN_WORD = 2  # letters. Capitals that come more often are only mockery: "@sTuPiD".

_HEX = "[0-9A-Fa-f]"
_STYLE = "[0-9A-FK-ORXa-fk-orx]"
_LETTER = r"[^\W\d_]"
# Nothing else is written like these.
_UNMISTAKABLE = "|".join(
    [
        rf"\{{#?{_HEX}{{6}}\}}",
        rf"&#{_HEX}{{6}}(?!;)",
        rf"\|c{_HEX}{{8}}",
        r"~[a-z]~",
        r"\x03\d{1,2}(?:,\d{1,2})?",  # IRC
        r"\x1b\[[\d;]{0,20}m",  # a terminal
        r"§[a-fk-orx]",
    ]
)
_CODE = re.compile(rf"{_UNMISTAKABLE}|[&§]{_STYLE}|\^\d|\|r")
# The short codes also stand in "R&D", "x^2", "§12" and "&amp;", so they count only in a run that has a sure one.
_ENTITY = "&(?:amp|apos|lt|nbsp|[lr][sd]quo|[mn]dash);"
_SURE_CODE = re.compile(
    "|".join(
        [
            _UNMISTAKABLE,
            rf"(?<![^\W_])(?!{_ENTITY})(?:[&§]{_STYLE}|\^\d)(?=\d?{_LETTER}[\w*@$!]|{_LETTER}|[&§^@])",
            rf"[&§^]\d(?={_LETTER}{{3}})",
        ]
    )
)
_RUN = re.compile(r"\S+")
_WORD = re.compile(r"\w{1,40}")
_CODE_HINT = re.compile(r"[&§^{|~\x03\x1b]")


def _nothing_is_listed(word: str) -> bool:
    return False


def read_as_chat(source: str, is_listed: IsListed = _nothing_is_listed, filler: str = " ") -> Prose:
    """The text as it is read.

    Args:
        source: The text as it was written.
        is_listed: Tells a disguised word, such as `@sshole`, from a name.
        filler: What takes the place of each character of a link.
    """
    uncoloured = Prose(source, (Edit(*code) for code in find_colour_codes(source, is_listed)))
    text = uncoloured.text
    # A listed word before a full stop is the end of a sentence, and no domain: "you idiot.it/that is wrong".
    links = (link for link in find_links(text) if not is_listed(text[slice(*link)].partition(".")[0]))
    unlinked = blank(text, links, filler)
    return Prose(unlinked, _spaces_in_names(unlinked, is_listed), uncoloured)


@cache
def _link_pattern() -> re.Pattern[str]:
    """Its ranges take a while to compile, and many runs never meet a link."""
    return re.compile("|".join(_LINKS))


def find_links(text: str) -> Iterator[tuple[int, int]]:
    """The `[start, end)` of each, in order."""
    if _LINK_HINT.search(text):
        for link in _link_pattern().finditer(text):
            yield link.span()


@cache
def _name_pattern() -> regex.Pattern[str]:
    return regex.compile("|".join(_NAMES), regex.VERSION1)


def _spaces_in_names(text: str, is_listed: IsListed) -> Iterator[Edit]:
    """The spaces that part the words of each name. What `is_listed` takes for one word stays whole: `@sshole`."""
    if not _NAME_HINT.search(text):
        return
    for name in _name_pattern().finditer(text):
        if name[0].startswith("@"):
            if is_listed(name[0]):
                continue
            yield Edit(name.start(), name.start() + 1, "@ ")
        for part in _PART.finditer(text, *name.span("name")):
            if part["separator"]:
                yield Edit(part.start(), part.end(), " ")
                continue
            starts = _word_starts(part[0])
            if starts and not is_listed(part[0]):
                for start in starts:
                    offset = part.start() + start
                    yield Edit(offset, offset + 1, " " + text[offset])


def _word_starts(part: str) -> list[int]:
    """Where a word other than the first begins in a run of letters and digits."""
    if len(part) > LONGEST_PART:
        return []
    numbers = [edge.start() for edge in _NUMBER_EDGE.finditer(part)]
    capitals = [edge.start() for edge in _CAPITAL.finditer(part)]
    if len(part) <= SHORTEST_MEAN_WORD * (len(capitals) + 1):
        return numbers
    return sorted(numbers + capitals)


def find_colour_codes(text: str, is_listed: IsListed = _nothing_is_listed) -> Iterator[tuple[int, int]]:
    """The `[start, end)` of each, in order. A letter that begins a listed word is no code: `&fuck`."""
    if not _CODE_HINT.search(text):
        return
    for run in _RUN.finditer(text):
        if not _SURE_CODE.search(run[0]):
            continue
        for code in _CODE.finditer(text, run.start(), run.end()):
            word = _WORD.match(text, code.start() + 1)
            if code[0][0] == "&" and word and word[0].isalpha() and is_listed(word[0]):
                continue
            yield code.span()
