"""Where a text's tags and comments are, by the tokenization rules of the HTML standard.

Python's `html.parser` ends comments and scripts elsewhere than a browser does, and differently from one release to the
next. The HTML5 parsers give no offsets. The tests compare these rules with one of them.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex  # In Python 3.11, `re` can raise a SystemError on a group within a possessive repeat.

_SPACE = r"\t\n\f\r "
_VALUE = rf""""[^"]*+"|'[^']*+'|(?!["'])[^{_SPACE}>]*+"""
_NAME = rf"[^{_SPACE}/>][^{_SPACE}/>=]*+"
_ATTRIBUTE = regex.compile(rf"({_NAME})(?:[{_SPACE}]*+(=)[{_SPACE}]*+(?:{_VALUE})|(?![{_SPACE}]*+=))")
_TAG = regex.compile(
    rf"<(?P<slash>/?)(?P<name>[A-Za-z][^{_SPACE}/>]*+)(?P<attributes>(?:[{_SPACE}/]++|{_ATTRIBUTE.pattern})*+)>"
)
_COMMENT = regex.compile(r"<!--(?:-?>|.*?--!?>)|<(?:!(?!--)|\?|/(?![A-Za-z]))[^>]*+>", regex.DOTALL)
# SVG shows what stands in a CDATA section, so that counts as text.
_MARKUP_START = regex.compile(r"<(?!!\[CDATA\[)[A-Za-z!?/]")
# Until its own closing tag, nothing in one of these is markup.
_RAW_TEXT_TAGS = {"iframe", "noembed", "noframes", "noscript", "style", "textarea", "title", "xmp"}
_SCRIPT_SIGN = regex.compile(rf"<!(?=--)|-->|</?script(?=[{_SPACE}/>])", regex.IGNORECASE | regex.ASCII)


class Tag(NamedTuple):
    """A tag or a comment at `[start, end)`. Doctypes and the like count as comments."""

    start: int
    end: int
    kind: Literal["open", "close", "comment"]
    name: str = ""
    has_loose_words: bool = False  # attributes with no value, as in <i hate you>


def find_tags(text: str) -> Iterator[Tag]:
    """The tags and comments in order. From one that never ends, the rest counts as text."""
    position = 0
    while True:
        start = _MARKUP_START.search(text, position)
        tag = _tag_at(text, start.start()) if start else None
        if tag is None:
            return
        yield tag
        position = _end_of_raw_text(text, tag) if tag.kind == "open" else tag.end


def _tag_at(text: str, start: int) -> Tag | None:
    comment = _COMMENT.match(text, start)
    if comment:
        return Tag(start, comment.end(), "comment")
    tag = _TAG.match(text, start)
    if tag is None:
        return None
    attributes = _ATTRIBUTE.findall(tag["attributes"])
    has_loose_words = any(not equals and name.lower() != "open" for name, equals in attributes)
    return Tag(start, tag.end(), "close" if tag["slash"] else "open", tag["name"].lower(), has_loose_words)


def _end_of_raw_text(text: str, tag: Tag) -> int:
    """Where markup may next begin after an opening tag."""
    if tag.name == "script":
        return _end_of_script(text, tag.end)
    if tag.name == "plaintext":
        return len(text)
    if tag.name not in _RAW_TEXT_TAGS:
        return tag.end
    closing = regex.compile(f"</{tag.name}[{_SPACE}/>]", regex.IGNORECASE | regex.ASCII).search(text, tag.end)
    return closing.start() if closing else len(text)


def _end_of_script(text: str, start: int) -> int:
    """After `<!--`, a script may hold another `<script>`, whose closing tag does not end the outer one."""
    state = "data"
    for sign in _SCRIPT_SIGN.finditer(text, start):
        if sign[0] == "-->":
            state = "data"
        elif sign[0] == "<!":
            state = "escaped" if state == "data" else state
        elif not sign[0].startswith("</"):
            state = "double escaped" if state == "escaped" else state
        elif state == "double escaped":
            state = "escaped"
        else:
            return int(sign.start())
    return len(text)
