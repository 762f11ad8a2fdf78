"""Reading a post in its markup, and hiding its spans so that the markup stays valid."""

import html
import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Detection, Markup, Span
from sinai_spans.text.decoration import BBCODE_TAG
from sinai_spans.text.edits import Edit, Prose, Region, Structure, apply_edits

Style = Literal["character", "placeholder", "first-letter"]
MAX_PLACEHOLDER = 100
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


@dataclass(frozen=True)
class Mask:
    """`replacement` is the character or the placeholder. With `labels`, only words that have one of them are hidden."""

    style: Style = "character"
    replacement: str | None = None
    labels: Collection[str] | None = None

    def __post_init__(self) -> None:
        if self.style not in get_args(Style):
            raise InputError(f"Unknown style {self.style!r}. Use one of: {', '.join(get_args(Style))}.")
        if isinstance(self.labels, str):
            object.__setattr__(self, "labels", [self.labels])
        if self.replacement is None:
            return
        if self.style != "placeholder" and len(self.replacement) != 1:
            raise InputError(f"The {self.style} style takes one character. For more, use the placeholder style.")
        if len(self.replacement) > MAX_PLACEHOLDER:
            raise InputError(f"A placeholder has {MAX_PLACEHOLDER} characters at most.")

    def check_labels(self, known: Collection[str]) -> None:
        """A misspelt label would leave the abuse in view."""
        unknown = [label for label in self.labels or () if label not in known]
        if unknown:
            raise InputError(f"The model has no label {excerpt(unknown[0])}. Its labels are: {', '.join(known)}.")

    def apply(self, detection: Detection) -> str:
        return apply_edits(detection.text, self.edits(detection))

    def edits(self, detection: Detection) -> list[Edit]:
        """Each replacement, for a writer that must keep the rest of the text as its file spells it."""
        spans = [part for span in self.spans_to_hide(detection) for part in _between_tags(span)]
        if spans and detection.markup != "plain":
            return self._edits_in_markup(detection.text, detection.markup, spans)
        return [Edit(span.start, span.end, "".join(self._hide(span.text))) for span in spans]

    def spans_to_hide(self, detection: Detection) -> list[Span]:
        """The spans and inner spans that have one of the labels, in order and without overlaps."""
        wanted = list(detection.spans)
        if self.labels is not None:
            wanted = [span for span in (*wanted, *detection.inner_spans) if span.label in self.labels]
        spans: list[Span] = []
        for span in sorted(wanted, key=lambda span: span.start):
            if spans and span.start < spans[-1].end:
                earlier = spans.pop()
                end = max(earlier.end, span.end)
                span = replace(earlier, end=end, text=detection.text[earlier.start : end])
            spans.append(span)
        return spans

    def _edits_in_markup(self, text: str, markup: Markup, spans: Sequence[Span]) -> list[Edit]:
        """Only characters of text are replaced, so the tags within a span stay."""
        structure = parse(text, markup)
        prose = Prose(text, structure.edits)
        regions = structure.regions if markup == "markdown" else [Region(0, len(text), "html")]
        changes = []
        for span in spans:
            characters = list(prose.characters(span.start, span.end))
            hidden = self._hide([character.new for character in characters])
            for old, new in zip(characters, hidden, strict=True):
                if new != old.new or _PUNCTUATION.match(new):
                    changes.append(Edit(old.start, old.end, _escaped(new, old.start, regions)))
        if markup == "markdown":
            changes += _escapes_beside(spans, prose, regions)
        return _with_whole_emphasis(text, changes, structure.emphasis, spans)

    def _hide(self, characters: Sequence[str]) -> list[str]:
        """What takes each one's place. White space stays, so the two styles by character keep every line and offset."""
        if self.style == "placeholder":
            placeholder = "[removed]" if self.replacement is None else self.replacement
            return [placeholder if index == 0 else "" for index in range(len(characters))]
        kept = int(self.style == "first-letter")
        return [
            *characters[:kept],
            *(each if each.isspace() else self.replacement or "*" for each in characters[kept:]),
        ]


def _between_tags(span: Span) -> Iterator[Span]:
    """A phrase or a disguised word may reach across BBCode's tags, which stay whole."""
    edges = [0, *(edge for tag in BBCODE_TAG.finditer(span.text) for edge in tag.span()), len(span.text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if start < end:
            yield replace(span, start=span.start + start, end=span.start + end, text=span.text[start:end])


def _escapes_beside(spans: Sequence[Span], prose: Prose, regions: list[Region]) -> Iterator[Edit]:
    """A backslash or a star that was text beside a word could become markup beside its mask."""
    masked = {offset for span in spans for offset in range(span.start, span.end)}
    for span in spans:
        for offsets in range(span.start - 1, -1, -1), range(span.end, len(prose.source)):
            for offset in offsets:
                sign = prose.source[offset]
                is_text = Edit(offset, offset + 1, sign) in prose.characters(offset, offset + 1)
                if sign not in "\\*_~" or offset in masked or not is_text:
                    break
                yield Edit(offset, offset + 1, _escaped(sign, offset, regions))


def _escaped(text: str, place: int, regions: list[Region]) -> str:
    index = bisect_right(regions, place, key=lambda region: region.start) - 1
    if index < 0 or regions[index].end <= place:
        return _PUNCTUATION.sub(r"\\\g<0>", text)
    if regions[index].kind == "html":
        return html.escape(text, quote=False)
    return re.sub("[`~]", "*", text)  # code has no escapes, and these could end it


def _with_whole_emphasis(
    text: str, changes: list[Edit], emphasis: list[tuple[Edit, Edit]], spans: Sequence[Span]
) -> list[Edit]:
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


def parse(text: str, markup: Markup, skip: Collection[str] = ()) -> Structure:
    """The parsers are imported here, so that plain text never waits for them."""
    if markup == "html":
        from sinai_spans.text.html import parse_html

        return parse_html(text, skip)
    if markup == "markdown":
        from sinai_spans.text.markdown import parse_markdown

        return parse_markdown(text, skip)
    return Structure()


def read_prose(text: str, markup: Markup, skip: Collection[str] = ()) -> Prose:
    """What a reader of the rendered post sees, less the parts in `skip`."""
    return Prose(text, parse(text, markup, skip).edits)
