"""Hiding spans in Markdown or HTML, so that the markup stays valid and the mask is shown as it is."""

import html
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence

from sinai_spans.spans import Markup, Span
from sinai_spans.text.markup.parsed import Region
from sinai_spans.text.markup.structure import parse
from sinai_spans.text.prose import Prose, Rendering

Hide = Callable[[list[str]], list[str]]  # from a span's characters to what takes the place of each
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def mask_in_markup(text: str, markup: Markup, spans: Sequence[Span], hide: Hide) -> list[Rendering]:
    """Only characters of text are replaced, so the tags within a span stay."""
    structure = parse(text, markup)
    prose = Prose(text, structure.edits)
    regions = structure.regions if markup == "markdown" else [Region(0, len(text), "html")]
    changes = []
    for span in spans:
        characters = list(prose.characters(span.start, span.end))
        hidden = hide([character.reads_as for character in characters])
        for old, new in zip(characters, hidden, strict=True):
            if new != old.reads_as or _PUNCTUATION.match(new):
                changes.append(Rendering(old.start, old.end, _escaped(new, old.start, regions)))
    if markup == "markdown":
        changes += _escapes_beside(spans, prose, regions)
    return _with_whole_emphasis(text, changes, structure.emphasis, spans)


def _escapes_beside(spans: Sequence[Span], prose: Prose, regions: list[Region]) -> Iterator[Rendering]:
    """A backslash or a star that was text beside a word could become markup beside its mask."""
    masked = {offset for span in spans for offset in range(span.start, span.end)}
    for span in spans:
        for offsets in range(span.start - 1, -1, -1), range(span.end, len(prose.source)):
            for offset in offsets:
                sign = prose.source[offset]
                is_text = Rendering(offset, offset + 1, sign, is_text=True) in prose.characters(offset, offset + 1)
                if sign not in "\\*_~" or offset in masked or not is_text:
                    break
                yield Rendering(offset, offset + 1, _escaped(sign, offset, regions))


def _escaped(text: str, place: int, regions: list[Region]) -> str:
    index = bisect_right(regions, place, key=lambda region: region.start) - 1
    if index < 0 or regions[index].end <= place:
        return _PUNCTUATION.sub(r"\\\g<0>", text)
    if regions[index].kind == "html":
        return html.escape(text, quote=False)
    return re.sub("[`~]", "*", text)  # code has no escapes, and these could end it


def _with_whole_emphasis(
    text: str, changes: list[Rendering], emphasis: list[tuple[Rendering, Rendering]], spans: Sequence[Span]
) -> list[Rendering]:
    """Markdown's emphasis depends on the letters beside it. Where the mask would break it, its signs go too."""
    masked = Prose(text, changes)
    if not emphasis:
        return masked.edits
    ends = [span.end for span in spans]

    def meets_a_span(start: int, end: int) -> bool:
        index = bisect_right(ends, start)
        return index < len(spans) and spans[index].start < end

    within = [pair for pair in emphasis if any(meets_a_span(sign.start, sign.end) for sign in pair)]
    around = [(opener, closer) for opener, closer in emphasis if meets_a_span(opener.start - 1, closer.end + 1)]
    for removed in ([], within, around):
        masked = Prose(text, [*changes, *(sign for pair in removed for sign in pair)])
        if len(parse(masked.text, "markdown").emphasis) == len(emphasis) - len(removed):
            break
    return masked.edits
