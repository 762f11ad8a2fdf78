"""What `detect` writes: rows with their detections, or a listing.

A listing shows posts in a way of its own, such as one to a line or as a page with the worst first.
"""

import html
import logging
import os
import sys
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

from sinai_spans.corpus import conll
from sinai_spans.corpus.labelled import LabelledTable
from sinai_spans.corpus.predictions import write_submission
from sinai_spans.detector import Detector
from sinai_spans.errors import InputError
from sinai_spans.io.terminal import printable
from sinai_spans.spans import DEFAULT_LABEL, Detection, Post, Span, offsets_of
from sinai_spans.tables import writing
from sinai_spans.tables.columns import TextColumn, free_names, location_name, replaced, value_at
from sinai_spans.tables.reading import Selection
from sinai_spans.tables.rows import (
    FORMATS,
    SUFFIXES,
    TABLE_FORMATS,
    BadRow,
    Cells,
    Listing,
    Location,
    Marked,
    Original,
    Row,
    Shape,
    as_bad_row,
    cell_text,
    refuse_row,
    suffix_of,
)
from sinai_spans.tables.writing import Record, open_output, text_writer, write_table

log = logging.getLogger(__name__)
Reject = Callable[[BadRow], None]

BRACKETS = ("[[", "]]")
RED = ("\x1b[1;7;31m", "\x1b[0m")
NEUTRAL = ("\x1b[1;7m", "\x1b[0m")


class RowResult(NamedTuple):
    """A row, and the detection of each of its posts."""

    row: Row
    found: dict[Location, Detection]


@dataclass(frozen=True)
class SourceTable:
    """The table that the rows came from. A part of a table has no `original`."""

    source: str
    form: str
    shape: Shape
    selection: Selection
    original: Original | None = None


@dataclass(frozen=True)
class DetectionWriter:
    """It knows what a detector can report, since a header needs that before the first row has come."""

    has_post_score: bool = False
    kinds: tuple[str, ...] = ()  # that the model scores, each of which has a column in a spreadsheet
    is_overruled: bool = False  # by the site's own lists or thresholds
    has_other_reasons: bool = False  # from the list of slurs or from `skip`

    @classmethod
    def of(cls, detector: Detector) -> Self:
        policy = detector.policy
        is_moderator = detector.threshold is not None
        kinds = tuple(detector.detect("Hello.").label_scores) if is_moderator else ()
        return cls(is_moderator, kinds, policy.overrules_model, bool(policy.skip) or (is_moderator and policy.slurs))

    def write(
        self, file: IO[bytes], form: str, origin: SourceTable, results: Iterable[RowResult], reject: Reject
    ) -> None:
        """Each post has a row of its own. Where a row of the input may have several, a `path` tells them apart."""
        posts = ((row, *post) for row, found in results for post in found.items())
        if form in LISTING_WRITERS:
            marked = (_marked(origin, *post) for post in posts)
            LISTING_WRITERS[form](file, Listing(Path(origin.source).name, marked, self.has_post_score))
            return
        spans_as = FORMATS[form].spans_as
        ours = writing.our_columns(is_nested=spans_as == "nested", overruled=self.is_overruled)
        if spans_as == "flat":
            ours += tuple(map(writing.score_column, self.kinds))
            if self.has_other_reasons and not self.is_overruled:  # They come last, so that no other column moves.
                ours += writing.OF_POLICY
        if not origin.selection.column:
            ours = ("path", *ours)
        records = ((row, _record(spans_as, origin, row, location, detection)) for row, location, detection in posts)
        write_table(file, form, origin.shape, fitting(form, records, reject), ours)


