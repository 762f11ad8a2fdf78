"""Prodigy's examples, each with the annotator's `answer`: accept, reject or ignore."""

import logging
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from sinai_spans.corpus.labelled import (
    Judgement,
    LabelledTable,
    ParsedPosts,
    ReadOptions,
    opposite_verdict,
    parse_annotation,
    parse_cell,
    trimmed,
)
from sinai_spans.corpus.spans import rated_post, without_empty_raters
from sinai_spans.errors import InputError
from sinai_spans.spans import Annotation, Post
from sinai_spans.tables.rows import Row, cell_text

log = logging.getLogger(__name__)
ANSWERS = frozenset({"accept", "reject", "ignore"})
_READ_KEYS = ("spans", "tokens", "answer", "_input_hash", "_task_hash", "_annotator_id", "_session_id")
_TIMESTAMP = re.compile(r"-?[0-9]{4}-[0-9]{2}-[0-9]{2}_[0-9]{2}-[0-9]{2}-[0-9]{2}$")

Example = tuple[Row, str]  # a row and its text


def fits(table: LabelledTable) -> bool:
    """Whether a table's rows are Prodigy's examples."""
    if "answer" not in table.columns or table.columns.keys().isdisjoint({"spans", "_input_hash", "_task_hash"}):
        return False
    answers = [answer for answer in map(_answer, table.rows) if answer]
    return 2 * sum(answer in ANSWERS for answer in answers) > len(answers)


def _answer(row: Row) -> str:
    return cell_text(row.cells.get("answer")).strip().lower()


def _judges_whole_posts(table: LabelledTable) -> bool:
    has_categories = "accept" in table.columns or "label" in table.columns
    return has_categories and not any(row.cells.get("spans") for row in table.rows)


def read(table: LabelledTable, options: ReadOptions) -> ParsedPosts[Post]:
    """Read the accepted examples. Those of one input are one post, and each annotator is a rater of it.

    Raises:
        InputError: The examples judge whole posts, or a span does not fit its text.
    """
    if _judges_whole_posts(table):
        raise InputError(f"{table.source} judges whole posts and marks no spans. It serves for `evaluate` and `adapt`.")
    texts, text_key = table.texts(options.column)
    accepted = [(row, text) for row, text in zip(table.rows, texts, strict=True) if _answer(row) == "accept"]
    if len(accepted) < len(table.rows):
        log.warning("%s: left out %d example(s) that were not accepted.", table.source, len(texts) - len(accepted))
    groups = _by_input(accepted)
    posts = [_post(examples, table) for examples in groups]
    if options.drop_empty_raters:
        posts = list(map(without_empty_raters, posts))
    unread = [key for key in table.columns if key not in (text_key, *_READ_KEYS)]
    return ParsedPosts(posts, unread, table, [examples[0][0] for examples in groups])


def _by_input(examples: Sequence[Example]) -> list[list[Example]]:
    groups: dict[Hashable, list[Example]] = {}
    for row, text in examples:
        identity = cell_text(row.cells.get("_input_hash")) or row.number
        groups.setdefault((identity, text), []).append((row, text))
    return list(groups.values())


def _post(examples: Sequence[Example], table: LabelledTable) -> Post:
    """Some recipes ask an annotator about one span at a time, so all of an annotator's examples count together."""
    raters: dict[str, Annotation] = {}
    for row, text in examples:
        annotator = _annotator(row)
        spans = _spans(row.cells.get("spans"), text, table.where(row))
        raters[annotator] = tuple(sorted({*raters.get(annotator, ()), *spans}))
    row, text = examples[0]
    return replace(rated_post(text, list(raters.values())), tokens=_tokens(row.cells.get("tokens"), text))


def _annotator(row: Row) -> str:
    """Prodigy names a session `DATASET-PERSON`. One that nobody has named is the owner's, and has its time instead."""
    session = cell_text(row.cells.get("_annotator_id") or row.cells.get("_session_id"))
    if _TIMESTAMP.search(session):
        return ""
    return session.partition("-")[2] or session


def _spans(cell: Any, text: str, where: str) -> Annotation:
    """A span may have an answer of its own."""
    spans = parse_cell(cell, where) if cell else []
    if isinstance(spans, list):
        spans = [span for span in spans if not isinstance(span, dict) or span.get("answer", "accept") == "accept"]
    return trimmed(parse_annotation(spans or [], text, where), text)


def _tokens(cell: Any, text: str) -> tuple[tuple[int, int], ...] | None:
    """The tokens that the annotator chose among, if the example has them and they are in order within its text."""
    if not cell or not isinstance(cell, list) or not all(isinstance(token, dict) for token in cell):
        return None
    tokens = []
    previous_end = 0
    for token in cell:
        start = token.get("start")
        end = token.get("end")
        if type(start) is not int or type(end) is not int or not previous_end <= start <= end <= len(text):
            return None
        if text[start:end].strip():
            tokens.append((start, end))
        previous_end = end
    return tuple(tokens)


def read_judgements(table: LabelledTable, options: ReadOptions) -> list[Judgement] | None:
    """Read what the text classification recipes store, or give None for examples with spans."""
    if options.label_column or not _judges_whole_posts(table):
        return None
    texts, _ = table.texts(options.column)
    judgements = []
    for examples in _by_input(list(zip(table.rows, texts, strict=True))):
        first_row, text = examples[0]
        answered = [row for row, _ in examples if _vote(row) is not None]
        latest = {(_annotator(row), cell_text(row.cells.get("label"))): _vote(row) for row in answered}
        judgements.append(Judgement(first_row, text, list(latest.values())))
    return judgements


def _vote(row: Row) -> Any:
    """An example either lists the options that apply, or asks whether one label does."""
    answer = _answer(row)
    if "accept" in row.cells:
        return (row.cells["accept"] or "clean") if answer == "accept" else None
    if answer == "reject":
        return opposite_verdict(row.cells.get("label"))
    return row.cells.get("label") if answer == "accept" else None
