"""Posts that are judged as a whole, from a column of labels, an annotation tool's choices, or the raters' spans."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sinai_spans.corpus.formats import token_records
from sinai_spans.corpus.formats.labelled import REVIEW_COLUMN, VERDICT_COLUMNS, Corpus, LabelledTable, ReadOptions
from sinai_spans.corpus.formats.posts import span_corpus
from sinai_spans.corpus.formats.raters import rated_post
from sinai_spans.corpus.formats.registry import format_of
from sinai_spans.corpus.formats.span_cells import faults_at, parse_annotation, parse_cell, trimmed
from sinai_spans.corpus.formats.span_rows import span_column
from sinai_spans.corpus.formats.verdicts import KINDS, Judgement, holds_verdicts, parse_share, parse_verdict
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Annotation, JudgedPost, Post, offsets_to_annotation
from sinai_spans.tables.columns import fold_name, listing
from sinai_spans.tables.rows import Row, cell_text

log = logging.getLogger(__name__)
GROUP_COLUMNS = ("group", "source", "template")
LANGUAGE_COLUMNS = ("language", "lang")


def judged_corpus(table: LabelledTable, options: ReadOptions) -> Corpus[JudgedPost]:
    """Read a verdict on each post of an open table, with its language, its group and its kinds of toxicity.

    A post with a blank label is left out, with a warning. In a file that has only spans, a marked post is toxic.

    Raises:
        InputError: The table has neither labels nor spans, or a label is neither toxic nor clean.
    """
    judgements = _judgements_of_tool(table, options)
    name = _verdict_column(table, options)
    if judgements is None and name:
        judgements = _judgements_in_column(table, name, options)
    if judgements is not None:
        corpus = _corpus_by_majority(table, judgements, name or "label")
    elif format_of(table) or table.has_ready_posts:
        marked = span_corpus(table, options)
        corpus = Corpus(list(map(as_judged, marked.posts)), marked.unread, marked.origin, marked.rows)
    else:
        raise InputError(
            f"{table.source} has no column of labels or spans. Its columns are {listing(table.columns.values())}. "
            "Name the one that says whether a post is toxic `label`, or give its name with --label-column."
        )
    return replace(corpus, posts=_with_other_columns(corpus.origin or table, corpus.posts, corpus.rows))


def is_mainly_judged(table: LabelledTable, options: ReadOptions) -> bool:
    """Whether a table has verdicts, and does not also have gold spans for every post."""
    judgements = _judgements_of_tool(table, options)
    verdict = _verdict_column(table, options)
    if judgements is None and verdict is None:
        return False
    if options.label_column or REVIEW_COLUMN in table.columns:
        return True
    if judgements is not None:
        has_spans = any(any(judgement.raters) for judgement in judgements)
    else:
        has_spans = _has_spans_throughout(table, verdict or "")
    if has_spans:
        log.info("%s has spans and verdicts. Its spans are scored; for the verdicts, add --level posts.", table.source)
    return not has_spans


def _has_spans_throughout(table: LabelledTable, verdict: str) -> bool:
    column = span_column(table)
    if column is None:
        return False
    name, key = column
    if name.endswith("spans") and key != _gold_span_key(table, verdict):
        return False
    return name == "annotation_id" or all(cell_text(row.cells.get(key)).strip() for row in table.rows)


def as_judged(post: Post) -> JudgedPost:
    """A post with spans is toxic if half of its raters marked anything, even where they chose different words."""
    if isinstance(post, JudgedPost):
        return post
    marked = tuple(filter(None, post.annotations))
    if 2 * len(marked) < len(post.annotations):
        return JudgedPost(post.text, tokens=post.tokens, document=post.document, toxic=False)
    return JudgedPost(post.text, post.offsets, marked, tokens=post.tokens, document=post.document)


def _verdict_column(table: LabelledTable, options: ReadOptions) -> str | None:
    """The name of the column that says whether each post is toxic, if there is one."""
    if options.label_column or token_records.fits(table):
        return options.label_column
    for name in VERDICT_COLUMNS:
        if table.key(name) is not None:
            cells = table.cells(name, table.rows)
            if holds_verdicts(cells) or not any(cell_text(cell).strip() for cell in cells):
                return name
    return None


def _gold_span_key(table: LabelledTable, verdict: str) -> str | None:
    """Where someone has added labels to the output of `detect`, its spans are still the model's, and are not gold."""
    is_detection = table.key("toxic") and table.key("score") and fold_name(verdict) != "toxic"
    return None if is_detection and REVIEW_COLUMN not in table.columns else table.key("spans")