def write_found(output: Path | None, posts: Sequence[Post], detections: Sequence[Detection]) -> None:
    """Write posts as `detect` would. A name that says no other format, and stdout, give the task's submission."""
    form = OUTPUT_SUFFIXES.get(suffix_of(output.name) if output else "", "text")
    if form == "text":
        form = "semeval"
    if form in ("semeval", "zip"):
        if any(span.label != DEFAULT_LABEL for detection in detections for span in detection.spans):
            log.warning("A submission holds no labels. To keep them, name an --output such as combined.jsonl.")
    elif not any(post.text for post in posts):
        raise InputError(f"{form} holds the posts' texts, and a submission has none. Give them with --input.")
    table = LabelledTable.of_posts(posts, "the runs")
    origin = SourceTable(table.source, "jsonl", Shape(None), Selection(TextColumn(("text",))))
    results = (RowResult(row, {("text",): found}) for row, found in zip(table.rows, detections, strict=True))
    with open_output(output, form) as file:
        DetectionWriter().write(file, form, origin, results, partial(refuse_row, table.source))


def fitting(form: str, records: Iterable[tuple[Row, Record]], reject: Reject) -> Iterator[Record]:
    """The records that the format can hold. The others are bad rows."""
    why_unwritable = FORMATS[form].why_unwritable
    for row, (cells, added) in records:
        cause = why_unwritable([*cells.values(), *added.values()]) if why_unwritable else None
        if cause:
            reject(as_bad_row(row, cause))
        else:
            yield cells, added


def _own_record(origin: SourceTable, row: Row, location: Location) -> tuple[Cells, Location]:
    """The innermost record of a list that holds a post, such as a reply, and the post's location in that record."""
    if origin.shape.columns is None:
        for depth in range(len(location) - 1, 0, -1):
            if isinstance(location[depth - 1], int) and isinstance(location[depth], str):
                return value_at(row.cells, location[:depth]), location[depth:]
    return row.cells, location


def _marked(origin: SourceTable, row: Row, location: Location, detection: Detection) -> Marked:
    cells, (key, *_) = _own_record(origin, row, location)
    others = {name: cell for name, cell in cells.items() if name != key}
    if not origin.selection.column:
        others = {free_names(["path"], others)[0]: location_name(location)} | others
    return Marked(row, others, detection)


def _record(spans_as: str, origin: SourceTable, row: Row, location: Location, detection: Detection) -> Record:
    cells, inner = _own_record(origin, row, location)
    if origin.shape.columns is None and detection.text and isinstance(value_at(cells, inner), list):
        cells = replaced(cells, inner, detection.text)  # the spans' offsets count in the joined pieces
    path = {} if origin.selection.column else {"path": location_name(location)}
    if spans_as != "json":
        as_cells = writing.nested_cells if spans_as == "nested" else writing.flat_cells
        return cells, path | as_cells(detection, overruled=True)
    if set(origin.shape.columns or ()) == {"spans", "text"}:  # the task's file, whose gold must not pass for ours
        cells = {"text": cells["text"], "gold_spans": cells["spans"]}
    if "text" not in cells:
        cells = cells | {"text": detection.text}
    return cells, path | writing.json_cells(detection)


def marked_text(detection: Detection, escape: Callable[[str], str], mark: Callable[[str, Span, int], str]) -> str:
    """The text with its spans marked. Spans that cross become a mark over both, and an inner one over what they share.

    Args:
        detection: The text and its spans.
        escape: Makes a piece of the text safe to show.
        mark: Wraps a piece, given the span that ends there and the number of marks around it.
    """
    inner_first = sorted(detection.spans, key=attrgetter("start"))[::-1]
    edges: list[tuple[int, Span | None]] = [(span.end, span) for span in inner_first]
    edges += [(span.start, None) for span in detection.spans]
    open_marks: list[list[str]] = [[]]
    position = 0
    for edge, ending in sorted(edges, key=lambda pair: pair[0]):
        open_marks[-1].append(escape(detection.text[position:edge]))
        position = edge
        if ending is None:
            open_marks.append([])
        else:
            piece = "".join(open_marks.pop())
            open_marks[-1].append(mark(piece, ending, len(open_marks) - 1))
    return "".join(open_marks[0]) + escape(detection.text[position:])


