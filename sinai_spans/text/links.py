"""URLs, addresses, mentions and custom emoji. They name things, so they are not the author's words."""

import re
from collections.abc import Callable
from functools import cache

# Chinese and Japanese put no space after a link, so their characters end one.
_UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_NAME = rf"[^\W{_UNSPACED}]"
_PATH = rf"(?:[^\s<>\"()\[\]{_UNSPACED}]|\([^\s<>()]{{0,200}}\))*(?<![.,;:!?'*])"
# People leave out the space after a full stop, so a bare domain counts only with an ending that is no common word.
_BARE_DOMAIN = r"(?<![\w.@+-])(?:[A-Za-z0-9-]+\.)+"
_LINKS = [
    r"<(?:[@#!][!&]?\w+(?:\|[^<>\s]+)?|a?:\w+:\d+)>",  # the codes of Discord and Slack
    rf"(?<![A-Za-z0-9])(?i:[a-z][a-z0-9]{{1,10}}://|www\.){_PATH}",
    r"(?<![\w.+-])[A-Za-z0-9._+-]+@(?:[A-Za-z0-9-]+\.)+[a-z]{2,}\b",  # an email address
    rf"{_BARE_DOMAIN}(?:[a-z]{{2,3}}/{_PATH}|(?:com|org|net|edu|gov|ru)\b)",
    rf"(?<!{_NAME})(?<![@$*#%])@{_NAME}+(?:[.@-]{_NAME}+)*",
    r"(?<![\w/])/?[ur]/[A-Za-z0-9_-]{3,}",  # a Reddit user or forum
    r"(?<!\w):[A-Za-z][A-Za-z0-9_+-]+:(?!\w)",
]
# A link has no white space, and most words lack these signs, which are much quicker to look for.
_HINT = re.compile(r"[@/<:.](?:(?<![:.])|(?=[A-Za-z0-9]))\S*")


@cache
def _link_pattern() -> re.Pattern[str]:
    """Its ranges take a while to compile, and many runs never meet a link."""
    return re.compile("|".join(_LINKS))


def find_links(text: str, is_word: Callable[[str], bool] | None = None) -> list[tuple[int, int]]:
    """The `[start, end)` of each, in order. `is_word` tells a disguise, such as `@sshole`, from a mention."""
    found: list[re.Match[str]] = []
    for hint in _HINT.finditer(text):
        start = hint.start()
        while start and not text[start - 1].isspace():
            start -= 1
        found += _link_pattern().finditer(text, start, hint.end())
    return [link.span() for link in found if not (is_word and link[0][0] == "@" and is_word(link[0]))]
