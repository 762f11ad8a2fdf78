"""JSON replies, and refusals in the form that each route's clients expect."""

import json
import logging
import traceback
from typing import Any

from pydantic import BaseModel
from starlette.responses import Response

log = logging.getLogger(__name__)
PERSPECTIVE_PREFIX = "/v1alpha1/"
OPENAI_PATH = "/v1/moderations"
_PERSPECTIVE_ERROR = "type.googleapis.com/google.commentanalyzer.v1alpha1.Error"
_GOOGLE_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
}
_OPENAI_TYPES = {429: "rate_limit_error", 500: "server_error"}
_OPENAI_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Problem(BaseModel):
    code: int
    message: str
    status: str
    details: list[dict[str, Any]] = []


class Error(BaseModel):
    error: Problem


class OpenAIProblem(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class OpenAIError(BaseModel):
    error: OpenAIProblem


ERRORS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Error, "description": "Refused, with the cause"}}
OPENAI_ERRORS: dict[int | str, dict[str, Any]] = {"4XX": ERRORS["4XX"] | {"model": OpenAIError}}


def json_reply(value: object, status: int = 200) -> Response:
    """ASCII alone, which can spell a lone surrogate."""
    return Response(json.dumps(value), status, _HEADERS.get(status), "application/json")


class Refusal(Exception):
    """A request that gets an error, with the HTTP status `code`.

    OpenAI's clients are told the `field` of the body that is at fault. `kind` and `detail` are for Perspective's.
    """

    def __init__(
        self, code: int, message: str, kind: str = "INVALID_REQUEST", *, field: str | None = None, **detail: object
    ) -> None:
        self.code = code
        self.message = message
        self.field = field
        self.detail = {"@type": _PERSPECTIVE_ERROR, "errorType": kind, **detail}

    def reply(self, path: str) -> Response:
        """The error in OpenAI's form on OpenAI's route, and in Google's on every other."""
        error = self._for_openai() if path == OPENAI_PATH else self._for_google(path)
        return json_reply({"error": error}, self.code)

    def _for_openai(self) -> dict[str, object]:
        kind = _OPENAI_TYPES.get(self.code, "invalid_request_error")
        return {"message": self.message, "type": kind, "param": self.field, "code": _OPENAI_CODES.get(self.code)}

    def _for_google(self, path: str) -> dict[str, object]:
        status = _GOOGLE_STATUSES.get(self.code, "INVALID_ARGUMENT")
        error: dict[str, object] = {"code": self.code, "message": self.message, "status": status}
        if self.code == 400 and path.startswith(PERSPECTIVE_PREFIX):
            error["details"] = [self.detail]
        return error


def overloaded() -> Refusal:
    return Refusal(429, "The server is busy. Try again in a moment.")


def failed() -> Refusal:
    return Refusal(500, "The server failed. Its log says where.")


def log_failure(error: Exception) -> None:
    """An error's message may quote a comment, so only its kind and place are logged."""
    frames = traceback.extract_tb(error.__traceback__)
    places = "; ".join(f"{frame.name} ({frame.filename}:{frame.lineno})" for frame in frames)
    log.error("A request failed with %s, in %s", type(error).__name__, places)
