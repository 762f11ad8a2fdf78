"""Tables with a column of spans, such as the task's own, and the task's three files of each rater's spans."""

import io
import logging
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple

from sinai_spans.corpus.labelled import (
    REVIEW_COLUMN,
    SPAN_COLUMNS,
    LabelledTable,
    ParsedPosts,
    ReadOptions,
    WriteOptions,
    holds_verdicts,
    parse_annotation,
    parse_cell,
    trimmed,
)
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import (
    DEFAULT_LABEL,
    Annotation,
    LabelledSpan,
    Offsets,
    Post,
    offsets_of,
    offsets_to_annotation,
    offsets_to_ranges,
)
from sinai_spans.tables.columns import listing
from sinai_spans.tables.reading import read_columns
from sinai_spans.tables.rows import FORMATS, Cells, Row, Shape, cell_text
from sinai_spans.tables.writing import write_table

log = logging.getLogger(__name__)
OWN_COLUMNS = ("spans", "sinai_spans")
SHARED_WITH_VERDICTS = ("entities", "label", "labels")  # names under which a file may hold verdicts instead

COMMENTS = "comments.csv"
ANNOTATIONS = "annotations.csv"
SPANS = "spans.csv"
RATER_FILES = (COMMENTS, ANNOTATIONS, SPANS)
LABELS = {
    "insult": "insult",
    "profane/obscene": "profanity",
    "threat": "threat",
    "identity based attack": "identity_attack",
    "other toxicity": "other",
}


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


def has_spans(table: LabelledTable) -> bool:
    """Whether a table has its spans under our own name."""
    return span_key(table, OWN_COLUMNS) is not None


def read_span_rows(table: LabelledTable, options: ReadOptions) -> ParsedPosts[Post]:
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
) -> ParsedPosts[Post]:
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
    return ParsedPosts(posts, unread, table, [post.row for post in gathered])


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


def render_semeval(posts: Iterable[Post]) -> str:
    """Give the posts as the text of a CSV file."""
    file = io.BytesIO()
    records = (({"spans": sorted(post.offsets), "text": post.text}, Cells()) for post in posts)
    write_table(file, "csv", Shape({"spans": "spans", "text": "text"}), records)
    return file.getvalue().decode()


def write_semeval(file: IO[bytes], posts: Sequence[Post], options: WriteOptions) -> Iterator[str]:
    """Write lists of offsets in a table, and yield a sentence for each kind of thing that is lost."""
    is_rated = options.target != "semeval" and any(len(post.raters) > 1 for post in posts)
    has_documents = options.target != "semeval" and any(post.document for post in posts)
    rows = list(_offset_rows(posts, is_rated=is_rated, has_documents=has_documents))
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


def _offset_rows(posts: Sequence[Post], *, is_rated: bool, has_documents: bool) -> Iterator[Cells]:
    for number, post in enumerate(posts, 1):
        cells = {"text": post.text, "document": post.document} if has_documents else {"text": post.text}
        if not is_rated:
            yield {"spans": sorted(post.offsets), **cells}
            continue
        for rater, annotation in enumerate(post.annotations, 1):
            yield {"spans": sorted(offsets_of(annotation)), **cells, "post": number, "rater": rater}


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


def rated_post(text: str, raters: Sequence[Annotation]) -> Post:
    """The gold rule: a span is gold if at least half of the raters chose exactly it."""
    post = Post(text, raters=tuple(raters))
    return replace(post, offsets=offsets_of(post.spans))


def without_empty_raters(post: Post) -> Post:
    """The post without the raters who marked nothing. One that nobody marked stays as it is, and so is clean."""
    if not any(post.raters):
        return post
    post = replace(post, raters=tuple(filter(None, post.raters)))
    return replace(post, offsets=offsets_of(post.spans))


def rater_files(path: Path) -> list[Path]:
    """The three rater files of a folder that has any of them."""
    paths = [path / name for name in RATER_FILES]
    return paths if any(file.is_file() for file in paths) else []


def read_rater_files(folder: Path) -> list[Post]:
    """The posts of a folder of rater files, with the task's gold."""
    return list(read_rater_folder(folder).values())


def read_rater_folder(folder: Path, *, clean_posts: bool = False) -> dict[str, Post]:
    """Posts by their comment id. As in the task, only raters who marked something count, unless `clean_posts`."""
    missing = [name for name in RATER_FILES if not (folder / name).is_file()]
    if missing:
        raise InputError(f"{folder} lacks {', '.join(missing)}. `sinai-spans corpus fetch` gets the rater files.")
    texts = {id_: text for _, id_, text in _keyed(folder / COMMENTS, "comment_id", "comment_text")}
    comments: dict[str, str] = {}
    for where, annotation, comment in _keyed(folder / ANNOTATIONS, "annotation", "comment_id"):
        comments[annotation] = comment.strip()
        if comments[annotation] not in texts:
            raise InputError(f"{where}: {COMMENTS} has no comment {excerpt(comment)}. Use files that belong together.")
    marked = _read_spans(folder / SPANS, {annotation: len(texts[id_]) for annotation, id_ in comments.items()})
    raters: dict[str, list[Annotation]] = {id_: [] for id_ in texts}
    for annotation, id_ in comments.items():
        if marked[annotation] or clean_posts:
            raters[id_].append(tuple(marked[annotation]))
    unmarked = sum(not found for found in raters.values())
    if unmarked:
        log.info("%s: left out %d post(s) that no rater marked.", folder, unmarked)
    return {id_: rated_post(texts[id_], found) for id_, found in raters.items() if found}


def _keyed(path: Path, key: str, column: str) -> Iterator[tuple[str, str, str]]:
    seen: set[str] = set()
    for where, (id_, value) in read_columns(path, [key, column]):
        id_ = id_.strip()
        if id_ in seen:
            raise InputError(f"{where}: {key} {excerpt(id_)} appears twice. Give each one row.")
        seen.add(id_)
        yield where, id_, value


def _read_spans(path: Path, lengths: dict[str, int]) -> dict[str, list[LabelledSpan]]:
    marked: dict[str, list[LabelledSpan]] = {annotation: [] for annotation in lengths}
    stray = 0
    for where, cells in read_columns(path, ["annotation", "start", "end"], ["type"]):
        annotation, *bounds, kind = map(str.strip, cells)
        if annotation not in lengths:
            raise InputError(
                f"{where}: {ANNOTATIONS} has no annotation {excerpt(annotation)}. Use files that belong together."
            )
        if not all(re.fullmatch(r"-?[0-9]{1,18}(\.0)?", bound) for bound in bounds):
            raise InputError(f"{where}: start and end are whole numbers, not {' and '.join(map(excerpt, bounds))}.")
        given = tuple(int(bound.removesuffix(".0")) for bound in bounds)
        start = max(given[0], 0)
        end = min(given[1], lengths[annotation])
        stray += (start, end) != given or start >= end
        if start < end:
            marked[annotation].append(LabelledSpan(start, end, _label(kind)))
    if stray:
        log.info("%s: cut or left out %d span(s) that are empty or reach outside their text.", path, stray)
    return marked


def _label(kind: str) -> str:
    """A few of the task's type cells are empty or cut short."""
    kind = kind.casefold()
    matches = [label for name, label in LABELS.items() if name.startswith(kind)]
    return matches[0] if len(matches) == 1 else kind or DEFAULT_LABEL
