"""A file that the page has sent, as posts to review. It is read for one request, and then forgotten.

The page asks the moderator how to read it, where that is not clear. It may be the page's own download, sent to
resume the work, which `docs/review.md` describes.

Each line of that download has the post's own cells, then `text`, `label` and `spans` as in any labelled file, and then
`sinai_review`.
"""

import hashlib
import io
import logging
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from logging.handlers import BufferingHandler
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from sinai_spans.corpus.judged import parse_verdict
from sinai_spans.corpus.labelled import REVIEW_COLUMN, check_review_version, faults_at, parse_annotation
from sinai_spans.errors import InputError
from sinai_spans.runtime.threads import stop_if_unwanted
from sinai_spans.server.replies import Refusal
from sinai_spans.spans import Annotation
from sinai_spans.tables.columns import (
    NAME,
    TEXT_NAMES,
    fold_name,
    has_text,
    is_comment_name,
    listing,
    nested_names,
    value_at,
)
from sinai_spans.tables.reading import Selection, column_names, read_table, text_column, watched
from sinai_spans.tables.rows import (
    FORMATS,
    SUFFIXES,
    BadRow,
    Cells,
    Expected,
    Row,
    Table,
    cell_text,
    first_row,
    refuse_row,
    suffix_of,
    to_json,
)

READER_LOGS = [logging.getLogger(f"sinai_spans.{name}") for name in ("tables", "corpus", "io")]
MAX_BYTES = 48 * 2**20
# The first row names the columns; or it is a post like the others; or the file is no table, and each line is a post.
Layout = Literal["header", "no-header", "lines"]
LAYOUTS: dict[str, tuple[Layout, ...]] = {
    "csv": ("header", "no-header", "lines"),
    "tsv": ("header", "no-header", "lines"),
    "xlsx": ("header", "no-header"),
}

_USUAL_LAST_WORDS = frozenset({"id", "author", "user", "username", "name", "date", "time", "label"})
_ENCODING_ADVICE = re.compile(r"give (?:its )?--encoding.*")
# The commands' advice, and the page's in its place.
_PAGES_WORDS = {
    _ENCODING_ADVICE: "choose its encoding from the list.",
    re.compile(r"give --input-format conll, or "): "",
    re.compile(r"give --input-format csv"): "choose that from the list",
    re.compile(r"name its --column"): "delete the rows above it",
    re.compile(r"Choose with --sheet"): "Choose one from the list",
    re.compile(r" If it is a comment, give --column.*"): "",
}

MAX_POSTS = 20_000
LINE_BYTES = 400  # about what a line of the download adds to its post
CELL_SHOWN = 200  # characters
_WHO_AND_WHEN = re.compile(r"(\b|_)id$|author|user|name|date|time|created", re.IGNORECASE)

OUR_COLUMNS = ("text", "label", "spans", REVIEW_COLUMN)
Decision = Literal["toxic", "clean"]


@dataclass(frozen=True)
class Upload:
    """An answer that is None has not been given. The file is then read as the commands would read it."""

    content: bytes
    name: str
    sheet: str | None = None
    column: str | None = None
    encoding: str | None = None
    layout: Layout | None = None

    @contextmanager
    def table(self, limit: int = MAX_BYTES) -> Iterator[Table]:
        """The file's rows. Raises `InputError` if it cannot be read."""
        form = "lines" if self.layout == "lines" else None
        expects: Expected = "no-header" if self.layout == "no-header" else "posts"
        if self.layout == "header" and (self.column or suffix_of(self.name) not in SUFFIXES):
            expects = "table"
        options: dict[str, Any] = {"sheet": self.sheet, "encoding": self.encoding, "expects": expects}
        with read_table(io.BytesIO(self.content), self.name, has_text(self.column), form, limit, **options) as table:
            table.may_lack_header &= self.layout is None
            yield _with_header_as_row(table) if self.layout == "no-header" else table


def _with_header_as_row(table: Table) -> Table:
    """The table with its headings as its first row, under the names "Column 1" and so on, or "text" for a lone one."""
    if table.form not in LAYOUTS:
        return table
    headings = table.shape.columns or {}
    names = [f"Column {number}" for number in range(1, len(headings) + 1)]
    if len(names) == 1:
        names = ["text"]

    def rows() -> Iterator[Row | BadRow]:
        yield Row(1, 1, dict(zip(names, headings.values(), strict=True)))
        for row in table.rows:
            if isinstance(row, BadRow):
                yield row
            else:
                yield replace(row, cells=dict(zip(names, row.cells.values(), strict=True)))

    shape = replace(table.shape, columns={name: name for name in names})
    return replace(table, shape=shape, rows=rows(), original=None)