def _judgements_of_tool(table: LabelledTable, options: ReadOptions) -> list[Judgement] | None:
    form = format_of(table)
    return form.read_judgements(table, options) if form and form.read_judgements else None


def _judgements_in_column(table: LabelledTable, name: str, options: ReadOptions) -> list[Judgement]:
    if name != "label" and not options.label_column:
        log.info("%s: the labels are read from the column %s.", table.source, excerpt(name))
    cells = table.cells(name, table.rows)
    span_key = _gold_span_key(table, name)
    texts, _ = table.texts(options.column)
    judgements = []
    for row, text, cell in zip(table.rows, texts, cells, strict=True):
        spans = row.cells.get(span_key) if span_key else None
        has_spans = cell_text(cell).strip() and cell_text(spans).strip()
        raters = [_spans_in_cell(spans, text, table.where(row))] if has_spans else []
        judgements.append(Judgement(row, text, [cell], raters))
    return judgements


def _spans_in_cell(cell: Any, text: str, where: str) -> Annotation:
    value = parse_cell(cell, where)
    if isinstance(value, frozenset):
        return parse_annotation(list(map(list, offsets_to_annotation(value))), text, where)
    return trimmed(parse_annotation(value, text, where), text)


def _corpus_by_majority(table: LabelledTable, judgements: Sequence[Judgement], name: str) -> Corpus[JudgedPost]:
    posts = []
    rows = []
    overruled = 0
    for judgement in judgements:
        with faults_at(table.where(judgement.row)):
            post = _by_majority(judgement)
        if post:
            posts.append(post)
            rows.append(judgement.row)
            overruled += any(judgement.raters) and not post.toxic
    if not posts:
        raise InputError(f"{table.source} holds no posts with a label. Fill in the column {excerpt(name)}.")
    blank = len(judgements) - len(posts)
    if blank:
        log.warning("%s: left out %d post(s) with no label, and read %d.", table.source, blank, len(posts))
    if overruled:
        log.warning("%s: %d clean post(s) have spans. The label counts, and not the spans.", table.source, overruled)
    return Corpus(posts, [], table, rows)


def _by_majority(judgement: Judgement) -> JudgedPost | None:
    """A post is toxic if half of its raters say so. None if nobody has said. Raises ValueError for a bad label."""
    verdicts = [verdict for verdict in map(parse_verdict, judgement.votes) if verdict]
    if not verdicts:
        return None
    is_toxic = 2 * sum(toxic for toxic, _ in verdicts) >= len(verdicts)
    mentions = Counter(kind for _, kinds in verdicts for kind in dict.fromkeys(kinds))
    shares = {kind: count / len(verdicts) for kind, count in mentions.items()}
    marked = tuple(filter(None, judgement.raters)) if is_toxic else ()
    offsets = rated_post(judgement.text, marked).offsets if marked else frozenset()
    return JudgedPost(judgement.text, offsets, marked, toxic=is_toxic, kinds=shares)


def _with_other_columns(table: LabelledTable, posts: Sequence[JudgedPost], rows: Sequence[Row]) -> list[JudgedPost]:
    group_keys = list(filter(None, map(table.key, GROUP_COLUMNS)))
    language_keys = list(filter(None, map(table.key, LANGUAGE_COLUMNS)))
    # The other columns of a review are the file's own, and not the moderator's.
    kind_by_key = {} if REVIEW_COLUMN in table.columns else {table.key(name): kind for name, kind in KINDS.items()}
    filled = []
    for post, row in zip(posts, rows, strict=True):
        kinds = dict(post.kinds)
        for key in filter(None, kind_by_key):
            with faults_at(f"{table.where(row)}, column {excerpt(key)}"):
                share = parse_share(row.cells.get(key))
            if share is not None:
                kinds[kind_by_key[key]] = share
        group = _first_filled(row, group_keys)
        filled.append(replace(post, group=group, language=_first_filled(row, language_keys), kinds=kinds))
    return filled


def _first_filled(row: Row, keys: Sequence[str]) -> str:
    return next(filter(None, (cell_text(row.cells.get(key)).strip() for key in keys)), "")
