"""Links, email addresses and the numeric ids of chat services. They point to things, and are not the author's words."""

import re
from collections.abc import Iterator
from functools import cache

from sinai_spans.text.matching.ordinary import COUNTRY_CODES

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
_HINT = re.compile(r"[@/<]|[wW]\.\S")


@cache
def _link_pattern() -> re.Pattern[str]:
    """Its ranges take a while to compile, and many runs never meet a link."""
    return re.compile("|".join(_LINKS))


def find_links(text: str) -> Iterator[tuple[int, int]]:
    """The `[start, end)` of each, in order."""
    if _HINT.search(text):
        for link in _link_pattern().finditer(text):
            yield link.span()