@dataclass
class Choices:
    """The page's lists, each with the entry that is in force. A list that is empty is not shown."""

    sheets: Sequence[str] = ()
    sheet: str = ""
    layouts: Sequence[Layout] = ()
    layout: str = ""
    columns: Sequence[str] = ()
    column: str = ""
    offers_encoding: bool = False
    encoding: str = ""


def guess_layout(table: Table) -> Layout:
    """Whether the row that the reader took for a table's header is one. Raises `InputError` to ask, if in doubt.

    To take a post for the header would lose it, so a header has to show that it is one.
    """
    headings = [heading.strip() for heading in (table.shape.columns or {}).values()]
    has_usual_names = all(map(NAME.fullmatch, headings)) and any(map(_is_usual_name, headings))
    if not table.may_lack_header and (has_usual_names or not TEXT_NAMES.isdisjoint(map(fold_name, headings))):
        return "header"
    if len(headings) == 1:
        return "no-header"
    raise InputError(f"Is the first row of {table.source} a header, or a post? It has {listing(headings)}.")


def _is_usual_name(heading: str) -> bool:
    """Such as `Post ID` or `user_comment`. A comment may end in "time" or "comment" too, so only one word will do."""
    if " " in heading:
        return heading.casefold().endswith(" id")
    return is_comment_name(heading) or fold_name(heading).rpartition("_")[2] in _USUAL_LAST_WORDS


def in_the_pages_words(message: str) -> str:
    """A reader's message, with the page's lists in place of the commands' options."""
    for advice, pages_advice in _PAGES_WORDS.items():
        message = advice.sub(pages_advice, message)
    return message


@contextmanager
def _readers_warnings() -> Iterator[list[logging.LogRecord]]:
    """Gather the warnings of this thread."""
    thread = threading.get_ident()
    handler = BufferingHandler(capacity=1000)
    handler.addFilter(lambda record: record.levelno == logging.WARNING and record.thread == thread)
    with ExitStack() as stack:
        for reader_log in READER_LOGS:
            reader_log.addHandler(handler)
            stack.callback(reader_log.removeHandler, handler)
        yield handler.buffer


def is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


@dataclass(frozen=True)
class ReviewedPost:
    """A post with its file's own cells. `spans` are the moderator's, and None while they are the model's."""

    text: str
    row: int
    cells: Cells = field(hash=False)
    decision: Decision | None = None
    spans: Annotation | None = None


class ReviewOrigin(BaseModel):
    """Where a review's posts were first read from."""

    file: str
    sheet: str = ""
    column: str = "text"


class _State(ReviewOrigin):
    row: int
    renamed: dict[str, str] = {}  # the file's own name for each column that had one of ours
    draft: list[Any] | None = None  # spans that were edited on a post that is not judged toxic


def read_line(table: Table, row: Row, text: str) -> tuple[ReviewedPost, ReviewOrigin]:
    """Read a line of either version, whose post is `text`. Raises InputError if it is damaged or newer."""
    where = table.where(row)
    if REVIEW_COLUMN not in row.cells:
        marked = parse_annotation(row.cells.get("label"), text, where)
        cells = {key: cell for key, cell in row.cells.items() if key != "label"}
        post = ReviewedPost(text, row.sheet_row, cells, "toxic" if marked else "clean", marked or None)
        return post, ReviewOrigin(file=table.source.replace("-reviewed.", "."))
    check_review_version(row.cells[REVIEW_COLUMN], table, row)
    try:
        state = _State.model_validate(row.cells[REVIEW_COLUMN])
    except ValidationError:
        raise InputError(f"{where}: its {REVIEW_COLUMN} is damaged. Use the file as it was downloaded.") from None
    with faults_at(where):
        verdict = parse_verdict(row.cells.get("label"))
    decision: Decision | None = verdict and ("toxic" if verdict[0] else "clean")
    spans = (row.cells.get("spans") or []) if decision == "toxic" else state.draft
    is_text_its_own = state.column == "text" and "text" not in state.renamed.values()
    ours = set(OUR_COLUMNS) - {"text"} if is_text_its_own else set(OUR_COLUMNS)
    cells = {state.renamed.get(key, key): cell for key, cell in row.cells.items() if key not in ours}
    annotation = None if spans is None else parse_annotation(spans, text, where)
    post = ReviewedPost(text, state.row, cells, decision, annotation)
    return post, ReviewOrigin(file=state.file, sheet=state.sheet, column=state.column)


def begin_line(post: ReviewedPost, column: str) -> tuple[Cells, dict[str, str]]:
    """A line's own cells and its `text`, and the old name of each cell that had to give way to one of ours."""
    cells = {}
    renamed: dict[str, str] = {}
    for key, cell in post.cells.items():
        name = key
        is_the_text = key == column == "text" and cell == post.text
        if fold_name(key) in OUR_COLUMNS and not is_the_text:
            while name in post.cells or name in renamed:
                name = f"original_{name}"
            renamed[name] = key
        cells[name] = cell
    return cells | {"text": post.text}, renamed


