"""Tables with a column of spans: the task's own, and what all of them share with the exports of annotation tools."""

import logging
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from sinai_spans.corpus.formats.labelled import (
    REVIEW_COLUMN,
    SPAN_COLUMNS,
    Corpus,
    LabelledTable,
    ReadOptions,
    WriteOptions,
)
from sinai_spans.corpus.formats.raters import rated_post, without_empty_raters
from sinai_spans.corpus.formats.span_cells import parse_annotation, parse_cell, trimmed
from sinai_spans.corpus.formats.verdicts import holds_verdicts
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import (
    DEFAULT_LABEL,
    Annotation,
    Offsets,
    Post,
    offsets_of,
    offsets_to_annotation,
    offsets_to_ranges,
)
from sinai_spans.tables.columns import listing
from sinai_spans.tables.registry import FORMATS
from sinai_spans.tables.rows import Cells, Row, Shape, cell_text
from sinai_spans.tables.writing import write_table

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
    return read_key(table, span_key(table, OWN_COLUMNS) or "spans", options)


def read_key(table: LabelledTable, key: str, options: ReadOptions) -> Corpus[Post]:
    """Read the spans under a key that the caller has chosen."""
    texts, text_key = table.texts(options.column)
    marked = []
    for row, text in zip(table.rows, texts, strict=True):
        where = table.table.where(row)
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
    keys = [table.key(name) for name in ("rater", "post", "id")]
    is_rated = keys[0] is not None and not is_review
    posts: dict[Hashable, _Gathered] = {}
    for index, (row, text, marks) in enumerate(marked):
        rater, post, id_ = (cell_text(row.cells.get(key or "")).strip() for key in keys)
        identity: Hashable = index
        if is_rated:
            identity = (post, text)
        elif from_tool and id_:
            identity = (id_, text)
        offsets = marks if isinstance(marks, frozenset) and not (is_rated or is_review) else None
        found = posts.setdefault(identity, _Gathered(row, text, offsets))
        annotations = [offsets_to_annotation(marks)] if isinstance(marks, frozenset) else marks
        for number, annotation in enumerate(annotations):
            if found.raters.setdefault((rater if is_rated else index, number), annotation) != annotation:
                raise InputError(
                    f"{table.table.where(row)}: rater {excerpt(rater)} has other spans for this text above. "
                    "Keep one row."
                )
    return list(posts.values())


def write(file: IO[bytes], posts: Sequence[Post], options: WriteOptions) -> Iterator[str]:
    """Write lists of offsets in a table, and yield a sentence for each kind of thing that is lost."""
    is_rated = options.target != "semeval" and any(len(post.raters) > 1 for post in posts)
    rows = list(_offset_rows(posts, is_rated=is_rated))
    why_unwritable = FORMATS[options.table_format].why_unwritable
    for number, row in enumerate(rows, 1):
        cause = why_unwritable(row.values()) if why_unwritable else ""
        if cause:
            raise InputError(f"Row {number}: {cause}.")
    write_table(file, options.table_format, Shape({key: key for key in rows[0]}), ((row, {}) for row in rows))
    labels = named_labels(posts)
    if labels:
        yield f"{options.target} cannot hold the labels {listing(labels)}. doccano and label-studio can."
    if not is_rated:
        yield from lost_raters(posts, options.target)
    yield from lost_edges(posts, options.target)


def _offset_rows(posts: Sequence[Post], *, is_rated: bool) -> Iterator[Cells]:
    for number, post in enumerate(posts, 1):
        if not is_rated:
            yield {"spans": sorted(post.offsets), "text": post.text}
            continue
        for rater, annotation in enumerate(post.annotations, 1):
            yield {"spans": sorted(offsets_of(annotation)), "text": post.text, "post": number, "rater": rater}


def named_labels(posts: Sequence[Post]) -> list[str]:
    """The labels other than `toxic` that any rater has used."""
    labels = {span.label for post in posts for annotation in post.raters for span in annotation}
    return sorted(label for label in labels if label.lower() != DEFAULT_LABEL)


def lost_raters(posts: Sequence[Post], target: str) -> Iterator[str]:
    """Say what is lost in a format that holds only the gold, if anything is."""
    rated = sum(len(post.raters) > 1 for post in posts)
    if rated:
        yield f"{target} cannot hold several raters, so {rated} post(s) keep only the spans that half of theirs chose."


def lost_edges(posts: Sequence[Post], target: str) -> Iterator[str]:
    """Say what is lost in a format that holds only which characters are marked, if anything is."""
    annotations = [annotation for post in posts for annotation in post.raters]
    merged = sum(len(offsets_to_ranges(offsets_of(annotation))) < len(annotation) for annotation in annotations)
    if merged:
        yield f"{target} cannot keep apart spans that touch or overlap. They are merged in {merged} annotation(s)."
