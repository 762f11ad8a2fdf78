"""Labelled posts from a file in any format that holds them."""

import logging
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sinai_spans.errors import InputError, excerpt
from sinai_spans.formats import json_records, label_studio, token_records
from sinai_spans.formats.columns import TextColumn, find_column, fold_name, has_text, listing
from sinai_spans.formats.conll import PostRow
from sinai_spans.formats.raters import rated_post
from sinai_spans.formats.reading import first_row, open_table, text_column
from sinai_spans.formats.rows import Row, Table, cell_text
from sinai_spans.formats.semeval_csv import parse_offsets
from sinai_spans.formats.span_cells import parse_annotation
from sinai_spans.spans import Annotation, Offsets, Post, offsets_to_annotation

log = logging.getLogger(__name__)
# The first that a file has counts. `annotation_id` marks Label Studio's short exports, whose spans have any name.
SPAN_COLUMNS = ("spans", "sinai_spans", "annotations", "annotation_id", "entities", "label", "labels")
_OTHERS = ("text", "rater", "post", "id")


@dataclass
class Corpus:
    posts: list[Post]
    unread: list[str]  # the file's other columns


@dataclass
class _Gathered:
    text: str
    offsets: Offsets | None = None  # of a lone row in the task's form, which names no rater
    raters: dict[Hashable, Annotation] = field(default_factory=dict)


def read_posts(path: Path, *, warn: bool = True) -> list[Post]:
    return read_corpus(path, warn=warn).posts


def read_corpus(path: Path, column: str | None = None, *, warn: bool = True) -> Corpus:
    def is_header(names: set[str]) -> bool:
        return token_records.is_header(names) or (has_text(column)(names) and not names.isdisjoint(SPAN_COLUMNS))

    with open_table(path, is_header) as table:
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
    if table.form == "conll":
        return Corpus([row.post for row in table.good_rows() if isinstance(row, PostRow)], [])
    columns, _ = first_row(table)
    if token_records.is_header(set(map(fold_name, columns.values()))):
        posts, used = token_records.read(table, columns)
        return Corpus(posts, [key for key in columns if key not in used])
    if not columns and not any(table.good_rows()):
        return Corpus([], [])
    keys = {name: key for name in (*SPAN_COLUMNS, *_OTHERS) if (key := find_column(columns, name, table.source))}
    if not (kind := next((name for name in SPAN_COLUMNS if name in keys), None)):
        raise InputError(
            f"{table.source} has no column of spans. Its columns are {listing(columns.values())}. "
            "Labelled posts need `spans` and `text`, or `tokens` and `ner_tags`, or come from doccano, Label Studio "
            "or a column file."
        )
    text = text_column(table, column or ("text" if "text" in keys else None), "`corpus convert --column NAME`")
    gathering = _Gathering(text, kind, keys)
    for row in table.good_rows():
        gathering.add(row, table.where(row))
    if unmarked := sum(not post.raters for post in gathering.posts.values()):
        log.warning("%s: left out %d task(s) that nobody has annotated.", table.source, unmarked)
    posts = [
        rated_post(post.text, list(post.raters.values())) if post.offsets is None else Post(post.text, post.offsets)
        for post in gathering.posts.values()
        if post.raters
    ]
    return Corpus(posts, [key for key in columns if key not in (text.path[0], *map(keys.get, (kind, "rater", "post")))])


@dataclass
class _Gathering:
    """Rows are raters of one post if they share its text and have a `rater`; or, from a tool, share its `id` too."""

    text: TextColumn
    kind: str  # of SPAN_COLUMNS
    keys: dict[str, str]  # of the columns that the file has, by our names for them
    posts: dict[Hashable, _Gathered] = field(default_factory=dict)

    def add(self, row: Row, where: str) -> None:
        try:
            text = self.text.read(row.cells)
        except ValueError as error:
            raise InputError(f"{where}: {error}.") from None
        cells = {name: row.cells.get(key) for name, key in self.keys.items()}
        rater, post, id_ = (cell_text(cells.get(name)).strip() for name in ("rater", "post", "id"))
        is_rated, from_tool = "rater" in cells, not self.kind.endswith("spans")
        value: Any
        if self.kind == "annotation_id":
            value = label_studio.short_annotations(row.cells, self.text.path[0], where)
        else:
            value = _parsed(cells[self.kind], where)
        if from_tool and value and isinstance(value, frozenset):
            raise InputError(f"{where}: {self.kind!r} holds numbers, not spans. Name a column of offsets `spans`.")
        is_plain = isinstance(value, frozenset) and not (is_rated or from_tool)
        key = (post, text) if is_rated else (id_, text) if id_ and from_tool else row.number
        found = self.posts.setdefault(key, _Gathered(text, value if is_plain else None))
        for index, annotation in enumerate(self._annotations(value, text, where)):
            if found.raters.setdefault((rater if is_rated else row.number, index), annotation) != annotation:
                raise InputError(f"{where}: rater {excerpt(rater)} has other spans for this text above. Keep one row.")

    def _annotations(self, value: Any, text: str, where: str) -> list[Annotation]:
        if self.kind in ("annotations", "annotation_id"):
            return label_studio.parse_annotations(value or [], text, where)
        return [offsets_to_annotation(value) if isinstance(value, frozenset) else parse_annotation(value, text, where)]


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
