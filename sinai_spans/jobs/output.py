"""What `detect` writes: rows with their detections, or a listing.

A listing shows posts in a way of its own, such as one to a line or as a page with the worst first. Spans are
shown as a tree of marks, which brackets and HTML can both hold even where spans overlap.
"""

import json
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
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from sinai_spans.corpus import conll
from sinai_spans.corpus.labelled import LabelledTable
from sinai_spans.corpus.predictions import write_submission
from sinai_spans.errors import InputError
from sinai_spans.io.terminal import printable
from sinai_spans.jobs.job import InputChoice, Job, Reject
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Policy
from sinai_spans.spans import DEFAULT_LABEL, Detection, Post, Span, offsets_of
from sinai_spans.tables import writing
from sinai_spans.tables.columns import TextColumn, free_names, location_name, replaced, value_at
from sinai_spans.tables.reading import Posts, Selection
from sinai_spans.tables.rows import (
    FORMATS,
    SUFFIXES,
    TABLE_FORMATS,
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


def paired(batch: Iterable[Posts], found: Iterable[Detection]) -> Iterator[RowResult]:
    """`found` holds the detections of the batch's texts, in order."""
    remaining = iter(found)
    return (RowResult(posts.row, {location: next(remaining) for location in posts.texts}) for posts in batch)


def write_detections(
    file: IO[bytes], job: Job, origin: SourceTable, results: Iterable[RowResult], reject: Reject
) -> None:
    """Each post has a row of its own. Where a row of the input may have several, a `path` tells them apart."""
    if job.form in LISTING_WRITERS:
        listing = Listing(Path(origin.source).name, _marked(origin, results), job.has_post_score)
        LISTING_WRITERS[job.form](file, listing)
        return
    form = FORMATS[job.form]
    ours = writing.our_columns(is_nested=form.spans_as == "nested", overruled=job.policy.overrules_model)
    if form.spans_as == "flat":
        ours += tuple(map(writing.score_column, job.kinds))
    if not origin.selection.column:
        ours = ("path", *ours)
    records = ((row, _record(job, origin, row, *post)) for row, found in results for post in found.items())
    write_table(file, job.form, origin.shape, fitting(job.form, records, reject), ours)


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
    job = Job(form, ModelChoice.of(None), Policy(), InputChoice(), has_post_score=False)
    results = (RowResult(row, {("text",): found}) for row, found in zip(table.rows, detections, strict=True))
    with open_output(output, form) as file:
        write_detections(file, job, origin, results, partial(refuse_row, table.source))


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


def _marked(origin: SourceTable, results: Iterable[RowResult]) -> Iterator[Marked]:
    for row, found in results:
        for location, detection in found.items():
            cells, (key, *_) = _own_record(origin, row, location)
            others = {name: cell for name, cell in cells.items() if name != key}
            if not origin.selection.column:
                others = {free_names(["path"], others)[0]: location_name(location)} | others
            yield Marked(row, others, detection)


def _record(job: Job, origin: SourceTable, row: Row, location: Location, detection: Detection) -> Record:
    cells, inner = _own_record(origin, row, location)
    if origin.shape.columns is None and detection.text and isinstance(value_at(cells, inner), list):
        cells = replaced(cells, inner, detection.text)  # the spans' offsets count in the joined pieces
    path = {} if origin.selection.column else {"path": location_name(location)}
    spans_as = FORMATS[job.form].spans_as
    if spans_as != "json":
        as_cells = writing.nested_cells if spans_as == "nested" else writing.flat_cells
        return cells, path | as_cells(detection, overruled=job.policy.overrules_model)
    if set(origin.shape.columns or ()) == {"spans", "text"}:  # the task's file, whose gold must not pass for ours
        cells = {"text": cells["text"], "gold_spans": cells["spans"]}
    if "text" not in cells:
        cells = cells | {"text": detection.text}
    return cells, path | writing.json_cells(detection)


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


def _write_submission(file: IO[bytes], listing: Listing, *, zipped: bool) -> None:
    write_submission(file, (offsets_of(post.detection.spans) for post in listing.posts), zipped=zipped)


def write_highlights(file: IO[bytes], listing: Listing) -> None:
    """Write each post on a line, with its spans in colour on a terminal and in brackets elsewhere."""
    colour = file is sys.stdout.buffer and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for post in listing.posts:
        file.write(highlighted_line(post.detection, colour=colour, has_post_score=listing.has_post_score).encode())


def highlighted_line(detection: Detection, *, colour: bool, has_post_score: bool = True) -> str:
    """One post's line.

    A tagger with no post score may mark names or anything else. Its spans are not shown in red, which would call the
    post toxic, and their labels follow the text.
    """
    style = BRACKETS
    if colour:
        style = RED if has_post_score else NEUTRAL
    parts = [_highlighted(part, style) for part in marked_text(detection)]
    labels = [span.label for span in detection.spans]
    if not has_post_score and set(labels) - {DEFAULT_LABEL}:
        parts.append(f"\t(labels: {printable(', '.join(labels))})")
    if detection.reasons:
        parts.append(f"\t(policy: {printable('; '.join(detection.reasons))})")
    return "".join(parts) + "\n"


def _highlighted(part: str | Mark, style: tuple[str, str]) -> str:
    """Colours do not nest, so a span inside another is always in brackets."""
    if isinstance(part, str):
        return printable(part)
    before, after = style
    return before + "".join(_highlighted(inner, BRACKETS) for inner in part.parts) + after


def write_review_page(file: IO[bytes], listing: Listing) -> None:
    """Write the page. A tagger with no post score neither flags nor scores a post, so only its spans are shown."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    places = array("q")
    ranks = array("d")
    marked = 0
    # The posts wait on disk to be sorted.
    with tempfile.TemporaryFile() as spool:
        for post in listing.posts:
            places.append(spool.tell())
            ranks.append(-post.detection.score - 2 * post.detection.toxic - _tells_of_self_harm(post.detection))
            marked += post.detection.toxic
            spool.write(json.dumps(_shown(post)).encode() + b"\n")
        ordered = _read(spool, (places[index] for index in np.argsort(ranks, kind="stable")))
        loader = PackageLoader("sinai_spans.jobs", "")
        page = Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("review_page.html")
        pieces = page.generate(
            title=listing.name, count=len(places), marked=marked, posts=ordered, has_post_score=listing.has_post_score
        )
        put = text_writer(file)
        for piece in pieces:
            put(piece)


def _tells_of_self_harm(detection: Detection) -> bool:
    """Such a post is no abuse, so its low score would hide it at the end of the page."""
    return not detection.toxic and detection.label_scores.get("self_harm", 0.0) >= 0.5


def _shown(post: Marked) -> dict[str, Any]:
    """What the template needs of one post."""
    detection = post.detection
    others = {key: cell_text(cell) for key, cell in post.others.items()}
    return {
        "row": post.row.sheet_row,
        "toxic": detection.toxic,
        "score": detection.score,
        "spans": len(detection.spans),
        "reasons": detection.reasons,
        "self_harm": _tells_of_self_harm(detection),
        "others": [(key, text) for key, text in others.items() if text],
        "pieces": list(map(_piece, marked_text(detection))),
    }


def _piece(part: str | Mark) -> Any:
    """Text, or a mark as JSON can hold it."""
    if isinstance(part, str):
        return part
    return {"pieces": list(map(_piece, part.parts)), "label": part.span.label, "score": part.span.score}


def _read(spool: IO[bytes], places: Iterable[int]) -> Iterator[Any]:
    for place in places:
        spool.seek(place)
        yield json.loads(spool.readline())


# The formats that show posts in a way of their own, and the format that each suffix of an output names.
LISTING_WRITERS: dict[str, Callable[[IO[bytes], Listing], None]] = {
    "conll": conll.write_detections,
    "text": write_highlights,
    "html": write_review_page,
    "semeval": partial(_write_submission, zipped=False),
    "zip": partial(_write_submission, zipped=True),
}
OUTPUT_SUFFIXES = SUFFIXES | {".txt": "text", ".html": "html", ".htm": "html", ".zip": "zip"}

# The choices of `detect --format`. A zip is asked for by its suffix alone.
if TYPE_CHECKING:
    DetectFormat = str
else:
    DetectFormat = Literal[tuple(name for name in (*TABLE_FORMATS, *LISTING_WRITERS) if name != "zip")]
