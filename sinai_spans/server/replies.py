"""JSON replies, and refusals in the one shape that every route shares with Perspective."""

import json
from typing import Any

from pydantic import BaseModel
from starlette.responses import Response

ERROR_TYPE = "type.googleapis.com/google.commentanalyzer.v1alpha1.Error"
PERSPECTIVE_PREFIX = "/v1alpha1/"
_STATUS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Problem(BaseModel):
    code: int
    message: str
    status: str
    details: list[dict[str, Any]] = []


class Error(BaseModel):
    error: Problem


ERRORS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Error, "description": "Refused, with the cause"}}


def json_reply(value: object, status: int = 200) -> Response:
    """ASCII alone, which can spell a lone surrogate."""
    return Response(json.dumps(value), status, _HEADERS.get(status), "application/json")


class Refusal(Exception):
    def __init__(self, code: int, message: str, kind: str = "INVALID_REQUEST", **detail: object) -> None:
        self.code, self.message, self.detail = code, message, {"@type": ERROR_TYPE, "errorType": kind, **detail}

    def reply(self, path: str) -> Response:
        error = {"code": self.code, "message": self.message, "status": _STATUS.get(self.code, "INVALID_ARGUMENT")}
        if self.code == 400 and path.startswith(PERSPECTIVE_PREFIX):
            error["details"] = [self.detail]
        return json_reply({"error": error}, self.code)


def overloaded() -> Refusal:
    return Refusal(429, "The server is busy. Try again in a moment.")
