"""Reading tables with a column of spans, and gathering the rows of any such table into posts."""

import logging
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sinai_spans.corpus.formats.labelled import REVIEW_COLUMN, SPAN_COLUMNS, Corpus, LabelledTable, ReadOptions
from sinai_spans.corpus.formats.raters import rated_post, without_empty_raters
from sinai_spans.corpus.formats.span_cells import parse_annotation, parse_cell, trimmed
from sinai_spans.corpus.formats.verdicts import holds_verdicts
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Annotation, Offsets, Post, offsets_to_annotation
from sinai_spans.tables.rows import Row, cell_text

log = logging.getLogger(__name__)
OWN_COLUMNS = ("spans", "sinai_spans")
SHARED_WITH_VERDICTS = ("entities", "label", "labels")  # names under which a file may hold verdicts instead


class MarkedRow(NamedTuple):
    """What a row says of its text: offsets, in the task's form, or an annotation for each of its raters."""

    row: Row
    text: str
    marks: Offsets | list[Annotation]


@dataclass
class _Gathered:
    row: Row
    text: str
    offsets: Offsets | None = None  # of a lone row in the task's form, which names no rater
    raters: dict[Hashable, Annotation] = field(default_factory=dict)


def span_column(table: LabelledTable) -> tuple[str, str] | None:
    """Our name for the column that holds spans, and its key."""
    for name in SPAN_COLUMNS:
        key = table.key(name)
        if key is not None and not (name in SHARED_WITH_VERDICTS and holds_verdicts(table.cells(name, table.rows))):
            return name, key
    return None


def span_key(table: LabelledTable, names: Sequence[str]) -> str | None:
    """The key of the column that holds spans, if it has one of these names."""
    column = span_column(table)
    return column[1] if column and column[0] in names else None


def fits(table: LabelledTable) -> bool:
    """Whether a table has its spans under our own name."""
    return span_key(table, OWN_COLUMNS) is not None


def read(table: LabelledTable, options: ReadOptions) -> Corpus[Post]:
    """Read a table whose `spans` are lists of offsets or of labelled spans."""
    key = span_key(table, OWN_COLUMNS) or "spans"
    texts, text_key = table.texts(options.column)
    marked = []
    for row, text in zip(table.rows, texts, strict=True):
        where = table.where(row)
        value = parse_cell(row.cells.get(key), where)
        if value is None and REVIEW_COLUMN in table.columns:
            marked.append(MarkedRow(row, text, []))
        elif isinstance(value, frozenset):
            marked.append(MarkedRow(row, text, value))
        else:
            marked.append(MarkedRow(row, text, [parse_annotation(value, text, where)]))
    return gather_posts(table, marked, options, (text_key, key), from_tool=False)


def gather_posts(
    table: LabelledTable, marked: Sequence[MarkedRow], options: ReadOptions, used: Iterable[str], *, from_tool: bool
) -> Corpus[Post]:
    """Gather rows into posts. Rows are raters of one post if they share its text and have a `rater`.

    Args:
        table: The table that the rows are in.
        marked: What each row says.
        options: What the user has said about the file.
        used: The keys of the columns that have been read.
        from_tool: Whether this is the export of an annotation tool, where rows that share an `id` are raters too.

    Raises:
        InputError: One rater has two different rows for a post.
    """
    gathered = _gather(table, _without_padding(marked, table.source), from_tool=from_tool)
    unmarked = sum(not post.raters for post in gathered)
    if unmarked:
        what = "task(s) that nobody has annotated" if from_tool else "post(s) whose words nobody has marked"
        log.warning("%s: left out %d %s.", table.source, unmarked, what)
    gathered = [post for post in gathered if post.raters]
    posts = [
        rated_post(post.text, list(post.raters.values())) if post.offsets is None else Post(post.text, post.offsets)
        for post in gathered
    ]
    if options.drop_empty_raters:
        posts = list(map(without_empty_raters, posts))
    read_keys = {*used, table.key("rater"), table.key("post")}
    unread = [key for key in table.columns if key not in read_keys]
    return Corpus(posts, unread, table, [post.row for post in gathered])


def _without_padding(marked: Sequence[MarkedRow], source: str) -> list[MarkedRow]:
    """Lists of offsets stay as they are, since the task's metric counts every character of them."""
    rows = []
    for row in marked:
        if isinstance(row.marks, list):
            row = row._replace(marks=[trimmed(annotation, row.text) for annotation in row.marks])
        rows.append(row)
    changed = sum(before.marks != after.marks for before, after in zip(marked, rows, strict=True))
    if changed:
        log.info("%s: in %d row(s), white space at the edge of a span is left out of it.", source, changed)
    return rows


def _gather(table: LabelledTable, marked: Sequence[MarkedRow], *, from_tool: bool) -> list[_Gathered]:
    is_review = REVIEW_COLUMN in table.columns
    rater_key = table.key("rater")
    is_rated = rater_key is not None and not is_review
    id_key = table.key("post" if is_rated else "id")
    posts: dict[Hashable, _Gathered] = {}
    for index, (row, text, marks) in enumerate(marked):
        rater = cell_text(row.cells.get(rater_key)).strip() if rater_key else ""
        id_ = cell_text(row.cells.get(id_key)).strip() if id_key else ""
        identity = (id_, text) if is_rated or (from_tool and id_) else index
        offsets = marks if isinstance(marks, frozenset) and not (is_rated or is_review) else None
        found = posts.setdefault(identity, _Gathered(row, text, offsets))
        annotations = [offsets_to_annotation(marks)] if isinstance(marks, frozenset) else marks
        for number, annotation in enumerate(annotations):
            if found.raters.setdefault((rater if is_rated else index, number), annotation) != annotation:
                where = table.where(row)
                raise InputError(f"{where}: rater {excerpt(rater)} has other spans for this text above. Keep one row.")
    return list(posts.values())