def _write_submission(file: IO[bytes], listing: Listing, *, zipped: bool) -> None:
    write_submission(file, (offsets_of(post.detection.spans) for post in listing.posts), zipped=zipped)


def _write_highlights(file: IO[bytes], listing: Listing) -> None:
    """Write each post on a line, with its spans in colour on a terminal and in brackets elsewhere.

    A tagger with no post score may mark names or anything else. Its spans are not shown in red, which would call the
    post toxic, and their labels follow the text.
    """
    style = BRACKETS
    if file is sys.stdout.buffer and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        style = RED if listing.has_post_score else NEUTRAL

    def mark(piece: str, span: Span, depth: int) -> str:
        before, after = BRACKETS if depth else style  # Colours do not nest.
        return before + piece + after

    for _, _, detection in listing.posts:
        line = marked_text(detection, printable, mark)
        labels = [span.label for span in detection.spans]
        if not listing.has_post_score and set(labels) - {DEFAULT_LABEL}:
            line += f"\t(labels: {printable(', '.join(labels))})"
        if detection.reasons:
            line += f"\t(policy: {printable('; '.join(detection.reasons))})"
        file.write(f"{line}\n".encode())


def _write_review_page(file: IO[bytes], listing: Listing) -> None:
    """Write the page. A tagger with no post score neither flags nor scores a post, so only its spans are shown."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(loader=PackageLoader("sinai_spans.jobs", ""), autoescape=True, undefined=StrictUndefined)
    templates.globals["has_post_score"] = listing.has_post_score
    article = templates.get_template("review_post.html")
    places = array("q", [0])
    ranks = array("d")
    marked = 0
    with tempfile.TemporaryFile() as spool:  # The posts wait on disk to be sorted.
        for row, others, detection in listing.posts:
            # A post that tells of self-harm is no abuse, so its low score would hide it at the end of the page.
            self_harm = not detection.toxic and detection.label_scores.get("self_harm", 0.0) >= 0.5
            text = marked_text(detection, html.escape, _html_mark)
            cells = [(key, cell_text(cell)) for key, cell in others.items() if cell_text(cell)]
            shown = article.render(row=row.sheet_row, post=detection, text=text, others=cells, self_harm=self_harm)
            spool.write(shown.encode("utf-8", "surrogatepass"))
            places.append(spool.tell())
            ranks.append(-detection.score - 2 * detection.toxic - self_harm)
            marked += detection.toxic

        def articles() -> Iterator[str]:
            for index in np.argsort(ranks, kind="stable"):
                spool.seek(places[index])
                yield spool.read(places[index + 1] - places[index]).decode("utf-8", "surrogatepass")

        page = templates.get_template("review_page.html")
        put = text_writer(file)
        for piece in page.generate(title=listing.name, count=len(ranks), marked=marked, articles=articles()):
            put(piece)


def _html_mark(piece: str, span: Span, depth: int) -> str:
    return f'<mark data-label="{html.escape(span.label)} {span.score:.2f}">{piece}</mark>'


# The formats that show posts in a way of their own, and the format that each suffix of an output names.
LISTING_WRITERS: dict[str, Callable[[IO[bytes], Listing], None]] = {
    "conll": conll.write_detections,
    "text": _write_highlights,
    "html": _write_review_page,
    "semeval": partial(_write_submission, zipped=False),
    "zip": partial(_write_submission, zipped=True),
}
OUTPUT_SUFFIXES = SUFFIXES | {".txt": "text", ".html": "html", ".htm": "html", ".zip": "zip"}

# The choices of `detect --format`. A zip is asked for by its suffix alone.
if TYPE_CHECKING:
    DetectFormat = str
else:
    DetectFormat = Literal[tuple(name for name in (*TABLE_FORMATS, *LISTING_WRITERS) if name != "zip")]
