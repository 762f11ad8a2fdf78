"""A text as its reader takes it in: without links and colour codes, and with the words of each name apart."""

import re
from collections.abc import Callable, Iterable

from sinai_spans.text.colour_codes import find_colour_codes
from sinai_spans.text.edits import blank
from sinai_spans.text.links import find_links
from sinai_spans.text.names import spaces_in_names
from sinai_spans.text.prose import Prose, Rendering

# Every link, name and colour code has one of these. Most sentences have none, and are read as they are written.
MAY_READ_OTHERWISE = re.compile(r"[@/<&§^{|~\x03\x1b.:](?:(?<![.:])|\S)")


def _nothing_is_listed(word: str) -> bool:
    return False


class Readable:
    """`text` is what is read, and `in_source` leads back from it.

    Args:
        source: The text as it was written.
        is_listed: Tells a disguised word, such as `@sshole`, from a name.
        filler: What takes the place of each character of a link.
    """

    def __init__(self, source: str, is_listed: Callable[[str], bool] = _nothing_is_listed, filler: str = " ") -> None:
        self.text = source
        self._steps: list[Prose] = []
        self._render(Rendering(start, end) for start, end in find_colour_codes(self.text, is_listed))
        # A listed word before a full stop is the end of a sentence, and no domain: "you idiot.it/that is wrong".
        links = (link for link in find_links(self.text) if not is_listed(self.text[slice(*link)].partition(".")[0]))
        self.text = blank(self.text, links, filler)
        self._render(spaces_in_names(self.text, is_listed))

    def in_source(self, start: int, end: int) -> tuple[int, int]:
        """The source's range for the text's `[start, end)`, which is not empty."""
        for step in reversed(self._steps):
            start, end = step.in_source(start, end)
        return start, end

    def _render(self, renderings: Iterable[Rendering]) -> None:
        edits = list(renderings)
        if edits:
            step = Prose(self.text, edits)
            self._steps.append(step)
            self.text = step.text
