"""Reading a post that is written in Markdown or HTML."""

from collections.abc import Collection

from sinai_spans.spans import Markup
from sinai_spans.text.markup.parsed import Structure
from sinai_spans.text.prose import Prose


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
