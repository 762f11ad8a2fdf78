"""doccano's lines, which count UTF-16 units, so that an emoji is two. Our lines of that shape count code points."""

import logging
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

from sinai_spans.corpus.labelled import (
    LabelledTable,
    ParsedPosts,
    ReadOptions,
    Unit,
    WriteOptions,
    document_cell,
    fits_words,
    parse_annotation,
    parse_cell,
)
from sinai_spans.corpus.spans import MarkedRow, gather_posts, span_key, without_empty_raters
from sinai_spans.errors import InputError
from sinai_spans.spans import Annotation, LabelledSpan, Post
from sinai_spans.tables.rows import Shape
from sinai_spans.tables.writing import write_table

log = logging.getLogger(__name__)
COLUMNS = ("entities", "label", "labels")
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")
_CHOOSE = "To choose, give `evaluate` or `corpus convert` the option --input-offsets code-points or utf-16."
_UNCLEAR_UNIT = (
    "%s: the spans of this and %d more line(s) could count code points or doccano's UTF-16 units, and the two mark "
    f"different characters. They are read as %s. {_CHOOSE}"
)
_EMPTY_RATERS = (
    "%s: in %d post(s), a line with no span counts as a rater who found nothing, which takes gold spans from %d of "
    "them. doccano also writes such a line for a member who never saw the post. To leave these lines out, give "
    "`evaluate` or `corpus convert` the option --drop-empty-raters."
)


class Line(NamedTuple):
    """One rater's spans, as the file numbers them."""

    where: str
    text: str
    spans: Annotation


def fits(table: LabelledTable) -> bool:
    """Whether a table has its spans under one of doccano's names."""
    return span_key(table, COLUMNS) is not None


def read(table: LabelledTable, options: ReadOptions) -> ParsedPosts[Post]:
    """Read the lines in code points. Those with the same `id` and text are the raters of one post."""
    key = span_key(table, COLUMNS) or "label"
    texts, text_key = table.texts(options.column)
    lines = []
    for row, text in zip(table.rows, texts, strict=True):
        lines.append(_parse_line(row.cells.get(key), key, text, table.where(row)))
    unit = options.offsets or _guess_unit(lines, table.source)
    marked = []
    for row, line in zip(table.rows, lines, strict=True):
        marked.append(MarkedRow(row, line.text, [_in_code_points(line, unit)]))
    corpus = gather_posts(table, marked, options, (text_key, key), from_tool=True)
    _warn_of_empty_raters(corpus.posts, table.source)
    return corpus


def write(file: IO[bytes], posts: Sequence[Post], options: WriteOptions) -> Iterator[str]:
    """Write a line for each rater of each post, and yield a sentence if the file could be misread."""
    unit = options.unit or "code-points"
    records = []
    lines = []
    for number, post in enumerate(posts, 1):
        for annotation in post.annotations:
            spans = to_utf16(annotation, post.text) if unit == "utf-16" else annotation
            records.append({"id": number, "text": post.text, "label": list(map(list, spans))} | document_cell(post))
            lines.append(Line("", post.text, spans))
    write_table(file, options.table_format, Shape(None), ((record, {}) for record in records))
    fitting = [_fitting_units(line) for line in lines if _depends_on_unit(line)]
    if fitting and options.unit is None:
        log.warning(
            "doccano would shift the spans of %d line(s), since it counts an emoji as two. To import this file there, "
            "write it with --output-offsets utf-16.",
            len(fitting),
        )
    if fitting and _likelier_unit(fitting) != unit:
        yield f"The spans do not show their unit. Read the file with --input-offsets {unit}."


def _parse_line(cell: Any, key: str, text: str, where: str) -> Line:
    spans = parse_cell(cell, where)
    if isinstance(spans, frozenset):
        if spans:
            raise InputError(f"{where}: {key!r} holds numbers, not spans. Name a column of offsets `spans`.")
        spans = []
    return Line(where, text, parse_annotation(spans, text, where, slack=len(_TWO_UNITS.findall(text))))


def to_utf16(spans: Annotation, text: str) -> Annotation:
    """Count spans in UTF-16 units."""
    wide = [match.start() for match in _TWO_UNITS.finditer(text)]
    return tuple(
        LabelledSpan(start + bisect_left(wide, start), end + bisect_left(wide, end), label)
        for start, end, label in spans
    )


def from_utf16(spans: Annotation, text: str) -> Annotation | None:
    """Count spans in code points. Gives None if one reaches outside the text, or ends inside a character."""
    places = {0: 0}
    units = 0
    for offset, character in enumerate(text, 1):
        units += 2 if character > "\uffff" else 1
        places[units] = offset
    if not all(start in places and end in places for start, end, _ in spans):
        return None
    return tuple(LabelledSpan(places[start], places[end], label) for start, end, label in spans)


def _in_code_points(line: Line, unit: Unit) -> Annotation:
    if unit == "code-points" or not _depends_on_unit(line):
        outside = [span for span in line.spans if span.end > len(line.text)]
        if outside:
            raise InputError(
                f"{line.where}: the span from {outside[0].start} to {outside[0].end} is not inside the text's "
                f"{len(line.text)} characters. It may count doccano's UTF-16 units. {_CHOOSE}"
            )
        return line.spans
    spans = from_utf16(line.spans, line.text)
    if spans is None:
        raise InputError(f"{line.where}: in UTF-16 units, a span ends inside a character or outside the text.")
    return spans


def _guess_unit(lines: Sequence[Line], source: str) -> Unit:
    """Infer a file's unit from its spans, and warn of the lines that this leaves in doubt."""
    differing = list(filter(_depends_on_unit, lines))
    fitting = list(map(_fitting_units, differing))
    unit = _likelier_unit(fitting)
    if unit == "utf-16":
        log.warning("%s: its spans fit their words as doccano's UTF-16 units, and so are read as those.", source)
    # A line that fits neither way merely cuts a word, if other lines have settled the unit.
    settled = [{unit}, set()] if {unit} in fitting else []
    unclear = [line for line, units in zip(differing, fitting, strict=True) if units not in settled]
    if unclear:
        log.warning(_UNCLEAR_UNIT, unclear[0].where, len(unclear) - 1, unit)
    return unit


def _likelier_unit(fitting: list[set[Unit]]) -> Unit:
    """UTF-16 only if more lines fit their words that way alone than as code points alone."""
    return "utf-16" if fitting.count({"utf-16"}) > fitting.count({"code-points"}) else "code-points"


def _fitting_units(line: Line) -> set[Unit]:
    readings: dict[Unit, Annotation | None] = {"code-points": line.spans, "utf-16": from_utf16(line.spans, line.text)}
    return {unit for unit, spans in readings.items() if spans is not None and fits_words(spans, line.text)}


def _depends_on_unit(line: Line) -> bool:
    return bool(line.spans and _TWO_UNITS.search(line.text, 0, max(span.end for span in line.spans)))


def _warn_of_empty_raters(posts: Sequence[Post], source: str) -> None:
    """doccano exports every example for every member, so one who did nothing looks like one who marked nothing."""
    mixed = [post for post in posts if any(post.raters) and not all(post.raters)]
    if mixed:
        changed = sum(without_empty_raters(post).offsets != post.offsets for post in mixed)
        log.warning(_EMPTY_RATERS, source, len(mixed), changed)
