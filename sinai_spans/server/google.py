"""What every Google API has: the parameters of its address, batches, and a discovery document.

A batch is a `multipart/mixed` body in which each part is a whole HTTP request, or its reply. Google's clients
learn the methods and their addresses from the discovery document.
"""

import json
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from http import HTTPStatus
from typing import Any, Self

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
_METHODS = {"analyze": "AnalyzeComment", "suggestscore": "SuggestCommentScore"}
_TEXT = {"type": "string"}
_FLAG = {"type": "boolean"}
_NUMBER = {"type": "number"}
_INTEGER = {"type": "integer"}


@dataclass(frozen=True)
class ReplyForm:
    """Which fields of a reply the client wants, and whether they are to be indented."""

    paths: Sequence[FieldPath]
    is_pretty: bool

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        if not query.get("alt", "json").startswith("json") or query.get("callback"):
            raise Refusal(400, "Replies are plain JSON. Leave out `alt` and `callback`.")
        return cls(parse_fields(query.get("fields") or "*"), query.get("prettyPrint", "").lower() in ("true", "1"))

    def response(self, reply: dict[str, Any]) -> Response:
        content = json.dumps(_selected(reply, self.paths), indent=2 if self.is_pretty else None)
        return Response(content, media_type="application/json")


def parse_fields(fields: str) -> list[FieldPath]:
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


def _named(name: str) -> dict[str, Any]:
    return {"$ref": name}


def _list(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _map(name: str) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": _named(name)}


_SCHEMAS = {
    "AnalyzeCommentRequest": {
        "comment": _named("TextEntry"),
        "requestedAttributes": _map("AttributeParameters"),
        "languages": _list(_TEXT),
        **dict.fromkeys(("spanAnnotations", "doNotStore", "dropUnsupportedAttributes"), _FLAG),
        **dict.fromkeys(("clientToken", "sessionId", "communityId"), _TEXT),
    },
    "TextEntry": {"text": _TEXT, "type": _TEXT},
    "AttributeParameters": {"scoreType": _TEXT, "scoreThreshold": _NUMBER},
    "AnalyzeCommentResponse": {
        "attributeScores": _map("AttributeScores"),
        "languages": _list(_TEXT),
        "clientToken": _TEXT,
    },
    "SuggestCommentScoreRequest": {
        "comment": _named("TextEntry"),
        "attributeScores": _map("AttributeScores"),
        "languages": _list(_TEXT),
        **dict.fromkeys(("clientToken", "sessionId", "communityId"), _TEXT),
    },
    "SuggestCommentScoreResponse": {"clientToken": _TEXT, "requestedLanguages": _list(_TEXT)},
    "AttributeScores": {"summaryScore": _named("Score"), "spanScores": _list(_named("SpanScore"))},
    "SpanScore": {"begin": _INTEGER, "end": _INTEGER, "score": _named("Score")},
    "Score": {"value": _NUMBER, "type": _TEXT},
}


def _method(name: str, message: str) -> dict[str, Any]:
    path = f"{VERSION}/comments:{name}"
    return {
        "id": f"commentanalyzer.comments.{name}",
        "path": path,
        "flatPath": path,
        "httpMethod": "POST",
        "parameters": {},
        "parameterOrder": [],
        "request": _named(f"{message}Request"),
        "response": _named(f"{message}Response"),
    }


def discovery_document(root: str) -> dict[str, Any]:
    methods = {name: _method(name, message) for name, message in _METHODS.items()}
    parameters = dict.fromkeys(("key", "alt", "callback", "fields", *UNUSED), _TEXT) | {"prettyPrint": _FLAG}
    return {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": f"commentanalyzer:{VERSION}",
        "name": "commentanalyzer",
        "version": VERSION,
        "title": "sinai-spans, in the protocol of Perspective API",
        "protocol": "rest",
        "rootUrl": root,
        "baseUrl": root,
        "servicePath": "",
        "basePath": "",
        "batchPath": BATCH_PATH.removeprefix("/"),
        "parameters": {name: kind | {"location": "query"} for name, kind in parameters.items()},
        "resources": {"comments": {"methods": methods}},
        "schemas": {name: {"id": name, "type": "object", "properties": fields} for name, fields in _SCHEMAS.items()},
    }
