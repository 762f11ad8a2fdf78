"""The parameters that every Google API takes in its address."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from starlette.responses import Response

from sinai_spans.errors import excerpt
from sinai_spans.server.replies import Refusal

# These concern Google's accounts, quotas and uploads, and change nothing here.
UNUSED = ("$.xgafv", "access_token", "oauth_token", "quotaUser", "uploadType", "upload_protocol", "userIp")
MAX_FIELDS = 1000  # characters
FieldPath = tuple[str, ...]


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
