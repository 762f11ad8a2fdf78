"""Perspective API's `comments:analyze`."""

import re
from itertools import accumulate
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from sinai_spans.errors import excerpt
from sinai_spans.server.discovery import ANALYZE_PATH, discovery_document
from sinai_spans.server.replies import ERRORS, Refusal, json_reply
from sinai_spans.server.service import Service, documented, read_body
from sinai_spans.spans import Detection

MAX_BYTES = 20_480
TOXICITY = "TOXICITY"
LABELS = {"INSULT": "insult", "PROFANITY": "profanity", "THREAT": "threat", "IDENTITY_ATTACK": "identity_attack"}
_EXAMPLE = {"comment": {"text": "You idiot."}, "requestedAttributes": {TOXICITY: {}}, "spanAnnotations": True}


class _Message(BaseModel):
    """As in Google's APIs, names may be in snake case, and null stands for absent."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item for key, item in value.items() if item is not None}
        return {} if value is None else value


class TextEntry(_Message):
    text: str = ""
    type: Literal["PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"] = "PLAIN_TEXT"


class AttributeParameters(_Message):
    score_type: Literal["PROBABILITY", "SCORE_TYPE_UNSPECIFIED"] = "PROBABILITY"
    score_threshold: float = Field(0.0, allow_inf_nan=False)


class AnalyzeCommentRequest(_Message):
    comment: TextEntry = TextEntry()
    requested_attributes: dict[str, AttributeParameters] = Field({}, max_length=100)
    languages: Annotated[
        list[str], Field(max_length=100), BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
    ] = []
    span_annotations: bool = False
    drop_unsupported_attributes: bool = False
    client_token: str = ""
    do_not_store: bool = Field(False, description="Nothing is ever stored.")


def perspective_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["Perspective"], responses=ERRORS)
    has_scores = service.detector.threshold is not None
    known = [TOXICITY, *(name for name, label in LABELS.items() if has_scores and label in service.detector.labels)]

    @router.post(f"/{ANALYZE_PATH}", openapi_extra=documented(AnalyzeCommentRequest, _EXAMPLE))
    async def analyze(request: Request) -> Response:
        """Perspective's request and reply. Offsets count UTF-16 units."""
        body = await read_body(request, lambda _: AnalyzeCommentRequest)
        _check(body)
        languages = [language for language in body.languages if language] or [service.language]
        wanted = _scorable(body, languages, known, service.language)
        reply: dict[str, Any] = {"attributeScores": {}, "languages": languages}
        if wanted:
            (found,) = await service.batcher.detect([body.comment.text])
            scores = {name: _attribute(name, found, body) for name in wanted}
            reply["attributeScores"] = {name: score for name, score in scores.items() if score}
        return json_reply(reply | ({"clientToken": body.client_token} if body.client_token else {}))

    @router.get("/$discovery/rest")
    async def discovery(request: Request, version: Literal["v1alpha1"] = "v1alpha1") -> Response:
        """What `google-api-python-client` builds itself from."""
        return json_reply(discovery_document(str(request.base_url)))

    return router


def _check(body: AnalyzeCommentRequest) -> None:
    if not body.comment.text:
        raise Refusal(400, "Comment must be non-empty.", "COMMENT_EMPTY")
    if (size := len(body.comment.text.encode("utf-8", "surrogatepass"))) > MAX_BYTES:
        message = f"Comment text was too many bytes. Value ({size}) exceeded limit ({MAX_BYTES})."
        raise Refusal(400, message, "COMMENT_TOO_LONG")
    if not body.requested_attributes:
        raise Refusal(400, "Missing requested_attributes", "NO_REQUESTED_ATTRIBUTES")


def _scorable(body: AnalyzeCommentRequest, languages: list[str], known: list[str], own: str) -> list[str]:
    foreign = [language for language in languages if re.split("[-_]", language.lower())[0] != own]
    wanted = [name for name in body.requested_attributes if name in known and not foreign]
    refused = next((name for name in body.requested_attributes if name not in wanted), None)
    if refused is None or body.drop_unsupported_attributes:
        return wanted
    message = f"Attribute {refused} does not support request languages: {', '.join(foreign or languages)}"
    if refused not in known:
        message += f". This model cannot score {excerpt(refused)}, only {', '.join(known)}."
    detail = {"requestedLanguages": languages, "attribute": refused}
    raise Refusal(400, message, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", languageNotSupportedByAttributeError=detail)


def _attribute(name: str, found: Detection, body: AnalyzeCommentRequest) -> dict[str, Any] | None:
    least = body.requested_attributes[name].score_threshold
    summary = found.score if name == TOXICITY else found.label_scores[LABELS[name]]
    if summary < least:
        return None
    spans = [(0, len(found.text), summary)]
    if body.span_annotations:
        spans = [
            (span.start, span.end, span.score) for span in found.spans if name == TOXICITY or span.label == LABELS[name]
        ]
    units = [0, *accumulate(1 + (character > "\uffff") for character in found.text)]
    scored = [{"begin": units[a], "end": units[b], "score": _score(value)} for a, b, value in spans if value >= least]
    return {"spanScores": scored, "summaryScore": _score(summary)}


def _score(value: float) -> dict[str, Any]:
    return {"value": value, "type": "PROBABILITY"}
