"""A post's HTML tags and entities, and what a browser shows of them.

Python's `html.parser` ends comments and scripts elsewhere than a browser does, and differently from one release to the
next. The HTML5 parsers give no offsets. The tests compare these rules with one of them.
"""

import html
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

import regex  # In Python 3.11, `re` can raise a SystemError on a group within a possessive repeat.

from sinai_spans.text.edits import GAP, Character, Edit, Structure

# A browser begins a new line or cell at these. Any other tag can stand in the middle of a word.
_BLOCKS = (
    "address article aside audio blockquote body br button caption center dd details div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 head header hr html iframe img input legend li main nav ol option p pre q rt "
    "section select summary table tbody td textarea tfoot th thead title tr ul video "
    "dialog dir hgroup listing menu plaintext xmp"
)
_INLINE = (
    "a abbr b bdi bdo big cite code del em font i ins kbd mark s samp small span strike strong sub sup tt u var wbr"
)
BLOCK_TAGS = frozenset(_BLOCKS.split())
USUAL_TAGS = BLOCK_TAGS | frozenset(_INLINE.split())
_PARTS = {"code": {"pre", "code", "kbd", "samp", "tt"}, "quotes": {"blockquote", "q"}}
_NEVER_SHOWN = {"script", "style"}
_ENTITY = re.compile(r"&(?:#[0-9]{1,32}|#[xX][0-9A-Fa-f]{1,32}|[A-Za-z][A-Za-z0-9]{1,31});?")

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
    tag = _next_tag(text, 0)
    while tag:
        yield tag
        tag = _next_tag(text, _end_of_raw_text(text, tag) if tag.kind == "open" else tag.end)


def _next_tag(text: str, position: int) -> Tag | None:
    opening = _MARKUP_START.search(text, position)
    start = opening.start() if opening else len(text)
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


def parse_html(text: str, skip: Collection[str]) -> Structure:
    tags = list(find_tags(text))
    return Structure([*tag_edits(tags, len(text), skip), *entities(text)])


def tag_edits(tags: Sequence[Tag], length: int, skip: Collection[str]) -> Iterator[Edit]:
    """An edit for each tag, and one for each element that is left out. A closing tag closes those within it too."""
    skipped = {name for part in skip for name in _PARTS[part]}
    # In SVG and MathML a browser may show what stands in a script or a style.
    has_foreign_content = any(tag.name in ("svg", "math") for tag in tags)
    unshown = set() if has_foreign_content else _NEVER_SHOWN
    opened: list[Tag] = []
    open_counts = Counter[str]()
    for tag in tags:
        yield Edit(tag.start, tag.end, "\n" if tag.name in BLOCK_TAGS else "")
        if tag.kind == "open":
            opened.append(tag)
            open_counts[tag.name] += 1
        while tag.kind == "close" and open_counts[tag.name]:
            closed = opened.pop()
            open_counts[closed.name] -= 1
            if closed.name in skipped:
                yield Edit(closed.start, tag.end, GAP)
            elif closed.name in unshown:
                yield Edit(closed.start, tag.end)
            if closed.name == tag.name:
                break
    for tag in opened:
        if tag.name in skipped:
            yield Edit(tag.start, length, GAP)


def entities(text: str) -> Iterator[Edit]:
    """Each reads as one character, so that two words never share one."""
    for match in _ENTITY.finditer(text):
        read = html.unescape(match[0])
        if read == match[0]:
            continue
        end = match.end()
        if match[0].endswith(read[1:]):  # "&ampthen" lacks its semicolon, so "then" is no part of it.
            end -= len(read[1:])
        yield Character(match.start(), end, read[:1])
