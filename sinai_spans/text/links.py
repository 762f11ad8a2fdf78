"""URLs, addresses, mentions and custom emoji. They name things, so they are not the author's words."""

import re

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
_LINK = re.compile("|".join(_LINKS))
_HINT = re.compile(r"[@/<]|[:.][A-Za-z0-9]")  # which most posts lack, and is much quicker to look for


def find_links(text: str) -> list[tuple[int, int]]:
    """The `[start, end)` of each, in order."""
    return [match.span() for match in _LINK.finditer(text)] if _HINT.search(text) else []


def blank_links(text: str) -> str:
    """The text with spaces in place of its links, so that every other character keeps its offset."""
    return _LINK.sub(lambda match: " " * len(match[0]), text) if _HINT.search(text) else text
