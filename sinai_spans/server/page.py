"""The routes that take a file as their body, and a reviewed file given back with its decisions and masked text.

Those under /page serve the review page alone, and may change with it.
"""

import asyncio
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field

from sinai_spans.corpus.labelled import parse_annotation
from sinai_spans.errors import InputError
from sinai_spans.runtime.threads import is_wanted, stop_if_unwanted
from sinai_spans.server.guard import PAGE_PREFIX
from sinai_spans.server.replies import ERRORS, Refusal, json_reply, overloaded
from sinai_spans.server.service import Service, validate_body
from sinai_spans.server.uploads import (
    MAX_POSTS,
    Decision,
    Layout,
    ReviewedPost,
    Upload,
    for_the_page,
    is_resumed,
    read_posts,
)
from sinai_spans.spans import Detection, LabelledSpan, Markup, Span
from sinai_spans.tables.reading import table_texts
from sinai_spans.tables.rows import FORMATS, SUFFIXES, TABLE_FORMATS, Shape, suffix_of
from sinai_spans.tables.writing import Record, write_table
from sinai_spans.text.masking import Mask, Style

MAX_TEXT = 32 * 2**20
_FILE = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}

ADDED_COLUMNS = ("decision", "flagged", "score", "masked")


class Texts(BaseModel):
    texts: list[str]


async def _upload(
    request: Request, name: str, sheet: str = "", column: str = "", encoding: str = "", layout: Layout | None = None
) -> Upload:
    return Upload(await request.body(), name, sheet or None, column or None, encoding or None, layout)


def upload_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["Native"], responses=ERRORS)
    reading = asyncio.Lock()

    async def one_at_a_time(work: Callable[[], Response]) -> Response:
        """A file takes many times its size in memory."""
        if reading.locked():
            raise overloaded()
        request_task = asyncio.current_task()
        is_wanted.set(lambda: request_task is not None and not request_task.done())
        async with reading:
            try:
                return await asyncio.to_thread(work)
            except InputError as error:
                raise Refusal(400, str(error)) from None

    @router.post("/v1/read", response_model=Texts, openapi_extra=_FILE)
    async def read(
        request: Request,
        name: Annotated[str, Query(description="The file's name, or its extension with the dot.")] = "",
        column: Annotated[str, Query(description="The text's column, if it has no usual name.")] = "",
        encoding: Annotated[str, Query(description="Such as cp1254, if the file does not show its own.")] = "",
    ) -> Response:
        """The texts in a file of any format that the command line reads. The file stays in memory."""
        suffix = suffix_of("_" + name)
        source = "the file" + (suffix if suffix in (*SUFFIXES, ".txt") else "")
        upload = await _upload(request, source, "", column, encoding, "header" if column else None)
        return await one_at_a_time(lambda: _texts(upload))

    @router.post(f"{PAGE_PREFIX}open", include_in_schema=False)
    async def open_file(upload: Annotated[Upload, Depends(_upload)]) -> Response:
        return await one_at_a_time(lambda: json_reply(for_the_page(upload)))

    @router.post(f"{PAGE_PREFIX}export", include_in_schema=False)
    async def export(sent: Annotated[Upload, Depends(_upload)]) -> Response:
        """The body is one line of JSON with the outcomes, and then the file."""
        line, _, content = sent.content.partition(b"\n")

        def work() -> Response:
            outcomes = validate_body(line, PostDecisions)
            markup = service.policy_or_default(outcomes.policy).markup
            file, form = whole_file(replace(sent, content=content), outcomes, markup)
            return Response(file, media_type="application/octet-stream", headers={"X-Format": form})

        return await one_at_a_time(work)

    return router


def _texts(upload: Upload) -> Response:
    texts = []
    size = 0
    with upload.table(MAX_TEXT) as table:
        for text in table_texts(table, upload.column, "one as the text's column"):
            stop_if_unwanted()
            texts.append(text)
            size += len(text)
            if len(texts) > MAX_POSTS or size > MAX_TEXT:
                raise Refusal(413, f"The file has over {MAX_POSTS:,} posts or 32 MB of text. Split it.")
    return json_reply({"texts": texts})


class PostDecision(BaseModel):
    """What the page shows for one post."""

    flagged: bool
    score: float
    decision: Decision | None
    spans: list[tuple[int, int, str]]


class PostDecisions(BaseModel):
    style: Style
    policy: str | None = None  # whose markup the masks follow
    posts: list[PostDecision] = Field(max_length=MAX_POSTS)


def whole_file(upload: Upload, outcomes: PostDecisions, markup: Markup) -> tuple[bytes, str]:
    """The file and its format, which is that of the file that was first opened, or CSV for one that is no table."""
    with upload.table() as table:
        resumed = is_resumed(table)
        posts, origin = read_posts(table, upload.column)
    if len(posts) != len(outcomes.posts):
        raise InputError(f"{upload.name} no longer reads as it did when the review began. Download the review instead.")
    form = SUFFIXES.get(suffix_of(origin.file), "csv") if resumed else table.form
    form = form if form in TABLE_FORMATS else "csv"
    shape = table.shape if form == table.form and not resumed else Shape(None, for_excel=True)
    file = io.BytesIO()
    write_table(file, form, shape, _records(posts, outcomes, markup, form), ADDED_COLUMNS)
    return file.getvalue(), form


def _records(posts: list[ReviewedPost], outcomes: PostDecisions, markup: Markup, form: str) -> Iterator[Record]:
    why_unwritable = FORMATS[form].why_unwritable
    mask = Mask(outcomes.style)
    for post, outcome in zip(posts, outcomes.posts, strict=True):
        stop_if_unwanted()
        marked = parse_annotation(list(map(list, outcome.spans)), post.text, f"Row {post.row}")
        if outcome.decision == "toxic" and not marked:  # nobody has said which words, so none may stay in view
            marked = (LabelledSpan(0, len(post.text)),)
        spans = tuple(Span(start, end, post.text[start:end], 1.0, label) for start, end, label in marked)
        masked = mask.apply(Detection(post.text, bool(spans), outcome.score, spans, markup=markup))
        added = (outcome.decision, outcome.flagged, outcome.score, masked)
        if why_unwritable and why_unwritable([*post.cells.values(), *added]):
            raise InputError(f"Row {post.row} has a cell that is too long for {form}. Download the review instead.")
        yield post.cells, dict(zip(ADDED_COLUMNS, added, strict=True))
