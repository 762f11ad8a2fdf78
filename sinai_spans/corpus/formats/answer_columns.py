"""Which column of a table holds a tagger's answers, and which the gold that was copied through beside them.

To take one for the other gives a perfect score.
"""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sinai_spans.corpus.formats.labelled import REVIEW_COLUMN, LabelledTable
from sinai_spans.corpus.formats.token_records import TOKEN_COLUMNS
from sinai_spans.errors import InputError, excerpt
from sinai_spans.tables import json_records
from sinai_spans.tables.columns import added_prefix, fold_name, listing
from sinai_spans.tables.rows import Shape

log = logging.getLogger(__name__)
_PREDICTED = re.compile(r"(?:^|_)(?:preds?|predictions?|predicted|hyp)(?:_|$)")
_GOLD = re.compile(r"(?:^|_)(?:gold|true|truth|ref|reference)(?:_|$)")
_NAMES_OF_SPANS = re.compile(r"(?:.*_)?(?:spans|entities|ner_tags)")
_NEVER_ANSWERS = (*TOKEN_COLUMNS, "drafts", "chunk_tags", "pos_tags")


def predicted_table(table: LabelledTable, text_column: str | None) -> LabelledTable:
    """Narrow a table to its texts and predictions, under names that `span_corpus` reads.

    The predictions are the spans that `detect` added last, or else the column that is named as predicted, or else the
    only column of spans or tags that is not named as gold. `text_column` counts if the table has it.

    Raises:
        InputError: Several columns could hold the predictions.
    """
    marked = _marked_columns(table)
    detected = _detected_column(table)
    named = [key for key in marked if _PREDICTED.search(fold_name(key))]
    candidates = [detected] if detected else named or [key for key in marked if not _GOLD.search(fold_name(key))]
    if len(candidates) > 1:
        raise InputError(
            f"{table.source}: it is not clear which of the columns {listing(candidates)} holds the predictions. "
            "Name that one `predictions`, and give no other such a name."
        )
    if not candidates or (candidates == marked and not detected and not named and not text_column):
        return table
    key = candidates[0]
    if len(marked) > 1:
        log.info("%s: the predictions are read from the column %s.", table.source, excerpt(key))
    return _narrowed(table, key, text_column)


def without_detections(table: LabelledTable) -> LabelledTable:
    """Leave out the spans that `detect` added to a file that has gold of its own."""
    detected = _detected_column(table)
    others = [key for key in _marked_columns(table) if key != detected] if detected else []
    if not others or REVIEW_COLUMN in table.columns:
        return table
    names = {key: key for key in table.columns if key != detected}
    if "gold_spans" in names and "spans" not in names:
        names["gold_spans"] = "spans"
    return _with_columns(table, names)


def _detected_column(table: LabelledTable) -> str | None:
    """`detect` adds `toxic`, `score` and `spans`. Where any of its names is taken, it gives them all a new prefix."""
    keys = {fold_name(name): key for key, name in table.columns.items()}
    prefixes = [added_prefix(number) for number in range(len(keys))]
    used = [prefix for prefix in prefixes if {f"{prefix}toxic", f"{prefix}score", f"{prefix}spans"} <= keys.keys()]
    return keys[f"{used[-1]}spans"] if used else None


def _marked_columns(table: LabelledTable) -> list[str]:
    """The keys of the columns that hold spans or tags."""
    has_tokens = any(map(table.key, TOKEN_COLUMNS))
    keys = []
    for key in table.columns:
        name = fold_name(key)
        items = _first_list(table, key)
        if items is None or name in _NEVER_ANSWERS:
            continue
        is_named = bool(_NAMES_OF_SPANS.fullmatch(name) or _PREDICTED.search(name))
        if not items:
            # Label Studio's exports always have `predictions`. Anywhere else, a tagger has found nothing.
            is_marked = is_named and not (name == "predictions" and "annotations" in table.columns)
        elif isinstance(items[0], str):
            is_marked = has_tokens and (is_named or any(tag == "O" or tag[:2] == "B-" for tag in map(str, items)))
        else:
            is_marked = _is_span(items[0]) or (is_named and type(items[0]) is int)
        if is_marked:
            keys.append(key)
    return keys


def _first_list(table: LabelledTable, key: str) -> list[Any] | None:
    """The column's first list that has anything in it, an empty list if all are so, or None if it holds no lists."""
    found: list[Any] | None = None
    for row in table.rows:
        cell = row.cells.get(key)
        if isinstance(cell, str) and cell.startswith("["):
            try:
                cell = json_records.parse(cell)
            except ValueError:
                return None
        if isinstance(cell, list) and cell:
            return cell
        if isinstance(cell, list):
            found = []
    return found


def _is_span(item: Any) -> bool:
    if isinstance(item, dict):
        return not item.keys().isdisjoint({"start", "start_offset", "result"})
    return isinstance(item, list) and len(item) in (2, 3) and type(item[0]) is int and type(item[1]) is int


def _narrowed(table: LabelledTable, key: str, text_column: str | None) -> LabelledTable:
    first = (_first_list(table, key) or [None])[0]
    token_key = next(filter(None, map(table.key, TOKEN_COLUMNS)), None)
    if token_key and (isinstance(first, str) or (type(first) is int and "span" not in fold_name(key))):
        return _with_columns(table, {token_key: "tokens", key: "ner_tags"})
    is_from_label_studio = isinstance(first, dict) and "result" in first
    name = "annotations" if is_from_label_studio else "spans"
    has_column = text_column is not None and table.key(text_column.partition(".")[0]) is not None
    texts, _ = table.texts(text_column if has_column else None)
    pairs = zip(table.rows, texts, strict=True)
    rows = [replace(row, cells={"text": text, name: row.cells.get(key)}) for row, text in pairs]
    return LabelledTable.of(replace(table.table, shape=Shape(None), rows=iter(rows)))


def _with_columns(table: LabelledTable, names: Mapping[str, str]) -> LabelledTable:
    """A table of some of the columns, each under a new name."""
    rows = []
    for row in table.rows:
        rows.append(replace(row, cells={names[key]: cell for key, cell in row.cells.items() if key in names}))
    shape = replace(table.table.shape, columns=None)
    return LabelledTable.of(replace(table.table, shape=shape, rows=iter(rows)))
