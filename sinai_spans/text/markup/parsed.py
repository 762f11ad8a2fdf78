"""What the parsers of Markdown and HTML give."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sinai_spans.text.prose import Rendering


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
