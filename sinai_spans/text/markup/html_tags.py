"""What a browser shows of a post's HTML tags and entities."""

import html
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from sinai_spans.text.markup.html_tokens import Tag, find_tags
from sinai_spans.text.markup.parsed import Structure
from sinai_spans.text.prose import GAP, Rendering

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


def parse_html(text: str, skip: Collection[str]) -> Structure:
    tags = list(find_tags(text))
    return Structure([*tag_edits(tags, len(text), skip), *entities(text)])


def tag_edits(tags: Sequence[Tag], length: int, skip: Collection[str]) -> Iterator[Rendering]:
    """An edit for each tag, and one for each element that is left out. A closing tag closes those within it too."""
    skipped = {name for part in skip for name in _PARTS[part]}
    # In SVG and MathML a browser may show what stands in a script or a style.
    has_foreign_content = any(tag.name in ("svg", "math") for tag in tags)
    unshown = set() if has_foreign_content else _NEVER_SHOWN
    opened: list[Tag] = []
    open_counts = Counter[str]()
    for tag in tags:
        yield Rendering(tag.start, tag.end, "\n" if tag.name in BLOCK_TAGS else "")
        if tag.kind == "open":
            opened.append(tag)
            open_counts[tag.name] += 1
        while tag.kind == "close" and open_counts[tag.name]:
            closed = opened.pop()
            open_counts[closed.name] -= 1
            if closed.name in skipped:
                yield Rendering(closed.start, tag.end, GAP)
            elif closed.name in unshown:
                yield Rendering(closed.start, tag.end)
            if closed.name == tag.name:
                break
    for tag in opened:
        if tag.name in skipped:
            yield Rendering(tag.start, length, GAP)


def entities(text: str) -> Iterator[Rendering]:
    """Each reads as one character, so that two words never share one."""
    for match in _ENTITY.finditer(text):
        read = html.unescape(match[0])
        if read == match[0]:
            continue
        end = match.end()
        if match[0].endswith(read[1:]):  # "&ampthen" lacks its semicolon, so "then" is no part of it.
            end -= len(read[1:])
        yield Rendering(match.start(), end, read[:1], is_text=True)
