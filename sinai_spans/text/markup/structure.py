"""Reading a post that is written in Markdown or HTML."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sinai_spans.spans import Markup
from sinai_spans.text.prose import Prose, Rendering


class Region(NamedTuple):
    """A part of a Markdown post in which a backslash escapes nothing."""

    start: int
    end: int
    kind: Literal["code", "html"]


@dataclass
class Structure:
    """What a parser found, at the source's offsets. `emphasis` holds Markdown's opening and closing signs."""

    edits: list[Rendering] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    emphasis: list[tuple[Rendering, Rendering]] = field(default_factory=list)


def parse(text: str, markup: Markup, skip: Collection[str] = ()) -> Structure:
    """The parsers are imported here, so that plain text never waits for them."""
    if markup == "html":
        from sinai_spans.text.markup.html_tags import parse_html

        return parse_html(text, skip)
    if markup == "markdown":
        from sinai_spans.text.markup.markdown import parse_markdown

        return parse_markdown(text, skip)
    return Structure()


def read_prose(text: str, markup: Markup, skip: Collection[str] = ()) -> Prose:
    """What a reader of the rendered post sees, less the parts in `skip`."""
    return Prose(text, parse(text, markup, skip).edits)
