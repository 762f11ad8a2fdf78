"""Hiding spans."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Detection, Span
from sinai_spans.text.decoration import BBCODE_TAG
from sinai_spans.text.edits import Edit, apply_edits

Style = Literal["character", "placeholder", "first-letter"]
MAX_PLACEHOLDER = 100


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
            from sinai_spans.text.markup.masking import mask_in_markup

            changes = mask_in_markup(detection.text, detection.markup, spans, self._hide)
            return [Edit(change.start, change.end, change.reads_as) for change in changes]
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
