"""Labelled posts from a file in any format that holds them."""

import logging
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sinai_spans.errors import InputError, excerpt
from sinai_spans.formats import json_records, label_studio
from sinai_spans.formats.columns import TextColumn, find_column, has_text, listing
from sinai_spans.formats.marks import parse_marking
from sinai_spans.formats.raters import rated_post
from sinai_spans.formats.reading import first_row, open_table, text_column
from sinai_spans.formats.rows import Row, Table, cell_text
from sinai_spans.formats.semeval_csv import parse_offsets
from sinai_spans.spans import Marking, Offsets, Post, offsets_to_marking

log = logging.getLogger(__name__)
SPAN_COLUMNS = ("spans", "annotations", "entities", "label", "labels")  # the first that a file has counts


@dataclass
class Corpus:
    posts: list[Post]
    unread: list[str]  # the file's other columns


@dataclass
class _Gathered:
    text: str
    offsets: Offsets | None = None  # of a lone row in the task's form, which names no rater
    raters: dict[Hashable, Marking] = field(default_factory=dict)


def read_posts(path: Path, *, warn: bool = True) -> list[Post]:
    return read_corpus(path, warn=warn).posts


def read_corpus(path: Path, column: str | None = None, *, warn: bool = True) -> Corpus:
    with open_table(path, lambda names: has_text(column)(names) and not names.isdisjoint(SPAN_COLUMNS)) as table:
        corpus = _read(table, column)
    if not corpus.posts:
        raise InputError(f"{table.source} holds no posts.")
    if warn and (stray := sum(bool(stray_offsets(post)) for post in corpus.posts)):
        log.warning(
            "%s: %d post(s) have offsets outside their text. `sinai-spans corpus check` lists them.", path, stray
        )
    return corpus


def stray_offsets(post: Post) -> list[int]:
    return sorted(offset for offset in post.offsets if not 0 <= offset < len(post.text))


def _read(table: Table, column: str | None) -> Corpus:
    columns, first = first_row(table)
    if not columns and not any(table.good_rows()):
        return Corpus([], [])
    keys = {name: find_column(columns, name, table.source) for name in (*SPAN_COLUMNS, "rater", "post", "id", "text")}
    names = [name for name in SPAN_COLUMNS if keys[name] is not None]
    if not names and first and "annotator" in first.cells and table.shape.columns is None:
        names, keys["label"] = ["label"], "label"  # Label Studio's short export leaves out an empty list
    if not names:
        raise InputError(
            f"{table.source} has no column of spans. Its columns are {listing(columns.values())}. "
            "Labelled posts need `spans` and `text`, or come from doccano, Label Studio or CoNLL."
        )
    spans = str(keys[names[0]])
    wanted = column or ("text" if keys["text"] is not None else None)
    text = text_column(table, wanted, "`sinai-spans corpus convert --column NAME`")
    gathered: dict[Hashable, _Gathered] = {}
    for row in table.good_rows():
        _gather(gathered, row, table.where(row), text, spans, names[0], keys)
    if unmarked := sum(not post.raters for post in gathered.values()):
        log.warning("%s: left out %d task(s) that nobody has annotated.", table.source, unmarked)
    posts = [
        rated_post(post.text, list(post.raters.values())) if post.offsets is None else Post(post.text, post.offsets)
        for post in gathered.values()
        if post.raters
    ]
    return Corpus(posts, [key for key in columns if key not in (spans, text.path[0], keys["rater"], keys["post"])])


def _gather(
    gathered: dict[Hashable, _Gathered],
    row: Row,
    where: str,
    column: TextColumn,
    spans: str,
    kind: str,
    keys: dict[str, str | None],
) -> None:
    """Rows are raters of one post if they share its text and have a `rater`; or, from a tool, share its `id` too."""
    try:
        text = column.read(row.cells)
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from None
    rater, post, id_ = (cell_text(row.cells.get(keys[name] or "\0")).strip() for name in ("rater", "post", "id"))
    value, offsets = row.cells.get(spans), None
    if kind != "spans" and value in (None, "") and "annotator" in row.cells:
        value = []
    value = _parsed(value, where)
    if isinstance(value, frozenset):
        offsets, markings = value, [offsets_to_marking(value)]
        if value and kind != "spans":
            raise InputError(f"{where}: {excerpt(spans)} holds numbers, not spans. Name a column of offsets `spans`.")
    elif kind == "annotations":
        markings = label_studio.parse_annotations(value, text, where)
    else:
        markings = [parse_marking(value, text, where)]
    if kind == "annotations" and not value:
        markings = []
    is_rated = keys["rater"] is not None
    key = (post, text) if is_rated else (id_, text) if id_ and kind != "spans" else row.number
    found = gathered.setdefault(key, _Gathered(text, None if is_rated or kind != "spans" else offsets))
    for index, marking in enumerate(markings):
        if found.raters.setdefault((rater if is_rated else row.number, index), marking) != marking:
            raise InputError(f"{where}: rater {excerpt(rater)} has other spans for this text above. Keep one row.")


def _parsed(value: Any, where: str) -> Any:
    """A list of offsets as a set. A cell that holds JSON, as its value."""
    if isinstance(value, str):
        if not value.lstrip().removeprefix("[").lstrip().startswith(("[", "{")):
            return parse_offsets(value, where)
        try:
            return json_records.parse(value)
        except ValueError as error:
            raise InputError(f"{where}: cannot read the spans {excerpt(value)}: {error}.") from None
    return frozenset(value) if isinstance(value, list) and all(type(item) is int for item in value) else value
