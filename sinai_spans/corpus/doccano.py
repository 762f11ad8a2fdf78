"""doccano's lines, which count UTF-16 units, so that an emoji is two. Our lines of that shape count code points."""

import logging
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from sinai_spans.corpus.labelled import (
    LabelledTable,
    ParsedPosts,
    ReadOptions,
    Unit,
    document_cell,
    fits_words,
    parse_annotation,
    parse_cell,
    rated_post,
    trimmed,
)
from sinai_spans.corpus.spans import Answers, gathered, marked_posts
from sinai_spans.errors import InputError
from sinai_spans.spans import Annotation, LabelledSpan, Post
from sinai_spans.tables.rows import Cells

log = logging.getLogger(__name__)
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")
_CHOOSE = "To choose, give `evaluate` or `corpus convert` the option --input-offsets code-points or utf-16."
_UNCLEAR_UNIT = (
    "%s: the spans of this and %d more line(s) could count code points or doccano's UTF-16 units, and the two mark "
    f"different characters. They are read as %s. {_CHOOSE}"
)
_SHIFTED = (
    "doccano would shift the spans of %d line(s), since it counts an emoji as two. To import this file there, "
    "write it with --output-offsets utf-16."
)
_EMPTY_RATERS = (
    "%s: in %d post(s), a line with no span counts as a rater who found nothing, which takes gold spans from %d of "
    "them. doccano also writes such a line for a member who never saw the post. To leave these lines out, give "
    "`evaluate` or `corpus convert` the option --drop-empty-raters."
)


def read(table: LabelledTable, options: ReadOptions) -> ParsedPosts[Post]:
    """Read the lines in code points. Those with the same `id` and text are the raters of one post."""
    key = table.key(table.span_column or "") or ""
    texts, text_key = table.texts(options.column)
    lines = []
    for row, text in zip(table.rows, texts, strict=True):
        where = table.where(row)
        cell = parse_cell(row.cells.get(key), where)
        if cell and isinstance(cell, frozenset):
            raise InputError(f"{where}: {key!r} holds numbers, not spans. Name a column of offsets `spans`.")
        spans = [] if isinstance(cell, frozenset) else cell
        lines.append((where, text, parse_annotation(spans, text, where, slack=len(_TWO_UNITS.findall(text)))))
    unit = options.offsets or _guess_unit(lines, table.source)
    answers = []
    for row, (where, text, given) in zip(table.rows, lines, strict=True):
        spans = from_utf16(given, text) if unit == "utf-16" else given
        if spans is None:
            raise InputError(f"{where}: in UTF-16 units, a span ends inside a character or outside the text.")
        if any(span.end > len(text) for span in spans):
            raise InputError(
                f"{where}: a span is not inside the text's {len(text)} characters. "
                f"It may count doccano's UTF-16 units. {_CHOOSE}"
            )
        answers.append(Answers(row, text, [trimmed(spans, text)], []))
    corpus = marked_posts(table, gathered(table, answers, by_id=True), options, (text_key, key))
    # doccano exports every example for every member, so one who did nothing looks like one who marked nothing.
    mixed = [post for post in corpus.posts if any(post.raters) and not all(post.raters)]
    if mixed:
        changed = sum(rated_post(post.text, filter(None, post.raters)).offsets != post.offsets for post in mixed)
        log.warning(_EMPTY_RATERS, table.source, len(mixed), changed)
    return corpus


def records(posts: Sequence[Post], unit: Unit | None) -> Iterator[Cells]:
    """A line for each rater of each post. A warning says if doccano or our own reader would take the wrong unit."""
    fitting = []
    for number, post in enumerate(posts, 1):
        for annotation in post.annotations:
            spans = to_utf16(annotation, post.text) if unit == "utf-16" else annotation
            yield {"id": number, "text": post.text, "label": list(map(list, spans))} | document_cell(post)
            if _depends_on_unit(spans, post.text):
                fitting.append(_fitting_units(spans, post.text))
    if fitting and unit is None:
        log.warning(_SHIFTED, len(fitting))
    if fitting and _likelier_unit(fitting) != (unit or "code-points"):
        log.warning("The spans do not show their unit. Read the file with --input-offsets %s.", unit or "code-points")


def to_utf16(spans: Annotation, text: str) -> Annotation:
    """Count spans in UTF-16 units."""
    wide = [match.start() for match in _TWO_UNITS.finditer(text)]
    return tuple(
        LabelledSpan(start + bisect_left(wide, start), end + bisect_left(wide, end), label)
        for start, end, label in spans
    )


def from_utf16(spans: Annotation, text: str) -> Annotation | None:
    """Count spans in code points. Gives None if one reaches outside the text, or ends inside a character."""
    wide = [match.start() + before for before, match in enumerate(_TWO_UNITS.finditer(text))]
    counted = tuple(
        LabelledSpan(start - bisect_left(wide, start), end - bisect_left(wide, end), label)
        for start, end, label in spans
    )
    return counted if to_utf16(counted, text) == spans and all(span.end <= len(text) for span in counted) else None


def _guess_unit(lines: Sequence[tuple[str, str, Annotation]], source: str) -> Unit:
    """Infer a file's unit from the place, text and spans of each line, and warn of those that this leaves in doubt."""
    fitting = {where: _fitting_units(spans, text) for where, text, spans in lines if _depends_on_unit(spans, text)}
    unit = _likelier_unit(list(fitting.values()))
    if unit == "utf-16":
        log.warning("%s: its spans fit their words as doccano's UTF-16 units, and so are read as those.", source)
    # A line that fits neither way merely cuts a word, if other lines have settled the unit.
    settled = [{unit}, set()] if {unit} in fitting.values() else []
    unclear = [where for where, units in fitting.items() if units not in settled]
    if unclear:
        log.warning(_UNCLEAR_UNIT, unclear[0], len(unclear) - 1, unit)
    return unit


def _likelier_unit(fitting: list[set[Unit]]) -> Unit:
    """UTF-16 only if more lines fit their words that way alone than as code points alone."""
    return "utf-16" if fitting.count({"utf-16"}) > fitting.count({"code-points"}) else "code-points"


def _fitting_units(spans: Annotation, text: str) -> set[Unit]:
    readings: dict[Unit, Annotation | None] = {"code-points": spans, "utf-16": from_utf16(spans, text)}
    return {unit for unit, reading in readings.items() if reading is not None and fits_words(reading, text)}


def _depends_on_unit(spans: Annotation, text: str) -> bool:
    return bool(spans and _TWO_UNITS.search(text, 0, max(span.end for span in spans)))
