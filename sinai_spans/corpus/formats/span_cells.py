"""A cell's spans, in any of the spellings that annotation tools use."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.streams import encodable
from sinai_spans.spans import DEFAULT_LABEL, Annotation, LabelledSpan, Offsets
from sinai_spans.tables import json_records
from sinai_spans.tables.rows import cell_text

_OFFSET = re.compile(r"-?(?:0|[1-9][0-9]{0,17})")


@contextmanager
def faults_at(where: str) -> Iterator[None]:
    """Turn a ValueError that gives only a cause into an InputError that also says `where`."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from None


def parse_offsets(value: str, where: str) -> Offsets:
    """Read a list such as `[4, 5, 6]`, or raise an InputError that begins with `where`."""
    value = value.strip()
    inner = value[1:-1].strip()
    items = [item.strip() for item in inner.removesuffix(",").split(",")] if inner else []
    if not (value.startswith("[") and value.endswith("]") and all(map(_OFFSET.fullmatch, items))):
        raise InputError(
            f"{where}: {excerpt(value)} is not a list of offsets. Write it like [4, 5, 6], or [] for none."
        )
    return frozenset(map(int, items))


def parse_cell(value: Any, where: str) -> Any:
    """Give a list of offsets as a set, and any other cell that holds JSON as its value."""
    if isinstance(value, str):
        if not value.lstrip().removeprefix("[").lstrip().startswith(("[", "{")):
            return parse_offsets(value, where)
        with faults_at(f"{where}: cannot read the spans {excerpt(value)}"):
            return json_records.parse(value)
    return frozenset(value) if isinstance(value, list) and all(type(item) is int for item in value) else value


def parse_annotation(spans: Any, text: str, where: str, *, slack: int = 0) -> Annotation:
    """Each span is `[start, end, label]`, or an object with `start` or `start_offset`, and so on.

    A span may end up to `slack` past the text, where the caller has yet to settle what the offsets count.
    """
    if not isinstance(spans, list):
        raise InputError(f"{where}: {excerpt(cell_text(spans))} is not a list of spans. Write [] for none.")
    return tuple(sorted({each for span in spans for each in _labelled_spans(span, text, where, slack)}))


def trimmed(spans: Iterable[LabelledSpan], text: str) -> Annotation:
    """The spans without the white space that a mouse takes along, since no tagger's span begins or ends with it."""
    kept = set()
    for start, end, label in spans:
        covered = text[start:end]
        if covered.strip():
            first = end - len(covered.lstrip())
            kept.add(LabelledSpan(first, first + len(covered.strip()), label))
    return tuple(sorted(kept))


def _labelled_spans(span: Any, text: str, where: str, slack: int) -> list[LabelledSpan]:
    fields = span if isinstance(span, dict) else {}
    if isinstance(span, list) and len(span) in (2, 3):
        fields = dict(zip(("start", "end", "label"), span, strict=False))
    start = _whole(fields.get("start", fields.get("start_offset")))
    end = _whole(fields.get("end", fields.get("end_offset")))
    labels = fields.get("labels", fields.get("label"))
    quoted = fields.get("text")
    if type(start) is not int or type(end) is not int:
        raise InputError(f'{where}: {excerpt(cell_text(span))} is not a span. Write it like [4, 9, "insult"].')
    if not 0 <= start <= end <= len(text) + slack:
        raise InputError(
            f"{where}: the span from {start} to {end} is not inside the text's {len(text)} characters. "
            "Offsets count code points, and the end is exclusive."
        )
    # Label Studio's page spells a line break in the quoted text as a backslash and an n.
    if isinstance(quoted, str) and _bare(quoted) != _bare(text[start:end]):
        raise InputError(
            f"{where}: the span from {start} to {end} holds {excerpt(text[start:end])}, not {excerpt(quoted)}. "
            "Offsets count code points of the unaltered text."
        )
    names = [cell_text(label).strip() for label in (labels if isinstance(labels, list) else [labels])]
    return [LabelledSpan(start, end, name or DEFAULT_LABEL) for name in names or [""] if start < end]


def _whole(offset: Any) -> Any:
    """An offset that has passed through a data frame or a spreadsheet may be written as 4.0."""
    return int(offset) if isinstance(offset, float) and offset.is_integer() else offset


def _bare(text: str) -> str:
    return "".join(encodable(text).replace("\\n", "").replace("\\r", "").split())
