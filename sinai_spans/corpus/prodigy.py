"""Prodigy's examples, each with the annotator's `answer`: accept, reject or ignore."""

import logging
import re
from collections.abc import Hashable
from typing import Any

from sinai_spans.corpus.judged import opposite_verdict
from sinai_spans.corpus.labelled import (
    LabelledTable,
    ParsedPosts,
    ReadOptions,
    parse_annotation,
    parse_cell,
    stripped_cell,
    trimmed,
)
from sinai_spans.corpus.spans import Answers, marked_posts
from sinai_spans.errors import InputError
from sinai_spans.spans import Annotation, Post
from sinai_spans.tables.rows import Row, cell_text

log = logging.getLogger(__name__)
ANSWERS = frozenset({"accept", "reject", "ignore"})
_READ_KEYS = ("spans", "tokens", "answer", "_input_hash", "_task_hash", "_annotator_id", "_session_id")
_TIMESTAMP = re.compile(r"-?[0-9]{4}-[0-9]{2}-[0-9]{2}_[0-9]{2}-[0-9]{2}-[0-9]{2}$")


def fits(table: LabelledTable) -> bool:
    """Whether a table's rows are Prodigy's examples."""
    if "answer" not in table.columns or table.columns.keys().isdisjoint({"spans", "_input_hash", "_task_hash"}):
        return False
    answers = [answer for answer in map(_answer, table.rows) if answer]
    return 2 * sum(answer in ANSWERS for answer in answers) > len(answers)


def _answer(row: Row) -> str:
    return stripped_cell(row, "answer").lower()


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
    inputs, text_key = _by_input(table, options, "accept")
    left_out = sum(_answer(row) != "accept" for row in table.rows)
    if left_out:
        log.warning("%s: left out %d example(s) that were not accepted.", table.source, left_out)
    answers = []
    for text, rows in inputs:
        raters: dict[str, Annotation] = {}
        for row in rows:  # Some recipes ask about one span at a time, so an annotator's examples count together.
            spans = _spans(row.cells.get("spans"), text, table.where(row))
            raters[_annotator(row)] = trimmed([*raters.get(_annotator(row), ()), *spans], text)
        tokens = _tokens(rows[0].cells.get("tokens"), text)
        answers.append(Answers(rows[0], text, list(raters.values()), [], tokens=tokens))
    return marked_posts(table, answers, options, (text_key, *_READ_KEYS))


def _by_input(table: LabelledTable, options: ReadOptions, answer: str = "") -> tuple[list[tuple[str, list[Row]]], str]:
    """Each input's text with its examples, or only those that have this `answer`. Then the key of the texts."""
    texts, text_key = table.texts(options.column)
    groups: dict[tuple[Hashable, str], list[Row]] = {}
    for row, text in zip(table.rows, texts, strict=True):
        if answer in ("", _answer(row)):
            groups.setdefault((stripped_cell(row, "_input_hash") or row.number, text), []).append(row)
    return [(text, rows) for (_, text), rows in groups.items()], text_key


def _annotator(row: Row) -> str:
    """Prodigy names a session `DATASET-PERSON`. One that nobody has named is the owner's, and has its time instead."""
    session = cell_text(row.cells.get("_annotator_id") or row.cells.get("_session_id"))
    return "" if _TIMESTAMP.search(session) else session.partition("-")[2] or session


def _spans(cell: Any, text: str, where: str) -> Annotation:
    """A span may have an answer of its own."""
    spans = parse_cell(cell, where) if cell else []
    if isinstance(spans, list):
        spans = [span for span in spans if not isinstance(span, dict) or span.get("answer", "accept") == "accept"]
    return parse_annotation(spans or [], text, where)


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


def read_verdicts(table: LabelledTable, options: ReadOptions) -> list[Answers] | None:
    """Read what the text classification recipes store, or give None for examples with spans."""
    if options.label_column or not _judges_whole_posts(table):
        return None
    answers = []
    for text, rows in _by_input(table, options)[0]:
        latest = {(_annotator(row), stripped_cell(row, "label")): _vote(row) for row in rows if _vote(row) is not None}
        answers.append(Answers(rows[0], text, [], list(latest.values())))
    return answers


def _vote(row: Row) -> Any:
    """An example either lists the options that apply, or asks whether one label does."""
    answer = _answer(row)
    if "accept" in row.cells:
        return (row.cells["accept"] or "clean") if answer == "accept" else None
    if answer == "reject":
        return opposite_verdict(row.cells.get("label"))
    return row.cells.get("label") if answer == "accept" else None
