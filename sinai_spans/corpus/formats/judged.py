"""Posts that are judged as a whole: a table with a text and a `label`, and perhaps spans, a language and kinds."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sinai_spans.corpus.formats import token_records
from sinai_spans.corpus.formats.labelled import (
    REVIEW_COLUMN,
    VERDICT_COLUMNS,
    Corpus,
    LabelledTable,
    ReadOptions,
    open_labelled,
)
from sinai_spans.corpus.formats.posts import span_corpus
from sinai_spans.corpus.formats.span_cells import parse_annotation, parse_cell
from sinai_spans.corpus.formats.span_rows import span_column
from sinai_spans.corpus.formats.verdicts import KINDS, holds_verdicts, parse_share, parse_verdict
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import JudgedPost, Post, offsets_of, offsets_to_annotation
from sinai_spans.tables.columns import fold_name, listing
from sinai_spans.tables.rows import Row, cell_text

log = logging.getLogger(__name__)
GROUP_COLUMNS = ("group", "source", "template")
LANGUAGE_COLUMNS = ("language", "lang")


def read_judged(path: Path, column: str | None = None, label_column: str | None = None) -> list[JudgedPost]:
    """A post with a blank label is left out, with a warning. In a file that has only spans, a marked post is toxic."""
    options = ReadOptions(column=column, label_column=label_column)
    with open_labelled(path, options) as table:
        return judged_corpus(table, options).posts


def judged_corpus(table: LabelledTable, options: ReadOptions) -> Corpus[JudgedPost]:
    if name := verdict_column(table, options):
        corpus = _read_verdicts(table, name, options)
    elif table.rows and not (span_column(table) or _has_tokens(table)):
        raise InputError(
            f"{table.source} has no column of labels or spans. Its columns are {listing(table.columns.values())}. "
            "Name the one that says whether a post is toxic `label`, or give its name with --label-column."
        )
    else:
        spans = span_corpus(table, options)
        corpus = Corpus(list(map(as_judged, spans.posts)), spans.unread, table, spans.rows)
    return replace(corpus, posts=_with_other_columns(table, corpus.posts, corpus.rows))


def as_judged(post: Post) -> JudgedPost:
    """A post with spans is toxic if half of its raters marked anything, even where they chose different words."""
    if isinstance(post, JudgedPost):
        return post
    marked = tuple(filter(None, post.annotations))
    if 2 * len(marked) < len(post.annotations):
        return JudgedPost(post.text, tokens=post.tokens, toxic=False)
    return JudgedPost(post.text, post.offsets, marked, tokens=post.tokens)


def verdict_column(table: LabelledTable, options: ReadOptions) -> str | None:
    if options.label_column or _has_tokens(table):
        return options.label_column
    for name in VERDICT_COLUMNS:
        if table.key(name) is not None:
            cells = table.cells(name, table.rows)
            if holds_verdicts(cells) or not any(cell_text(cell).strip() for cell in cells):
                return name
    return None


def gold_span_key(table: LabelledTable, verdict: str) -> str | None:
    """Where someone has added labels to the output of `detect`, its spans are still the model's, and are not gold."""
    is_detection = table.key("toxic") and table.key("score") and fold_name(verdict) != "toxic"
    return None if is_detection and REVIEW_COLUMN not in table.columns else table.key("spans")


def _has_tokens(table: LabelledTable) -> bool:
    return token_records.is_header(set(map(fold_name, table.columns.values())))


def _read_verdicts(table: LabelledTable, name: str, options: ReadOptions) -> Corpus[JudgedPost]:
    if name != "label" and not options.label_column:
        log.info("%s: the labels are read from the column %s.", table.source, excerpt(name))
    cells, span_key = table.cells(name, table.rows), gold_span_key(table, name)
    texts, text_key = table.texts(options.column)
    posts, rows, overruled = [], [], 0
    for row, text, cell in zip(table.rows, texts, cells, strict=True):
        where = table.table.where(row)
        try:
            if not (verdict := parse_verdict(cell)):
                continue
        except ValueError as error:
            raise InputError(f"{where}: {error}.") from None
        toxic, kinds = verdict
        post = JudgedPost(text, toxic=toxic, kinds=dict.fromkeys(kinds, 1.0))
        if span_key and cell_text(row.cells.get(span_key)).strip():
            value = parse_cell(row.cells[span_key], where)
            value = list(map(list, offsets_to_annotation(value))) if isinstance(value, frozenset) else value
            if (spans := parse_annotation(value, text, where)) and toxic:
                post = replace(post, offsets=offsets_of(spans), raters=(spans,))
            overruled += bool(spans) and not toxic
        posts.append(post)
        rows.append(row)
    if not posts:
        raise InputError(f"{table.source} holds no posts with a label. Fill in the column {excerpt(name)}.")
    if blank := len(table.rows) - len(posts):
        log.warning("%s: left out %d post(s) with no label, and read %d.", table.source, blank, len(posts))
    if overruled:
        log.warning("%s: %d clean post(s) have spans. The label counts, and not the spans.", table.source, overruled)
    unread = [key for key in table.columns if key not in (text_key, span_key, table.key(name))]
    return Corpus(posts, unread, table, rows)


def _with_other_columns(table: LabelledTable, posts: Sequence[JudgedPost], rows: Sequence[Row]) -> list[JudgedPost]:
    groups, languages = (list(filter(None, map(table.key, names))) for names in (GROUP_COLUMNS, LANGUAGE_COLUMNS))
    is_review = REVIEW_COLUMN in table.columns  # whose other columns are the file's own, and not the moderator's
    kind_keys = {key: kind for name, kind in KINDS.items() if (key := table.key(name)) and not is_review}
    filled = []
    for post, row in zip(posts, rows, strict=True):
        kinds = dict(post.kinds)
        for key, kind in kind_keys.items():
            try:
                if (share := parse_share(row.cells.get(key))) is not None:
                    kinds[kind] = share
            except ValueError as error:
                raise InputError(f"{table.table.where(row)}: in the column {excerpt(key)}, {error}.") from None
        filled.append(replace(post, group=_first(row, groups), language=_first(row, languages), kinds=kinds))
    return filled


def _first(row: Row, keys: Sequence[str]) -> str:
    return next(filter(None, (cell_text(row.cells.get(key)).strip() for key in keys)), "")
