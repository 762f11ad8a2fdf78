"""An uploaded file as posts to review."""

import hashlib
import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from sinai_spans.corpus.formats import review_file
from sinai_spans.corpus.formats.review_file import Origin, ReviewedPost
from sinai_spans.errors import InputError
from sinai_spans.runtime.cancellation import stop_if_unwanted
from sinai_spans.server.replies import Refusal
from sinai_spans.server.uploads.choices import Choices, asks_for_encoding, guess_layout, in_the_pages_words, is_utf8
from sinai_spans.server.uploads.upload import LAYOUTS, MAX_BYTES, Upload
from sinai_spans.tables.nesting import nested_names, value_at
from sinai_spans.tables.reading import column_names, text_column
from sinai_spans.tables.registry import FORMATS
from sinai_spans.tables.rows import BadRow, Table, cell_text, first_row, to_json
from sinai_spans.tables.selection import Selection
from sinai_spans.tables.unread import watched

MAX_POSTS = 20_000
LINE_BYTES = 400  # about what a line of the download adds to its post
CELL_SHOWN = 200  # characters
_WHO_AND_WHEN = re.compile(r"(\b|_)id$|author|user|name|date|time|created", re.IGNORECASE)


@dataclass(frozen=True)
class Opened:
    origin: Origin
    posts: list[ReviewedPost]
    unread: list[str]  # the other columns and paths that seem to hold comments


def is_resumed(table: Table) -> bool:
    """Whether the file is the page's own download of a review."""
    _, first = first_row(table)
    return first is not None and review_file.is_review(table, first)


def read_posts(table: Table, wanted: str | None) -> Opened:
    """A file is refused if the download of its review would be too large to drop back in."""
    resumed = is_resumed(table)
    column = text_column(table, "text" if resumed else wanted, "the list of columns to choose one")
    origin = Origin(file=table.source, sheet=table.sheet or "", column=column.name)
    posts = []
    size = 0
    unread: set[str] = set()
    for item in watched(table, Selection(column), copies=False, unread=unread):
        stop_if_unwanted()
        if isinstance(item, BadRow):
            raise InputError(f"{table.where(item)}: {item.cause}.")
        text = item.texts[column.path]
        post = ReviewedPost(text, item.row.sheet_row, item.row.cells)
        if resumed:
            post, origin = review_file.read_line(table, item.row, text)
        posts.append(post)
        size += len(to_json([text, post.cells])) + LINE_BYTES
        if len(posts) > MAX_POSTS or size > MAX_BYTES:
            raise Refusal(413, f"{table.source} has over {MAX_POSTS:,} posts or {MAX_BYTES >> 20} MB. Split it.")
    if not posts:
        raise InputError(f"{table.source} has no posts under its header.")
    return Opened(origin, posts, [] if resumed else sorted(unread))


def for_the_page(upload: Upload) -> dict[str, Any]:
    """The file's posts, and the page's `Choices`.

    If another choice may cure a failure, a `problem` comes in place of the posts. Any other raises `InputError`.
    """
    choices = Choices(offers_encoding=upload.encoding is not None, encoding=upload.encoding or "")
    try:
        upload = _with_layout(upload, choices)
        with upload.table() as table:
            if not is_resumed(table) and table.form != "lines":
                choices.columns = column_names(table)
            opened = read_posts(table, upload.column)
    except InputError as error:
        choices.offers_encoding |= asks_for_encoding(error)
        if not choices.may_help:
            raise
        return asdict(choices) | {"problem": in_the_pages_words(error)}
    if choices.columns:
        choices.column = opened.origin.column
    return asdict(choices) | {
        "id": _review_id(upload, choices.column),
        "origin": opened.origin.model_dump(),
        "unread": opened.unread,
        "posts": [_post(post, opened.origin.column) for post in opened.posts],
    }


def _with_layout(upload: Upload, choices: Choices) -> Upload:
    """The upload with its sheet and layout settled. What a first look at the file shows is entered in `choices`."""
    with replace(upload, layout=None).table() as table:
        choices.sheets = list(table.sheets)
        choices.sheet = table.sheet or ""
        choices.layouts = LAYOUTS.get(table.form, ())
        is_text = not FORMATS[table.form].magic
        choices.offers_encoding |= is_text and not is_utf8(upload.content)
        layout = upload.layout
        if layout is None and choices.layouts:
            layout = "header" if upload.column else guess_layout(table)
    choices.layout = layout or ""
    return replace(upload, sheet=table.sheet, layout=layout)


def _review_id(upload: Upload, column: str) -> str:
    """The browser keeps decisions under this id, so it is the same whenever a file gives the same posts."""
    reading = [upload.sheet, column]
    if upload.encoding or upload.layout not in (None, "header"):
        reading += [upload.encoding, upload.layout]
    return hashlib.sha256(upload.content + to_json(reading).encode()).hexdigest()


def _post(post: ReviewedPost, column: str) -> dict[str, Any]:
    """`json` is the start of the post's line in the download. It is text, since JavaScript would round a long id."""
    cells, renamed = review_file.begin_line(post, column)
    shown = {"text": post.text, "row": post.row, "cells": _shown_cells(post, column), "json": to_json(cells)}
    if renamed:
        shown["renamed"] = renamed
    if post.decision or post.spans is not None:
        spans = None if post.spans is None else [span._asdict() for span in post.spans]
        shown["judgement"] = {"decision": post.decision, "spans": spans}
    return shown


def _shown_cells(post: ReviewedPost, column: str) -> list[tuple[str, str]]:
    """The other columns that are filled in, beginning with those that seem to say who wrote the post and when."""
    cells = {key: cell for key, cell in post.cells.items() if not isinstance(cell, dict)}
    cells |= {name: value_at(post.cells, keys) for name, keys in nested_names(post.cells).items()}
    shown = []
    for name in sorted(cells, key=lambda name: not _WHO_AND_WHEN.search(name)):
        text = cell_text(cells[name]).strip()
        if text and name != column:
            shown.append((name, text if len(text) <= CELL_SHOWN else text[:CELL_SHOWN] + "…"))
    return shown