def is_resumed(table: Table) -> bool:
    """Whether the file is the page's own download. The first version has no mark but its name and its three keys."""
    _, first = first_row(table)
    cells = first.cells if first else {}
    is_first_version = table.source.endswith("-reviewed.jsonl") and list(cells) == ["id", "text", "label"]
    return isinstance(cells.get(REVIEW_COLUMN), dict) or is_first_version


def read_posts(table: Table, wanted: str | None) -> tuple[list[ReviewedPost], ReviewOrigin]:
    """A file is refused if the download of its review would be too large to drop back in."""
    resumed = is_resumed(table)
    column = text_column(table, "text" if resumed else wanted, "the list of columns to choose one")
    origin = ReviewOrigin(file=table.source, sheet=table.sheet or "", column=column.name)
    posts = []
    size = 0
    selection = Selection(column)
    for item in selection.posts(table.rows) if resumed else watched(table, selection, copies=False):
        stop_if_unwanted()
        if isinstance(item, BadRow):
            refuse_row(table.source, item)
        text = item.texts[column.path]
        post = ReviewedPost(text, item.row.sheet_row, item.row.cells)
        if resumed:
            post, origin = read_line(table, item.row, text)
        posts.append(post)
        size += len(to_json([text, post.cells])) + LINE_BYTES
        if len(posts) > MAX_POSTS or size > MAX_BYTES:
            raise Refusal(413, f"{table.source} has over {MAX_POSTS:,} posts or {MAX_BYTES >> 20} MB. Split it.")
    if not posts:
        raise InputError(f"{table.source} has no posts under its header.")
    return posts, origin


def for_the_page(upload: Upload) -> dict[str, Any]:
    """The file's posts, the page's `Choices`, and the reader's warnings.

    If another choice may cure a failure, a `problem` comes in place of the posts. Any other raises `InputError`.
    """
    if not upload.content.removeprefix(b"\xef\xbb\xbf").strip():
        raise InputError(f"{upload.name} is empty.")
    with _readers_warnings() as warnings:
        opened = _open(upload, warnings)
    messages = dict.fromkeys(in_the_pages_words(record.getMessage()) for record in warnings)
    return opened | {"warnings": list(messages)}


def _open(upload: Upload, warnings: list[logging.LogRecord]) -> dict[str, Any]:
    choices = Choices(offers_encoding=upload.encoding is not None, encoding=upload.encoding or "")
    try:
        is_layout_chosen = upload.layout is not None
        upload = _with_layout(upload, choices)
        if is_layout_chosen:
            warnings.clear()  # The first look was at another reading.
        with upload.table() as table:
            if not is_resumed(table) and table.form != "lines":
                choices.columns = column_names(table)
            posts, origin = read_posts(table, upload.column)
    except InputError as error:
        choices.offers_encoding |= bool(_ENCODING_ADVICE.search(str(error)))
        if not (len(choices.sheets) > 1 or choices.layouts or choices.columns or choices.offers_encoding):
            raise
        return asdict(choices) | {"problem": in_the_pages_words(str(error))}
    if choices.columns:
        choices.column = origin.column
    return asdict(choices) | {
        "id": _review_id(upload, choices.column),
        "origin": origin.model_dump(),
        "posts": [_post(post, origin.column) for post in posts],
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
        if table.form == "lines" and _may_be_table(upload):
            choices.layouts = ("lines", "header")
            layout = None if layout == "lines" else layout  # which is the same review
        elif layout is None and choices.layouts:
            layout = "header" if upload.column else guess_layout(table)
    choices.layout = layout or ("lines" if choices.layouts else "")
    return replace(upload, sheet=table.sheet, layout=layout)


def _may_be_table(upload: Upload) -> bool:
    """Whether a file that is read as lines has a header too, as the text files that a spreadsheet saves do."""
    with replace(upload, layout="header", column=None).table() as table:
        return table.form != "lines"


def _review_id(upload: Upload, column: str) -> str:
    """The browser keeps decisions under this id, so it is the same whenever a file gives the same posts."""
    reading = [upload.sheet, column]
    if upload.encoding or upload.layout not in (None, "header"):
        reading += [upload.encoding, upload.layout]
    return hashlib.sha256(upload.content + to_json(reading).encode()).hexdigest()


def _post(post: ReviewedPost, column: str) -> dict[str, Any]:
    """`json` is the start of the post's line in the download. It is text, since JavaScript would round a long id."""
    cells, renamed = begin_line(post, column)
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
