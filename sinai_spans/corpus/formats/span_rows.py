"""A table's rows gathered into posts, each with the spans of its raters."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from sinai_spans.corpus.formats import doccano, label_studio
from sinai_spans.corpus.formats.labelled import REVIEW_COLUMN, SPAN_COLUMNS, Corpus, LabelledTable, ReadOptions
from sinai_spans.corpus.formats.raters import rated_post
from sinai_spans.corpus.formats.span_cells import parse_annotation, parse_cell
from sinai_spans.corpus.formats.verdicts import holds_verdicts
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Annotation, Offsets, Post, offsets_to_annotation
from sinai_spans.tables.columns import listing
from sinai_spans.tables.rows import Row, cell_text

log = logging.getLogger(__name__)
LABEL_STUDIO_COLUMNS = ("annotations", "annotation_id")
DOCCANO_COLUMNS = ("entities", "label", "labels")
# What a row says: offsets, in the task's form, or an annotation for each of its raters.
RowSpans = Offsets | list[Annotation]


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
        if key is not None and not (name in DOCCANO_COLUMNS and holds_verdicts(table.cells(name, table.rows))):
            return name, key
    return None


def read_span_rows(table: LabelledTable, options: ReadOptions) -> Corpus[Post]:
    if not (column := span_column(table)):
        raise InputError(
            f"{table.source} has no column of spans. Its columns are {listing(table.columns.values())}. Posts need "
            "`spans` and `text`, or `tokens` and `ner_tags`, or come from doccano, Label Studio or a column file. "
            "Posts that are judged as a whole serve for `evaluate` and `adapt`."
        )
    kind, key = column
    texts, text_key = table.texts(options.column)
    spans = read_row_spans(table, kind, key, texts, text_key, options)
    gathered = _gather(table, kind, texts, spans)
    if unmarked := sum(not post.raters for post in gathered):
        what = "post(s) whose words nobody has marked" if kind == "spans" else "task(s) that nobody has annotated"
        log.warning("%s: left out %d %s.", table.source, unmarked, what)
    gathered = [post for post in gathered if post.raters]
    posts = [
        rated_post(post.text, list(post.raters.values())) if post.offsets is None else Post(post.text, post.offsets)
        for post in gathered
    ]
    if options.drop_empty_raters:
        posts = list(map(doccano.without_empty_raters, posts))
    elif kind in DOCCANO_COLUMNS:
        doccano.warn_of_empty_raters(posts, table.source)
    used = (text_key, key, table.key("rater"), table.key("post"))
    return Corpus(posts, [key for key in table.columns if key not in used], table, [post.row for post in gathered])


def read_row_spans(
    table: LabelledTable, kind: str, key: str, texts: Sequence[str], text_key: str, options: ReadOptions
) -> list[RowSpans]:
    """What each row of the table says, in code points."""
    lines, is_review = [], REVIEW_COLUMN in table.columns
    spans: list[RowSpans] = []
    for row, text in zip(table.rows, texts, strict=True):
        where, cell = table.table.where(row), row.cells.get(key)
        if kind == "annotation_id":
            value = label_studio.short_annotations(row.cells, text_key, where)
        else:
            value = parse_cell(cell, where)
        if value and isinstance(value, frozenset) and not kind.endswith("spans"):
            raise InputError(f"{where}: {kind!r} holds numbers, not spans. Name a column of offsets `spans`.")
        if kind in LABEL_STUDIO_COLUMNS:
            spans.append(label_studio.parse_annotations(value or [], text, where))
        elif kind in DOCCANO_COLUMNS:
            lines.append(doccano.parse_line([] if isinstance(value, frozenset) and not value else value, text, where))
        elif value is None and is_review:
            spans.append([])
        else:
            spans.append(value if isinstance(value, frozenset) else [parse_annotation(value, text, where)])
    if lines:
        unit = options.offsets or doccano.guess_unit(lines, table.source)
        spans = [[doccano.in_code_points(line, unit)] for line in lines]
    return spans


def _gather(table: LabelledTable, kind: str, texts: Sequence[str], spans: Sequence[RowSpans]) -> list[_Gathered]:
    """Rows are raters of one post if they share its text and have a `rater`; or, from a tool, share its `id` too."""
    is_review, from_tool = REVIEW_COLUMN in table.columns, not kind.endswith("spans")
    keys = [table.key(name) for name in ("rater", "post", "id")]
    is_rated = keys[0] is not None and not is_review
    posts: dict[Hashable, _Gathered] = {}
    for index, (row, text, said) in enumerate(zip(table.rows, texts, spans, strict=True)):
        rater, post, id_ = (cell_text(row.cells.get(key or "")).strip() for key in keys)
        identity = (post, text) if is_rated else (id_, text) if id_ and from_tool else index
        offsets = said if isinstance(said, frozenset) and not (is_rated or is_review) else None
        found = posts.setdefault(identity, _Gathered(row, text, offsets))
        for number, annotation in enumerate([offsets_to_annotation(said)] if isinstance(said, frozenset) else said):
            if found.raters.setdefault((rater if is_rated else index, number), annotation) != annotation:
                raise InputError(
                    f"{table.table.where(row)}: rater {excerpt(rater)} has other spans for this text above. "
                    "Keep one row."
                )
    return list(posts.values())
