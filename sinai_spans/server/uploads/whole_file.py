"""A reviewed file given back whole, with the moderator's decisions and the masked text."""

import io
from collections.abc import Iterator

from pydantic import BaseModel, Field

from sinai_spans.corpus.formats.review_file import Decision, ReviewedPost
from sinai_spans.corpus.formats.span_cells import parse_annotation
from sinai_spans.errors import InputError
from sinai_spans.runtime.cancellation import stop_if_unwanted
from sinai_spans.server.uploads.opening import MAX_POSTS, is_resumed, read_posts
from sinai_spans.server.uploads.upload import Upload
from sinai_spans.spans import Detection, LabelledSpan, Markup, Span
from sinai_spans.tables.registry import SUFFIXES, TABLE_FORMATS, suffix_of
from sinai_spans.tables.rows import Shape
from sinai_spans.tables.writing import Record, write_table
from sinai_spans.text.masking import Mask, Style

ADDED_COLUMNS = ("decision", "flagged", "score", "masked")


class Outcome(BaseModel):
    """What the page shows for one post."""

    flagged: bool
    score: float
    decision: Decision | None
    spans: list[tuple[int, int, str]]


class Outcomes(BaseModel):
    style: Style
    policy: str | None = None  # whose markup the masks follow
    posts: list[Outcome] = Field(max_length=MAX_POSTS)


def whole_file(upload: Upload, outcomes: Outcomes, markup: Markup) -> tuple[bytes, str]:
    """The file and its format, which is that of the file that was first opened, or CSV for one that is no table."""
    with upload.table() as table:
        resumed = is_resumed(table)
        opened = read_posts(table, upload.column)
    if len(opened.posts) != len(outcomes.posts):
        raise InputError(f"{upload.name} no longer reads as it did when the review began. Download the review instead.")
    form = SUFFIXES.get(suffix_of(opened.origin.file), "csv") if resumed else table.form
    form = form if form in TABLE_FORMATS else "csv"
    shape = table.shape if form == table.form and not resumed else Shape(None, for_excel=True)
    records = _records(opened.posts, outcomes, markup)
    if form == "xlsx":
        records = _fitting_a_sheet(records)
    file = io.BytesIO()
    write_table(file, form, shape, records, ADDED_COLUMNS)
    return file.getvalue(), form


def _records(posts: list[ReviewedPost], outcomes: Outcomes, markup: Markup) -> Iterator[Record]:
    mask = Mask(outcomes.style)
    for post, outcome in zip(posts, outcomes.posts, strict=True):
        stop_if_unwanted()
        marked = parse_annotation(list(map(list, outcome.spans)), post.text, f"Row {post.row}")
        if outcome.decision == "toxic" and not marked:  # nobody has said which words, so none may stay in view
            marked = (LabelledSpan(0, len(post.text)),)
        spans = tuple(Span(start, end, post.text[start:end], 1.0, label) for start, end, label in marked)
        masked = mask.apply(Detection(post.text, bool(spans), outcome.score, spans, markup=markup))
        added = (outcome.decision, outcome.flagged, outcome.score, masked)
        yield post.cells, dict(zip(ADDED_COLUMNS, added, strict=True))


def _fitting_a_sheet(records: Iterator[Record]) -> Iterator[Record]:
    from sinai_spans.tables.xlsx import MAX_CELL, why_unwritable

    for cells, added in records:
        if why_unwritable([*cells.values(), *added.values()]):
            raise InputError(f"A cell would pass xlsx's limit of {MAX_CELL:,} characters. Download the review instead.")
        yield cells, added
