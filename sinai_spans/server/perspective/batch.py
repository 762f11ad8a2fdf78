"""Google's batches: a `multipart/mixed` body in which each part is a whole HTTP request, or its reply."""

import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from http import HTTPStatus

from starlette.responses import Response

from sinai_spans.server.replies import Refusal
from sinai_spans.server.service import MAX_BATCH

Headers = dict[bytes, bytes]
MAX_HEAD = 2**14


@dataclass(frozen=True)
class Call:
    """One request of a batch."""

    content_id: bytes
    method: bytes
    path: bytes
    query: bytes
    headers: Headers
    body: bytes


def read_batch(content_type: bytes, body: bytes) -> list[Call]:
    """The calls in a batch's body. Raises a `Refusal` if it is no whole batch, or has too many."""
    header = BytesHeaderParser().parsebytes(b"Content-Type: " + content_type)
    boundary = header.get_boundary()
    if header.get_content_type() != "multipart/mixed" or not boundary:
        raise Refusal(400, "A batch needs the Content-Type multipart/mixed, with a boundary.")
    delimiter = rb"\r?\n--" + re.escape(boundary.encode("ascii", "replace"))
    content, *after_end = re.split(delimiter + rb"--", b"\n" + body, maxsplit=1)
    _, *parts = re.split(delimiter + rb"[ \t]*\r?\n", content, maxsplit=MAX_BATCH + 1)
    if not parts or not after_end:
        raise Refusal(400, "The batch is empty, or does not end with its boundary.")
    if len(parts) > MAX_BATCH:
        raise Refusal(400, f"A batch has {MAX_BATCH:,} requests at most.")
    return list(map(_read_call, parts))


def _read_call(part: bytes) -> Call:
    part_headers, request = _split_headers(part)
    request_line, _, rest = request.partition(b"\n")
    method, _, target = request_line.strip().partition(b" ")
    address = re.sub(rb"^https?://[^/]*", b"", target.partition(b" ")[0])
    path, _, query = address.partition(b"?")
    return Call(part_headers.get(b"content-id", b""), method, path, query, *_split_headers(rest))


def _split_headers(message: bytes) -> tuple[Headers, bytes]:
    head, *body = re.split(rb"\n\r?\n", b"\n" + message, maxsplit=1)
    if len(head) > MAX_HEAD:
        raise Refusal(400, "The headers of a part of the batch are too large.")
    lines = (line.partition(b":") for line in re.sub(rb"\r?\n(?=[ \t])", b"", head).splitlines())
    return {name.lower(): value.strip() for name, _, value in lines}, b"".join(body)


def batch_reply(answers: Iterable[tuple[Call, Response]]) -> Response:
    boundary = f"batch_{uuid.uuid4().hex}"
    lines: list[bytes] = []
    for call, reply in answers:
        lines += [f"--{boundary}".encode(), b"Content-Type: application/http"]
        if call.content_id:
            lines.append(b"Content-ID: " + re.sub(rb"^<?", rb"\g<0>response-", call.content_id))
        lines += [b"", f"HTTP/1.1 {reply.status_code} {HTTPStatus(reply.status_code).phrase}".encode()]
        lines += [*(name + b": " + value for name, value in reply.raw_headers), b"", bytes(reply.body)]
    content = b"\r\n".join([*lines, f"--{boundary}--".encode(), b""])
    return Response(content, media_type=f"multipart/mixed; boundary={boundary}")
