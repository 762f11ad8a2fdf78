"""A post's spans as a tree of marks, which brackets and HTML can both show even where spans overlap."""

from dataclasses import dataclass
from operator import attrgetter

from sinai_spans.spans import Detection, Span


@dataclass(frozen=True)
class Mark:
    """Marked text, with any marks inside it. `span` is the span that ends where this mark does."""

    parts: list["str | Mark"]
    span: Span


def marked_text(detection: Detection) -> list[str | Mark]:
    """The text in order. Two spans that cross become an outer mark over both, and an inner one over what they share."""
    inner_first = sorted(detection.spans, key=attrgetter("start"))[::-1]
    edges: list[tuple[int, Span | None]] = [(span.end, span) for span in inner_first]
    edges += [(span.start, None) for span in detection.spans]
    open_marks: list[list[str | Mark]] = [[]]
    position = 0
    for edge, ending in sorted(edges, key=lambda pair: pair[0]):
        open_marks[-1].append(detection.text[position:edge])
        position = edge
        if ending is None:
            open_marks.append([])
        else:
            parts = open_marks.pop()
            open_marks[-1].append(Mark(parts, ending))
    return [*open_marks[0], detection.text[position:]]
