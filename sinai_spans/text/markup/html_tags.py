"""Where a post's HTML tags and entities are."""

import html
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from html.parser import HTMLParser
from itertools import pairwise
from typing import Literal, NamedTuple

from sinai_spans.text.markup.structure import Structure
from sinai_spans.text.prose import GAP, Rendering

# A browser begins a new line or cell at these. Any other tag can stand in the middle of a word.
_BLOCKS = (
    "address article aside audio blockquote body br button caption center dd details div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 head header hr html iframe img input legend li main nav ol option p pre q rt "
    "section select summary table tbody td textarea tfoot th thead title tr ul video"
)
_INLINE = (
    "a abbr b bdi bdo big cite code del em font i ins kbd mark s samp small span strike strong sub sup tt u var wbr"
)
BLOCK_TAGS = frozenset(_BLOCKS.split())
USUAL_TAGS = BLOCK_TAGS | frozenset(_INLINE.split())
_PARTS = {"code": {"pre", "code", "kbd", "samp", "tt"}, "quotes": {"blockquote", "q"}}
_NEVER_SHOWN = {"script", "style"}
_ENTITY = re.compile(r"&(?:#[0-9]{1,32}|#[xX][0-9A-Fa-f]{1,32}|[A-Za-z][A-Za-z0-9]{1,31});?")
Kind = Literal["open", "close", "comment", "text"]


class Piece(NamedTuple):
    start: int
    end: int
    kind: Kind
    tag: str = ""
    has_loose_words: bool = False  # attributes with no value, as in <i hate you>


class _Scanner(HTMLParser):
    """Notes where each piece begins."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self.pieces: list[Piece] = []

    def note(self, kind: Kind, tag: str = "", has_loose_words: bool = False) -> None:
        line, column = self.getpos()
        self.pieces.append(Piece(self._line_starts[line - 1] + column, 0, kind, tag, has_loose_words))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.note("open", tag, any(value is None and name != "open" for name, value in attrs))

    handle_startendtag = handle_starttag  # HTML ignores the slash of <b/>

    def handle_endtag(self, tag: str) -> None:
        self.note("close", tag)

    def handle_data(self, data: str) -> None:
        self.note("text")

    def handle_comment(self, data: str) -> None:
        self.note("comment")

    def handle_decl(self, decl: str) -> None:
        self.note("comment")

    def handle_pi(self, data: str) -> None:
        self.note("comment")

    def parse_html_declaration(self, i: int) -> int:
        """A browser reads `<![...>` as a comment, where some versions of Python raise an error."""
        is_marked_section = self.rawdata.startswith("<![", i)
        return self.parse_bogus_comment(i) if is_marked_section else super().parse_html_declaration(i)


def scan(text: str) -> list[Piece]:
    """The pieces that make up the text. From a tag or a comment that never ends, the rest counts as text."""
    scanner = _Scanner(text)
    scanner.feed(text.replace("&", "_"))  # entities are found later, with their places
    scanner.note("text")
    pieces = [*scanner.pieces, Piece(len(text), 0, "text")]
    return [piece._replace(end=following.start) for piece, following in pairwise(pieces)]


def parse_html(text: str, skip: Collection[str]) -> Structure:
    tags = [piece for piece in scan(text) if piece.kind != "text"] if "<" in text else []
    return Structure([*tag_edits(tags, len(text), skip), *entities(text)])


def tag_edits(tags: Iterable[Piece], length: int, skip: Collection[str]) -> Iterator[Rendering]:
    """An edit for each tag, and one for each element that is left out. A closing tag closes those within it too."""
    left_out = _NEVER_SHOWN.union(*(_PARTS[part] for part in skip))
    opened: list[Piece] = []
    counts = Counter[str]()
    for tag in tags:
        yield Rendering(tag.start, tag.end, "\n" if tag.tag in BLOCK_TAGS else "")
        if tag.kind == "open":
            opened.append(tag)
            counts[tag.tag] += 1
        while tag.kind == "close" and counts[tag.tag]:
            closed = opened.pop()
            counts[closed.tag] -= 1
            if closed.tag in left_out:
                yield Rendering(closed.start, tag.end, GAP)
            if closed.tag == tag.tag:
                break
    yield from (Rendering(tag.start, length, GAP) for tag in opened if tag.tag in left_out - _NEVER_SHOWN)


def entities(text: str) -> Iterator[Rendering]:
    """Each reads as one character, so that two words never share one."""
    for match in _ENTITY.finditer(text):
        read = html.unescape(match[0])
        if read != match[0]:
            is_cut_short = len(read) > 1 and match[0].endswith(read[1:])  # as in "&ampthen", which lacks its semicolon
            yield Rendering(match.start(), match.end() - (len(read) - 1) * is_cut_short, read[:1], is_text=True)
