"""JSON replies, refusals in the form that each route's clients expect, and Prometheus's counters of them.

No counter's label comes from a request's own words.
"""

import json
import logging
import os
import traceback
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from pydantic import BaseModel
from starlette.responses import Response

from sinai_spans.spans import Detection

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

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # where this variable is set, processes keep their counts in that folder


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
        error: dict[str, object]
        if path == OPENAI_PATH:
            kind = _OPENAI_TYPES.get(self.code, "invalid_request_error")
            error = {"message": self.message, "type": kind, "param": self.field, "code": _OPENAI_CODES.get(self.code)}
        else:
            status = _GOOGLE_STATUSES.get(self.code, "INVALID_ARGUMENT")
            error = {"code": self.code, "message": self.message, "status": status}
            if self.code == 400 and path.startswith(PERSPECTIVE_PREFIX):
                error["details"] = [self.detail]
        return json_reply({"error": error}, self.code)


def overloaded() -> Refusal:
    return Refusal(429, "The server is busy. Try again in a moment.")


def failed() -> Refusal:
    return Refusal(500, "The server failed. Its log says where.")


def log_failure(error: BaseException) -> None:
    """An error's message may quote a comment, so only its kind and place are logged."""
    frames = traceback.extract_tb(error.__traceback__)
    places = "; ".join(f"{frame.name} ({frame.filename}:{frame.lineno})" for frame in frames)
    log.error("A request failed with %s, in %s", type(error).__name__, places)


class Metrics:
    def __init__(self) -> None:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("sinai_spans_requests", "Requests answered", ["route", "status"], registry=registry)
        self.seconds = Histogram("sinai_spans_request_seconds", "Time to answer", ["route"], registry=registry)
        self.accepted = Gauge(
            "sinai_spans_requests_in_progress",
            "Accepted and not yet answered",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.posts = Counter("sinai_spans_posts", "Posts scored", registry=registry)
        self.flagged = Counter("sinai_spans_flagged_posts", "Posts flagged", registry=registry)
        self.batches = Counter("sinai_spans_batches", "Batches run", registry=registry)
        self._registry = registry
        if SHARED_FOLDER in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)

    def count_batch(self, detections: list[Detection]) -> None:
        self.batches.inc()
        self.posts.inc(len(detections))
        self.flagged.inc(sum(detection.toxic for detection in detections))

    def report(self) -> bytes:
        """With several workers, the sums over all of them."""
        return generate_latest(self._registry)
