"""What every Google API has: the parameters of its address, batches, and a discovery document.

A batch is a `multipart/mixed` body in which each part is a whole HTTP request, or its reply. Google's clients
learn the methods and their addresses from the discovery document.
"""

import json
import re
import uuid
from collections.abc import Iterable, Sequence
from email.parser import BytesHeaderParser
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.responses import Response

from sinai_spans.errors import excerpt
from sinai_spans.server.options import BATCH_PATH
from sinai_spans.server.replies import Refusal
from sinai_spans.server.service import MAX_BATCH

# These concern Google's accounts, quotas and uploads, and change nothing here.
UNUSED = ("$.xgafv", "access_token", "oauth_token", "quotaUser", "uploadType", "upload_protocol", "userIp")
MAX_FIELDS = 1000  # characters
FieldPath = tuple[str, ...]

Headers = dict[bytes, bytes]
MAX_HEAD = 2**14

VERSION = "v1alpha1"


class Call(NamedTuple):
    """A request for one method, which came alone or in a batch."""

    method: bytes
    path: bytes
    query: bytes
    headers: Headers
    body: bytes
    content_id: bytes = b""


class ReplyForm:
    """Which fields of a reply a call's query asks for, and whether they are to be indented."""

    def __init__(self, call: Call) -> None:
        query = dict(parse_qsl(call.query.decode("latin-1")))
        if not query.get("alt", "json").startswith("json") or query.get("callback"):
            raise Refusal(400, "Replies are plain JSON. Leave out `alt` and `callback`.")
        self._paths = _parse_fields(query.get("fields", "*"))
        self._indent = 2 if query.get("prettyPrint", "").lower() in ("true", "1") else None

    def response(self, reply: dict[str, Any]) -> Response:
        return Response(json.dumps(_selected(reply, self._paths), indent=self._indent), media_type="application/json")


def _parse_fields(fields: str) -> list[FieldPath]:
    """`a/b,c(d,e)` selects the paths (a, b), (c, d) and (c, e). A dot counts as a slash."""
    invalid = Refusal(400, f"Invalid field selection {excerpt(fields)}.")
    if len(fields) > MAX_FIELDS:
        raise invalid
    paths: list[FieldPath] = []
    parents: list[FieldPath] = [()]
    for names, mark in re.findall(r"([^(),]*)([(),]?)", "".join(fields.split())):
        path = (*parents[-1], *re.split("[/.]", names))
        if mark == "(":
            parents.append(path)
        elif names:
            paths.append(path)
        if mark == ")":
            parents.pop()
        if not parents:
            raise invalid
    if len(parents) > 1 or not paths or any("" in path for path in paths):
        raise invalid
    return paths


def _selected(value: Any, paths: Sequence[FieldPath]) -> Any:
    if isinstance(value, list):
        return [_selected(item, paths) for item in value]
    if () in paths or not isinstance(value, dict):
        return value
    below = {key: [path[1:] for path in paths if _names(path[0], key)] for key in value}
    return {key: _selected(value[key], rest) for key, rest in below.items() if rest}


def _names(field: str, key: str) -> bool:
    """A field may be written in snake case."""
    return field == "*" or field.replace("_", "").lower() == key.replace("_", "").lower()


def read_batch(batch: Call) -> list[Call]:
    """The calls in a batch's body. Raises a `Refusal` if it is no whole batch, or has too many."""
    header = BytesHeaderParser().parsebytes(b"Content-Type: " + batch.headers.get(b"content-type", b""))
    boundary = header.get_boundary()
    if header.get_content_type() != "multipart/mixed" or not boundary:
        raise Refusal(400, "A batch needs the Content-Type multipart/mixed, with a boundary.")
    delimiter = rb"\r?\n--" + re.escape(boundary.encode("ascii", "replace"))
    content, *after_end = re.split(delimiter + rb"--", b"\n" + batch.body, maxsplit=1)
    _, *parts = re.split(delimiter + rb"[ \t]*\r?\n", content, maxsplit=MAX_BATCH + 1)
    if not parts or not after_end:
        raise Refusal(400, "The batch is empty, or does not end with its boundary.")
    if len(parts) > MAX_BATCH:
        raise Refusal(400, f"A batch has {MAX_BATCH:,} requests at most.")
    return [_read_call(part, batch) for part in parts]


def _read_call(part: bytes, batch: Call) -> Call:
    """The batch's own headers and parameters count for each call that does not give others."""
    part_headers, request = _split_headers(part)
    request_line, _, rest = request.partition(b"\n")
    method, _, target = request_line.strip().partition(b" ")
    address = re.sub(rb"^https?://[^/]*", b"", target.partition(b" ")[0])
    path, _, query = address.partition(b"?")
    headers, body = _split_headers(rest)
    content_id = part_headers.get(b"content-id", b"")
    return Call(method, path, batch.query + b"&" + query, batch.headers | headers, body, content_id)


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


def discovery_document(requests: dict[str, type[BaseModel]]) -> dict[str, Any]:
    """All of it but the server's address. `requests` has the body of each method, by the method's name."""
    _, named = models_json_schema([(request, "validation") for request in requests.values()], ref_template="{model}")
    schemas = named["$defs"] | {"Reply": {"type": "object", "properties": {}}}
    methods = {
        name: {
            "id": f"commentanalyzer.comments.{name}",
            "path": f"{VERSION}/comments:{name}",
            "flatPath": f"{VERSION}/comments:{name}",
            "httpMethod": "POST",
            "parameters": {},
            "parameterOrder": [],
            "request": {"$ref": request.__name__},
            "response": {"$ref": "Reply"},
        }
        for name, request in requests.items()
    }
    parameters = dict.fromkeys(("key", "alt", "callback", "fields", *UNUSED), "string") | {"prettyPrint": "boolean"}
    return {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": f"commentanalyzer:{VERSION}",
        "name": "commentanalyzer",
        "version": VERSION,
        "title": "sinai-spans, in the protocol of Perspective API",
        "protocol": "rest",
        "servicePath": "",
        "basePath": "",
        "batchPath": BATCH_PATH.removeprefix("/"),
        "parameters": {name: {"type": kind, "location": "query"} for name, kind in parameters.items()},
        "resources": {"comments": {"methods": methods}},
        "schemas": {name: {"id": name} | schema for name, schema in schemas.items()},
    }
