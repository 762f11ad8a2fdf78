"""Our own API, under /v1."""

import hashlib
import json
from collections.abc import Callable
from typing import Self

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

import sinai_spans
from sinai_spans.errors import InputError
from sinai_spans.policy import Mode
from sinai_spans.server.replies import ERRORS, Refusal
from sinai_spans.server.service import MAX_BATCH, Service, Text, documented, read_body
from sinai_spans.spans import Detection, PolicyKey, Span
from sinai_spans.tables import writing
from sinai_spans.tables.rows import Cells
from sinai_spans.text.masking import Mask, Style


class Detect(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, json_schema_extra={"oneOf": [{"required": ["text"]}, {"required": ["texts"]}]}
    )

    text: Text = ""
    texts: list[Text] = Field([], max_length=MAX_BATCH)
    policy: str | None = Field(None, description="The name of one of the server's policies. Default: its unnamed one.")
    mode: Mode = "moderation"
    threshold: float | None = Field(None, ge=0, le=1, description="The score that flags a post. Default: the policy's.")

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if len(self.model_fields_set & {"text", "texts"}) != 1:
            raise ValueError("it needs either 'text' or 'texts'")
        return self


class Masking(Detect):
    style: Style = "character"
    replacement: str | None = Field(None, description="Another character or placeholder.")
    labels: list[str] | None = Field(None, max_length=100, description="Hide only spans with one of these labels.")


class Result(BaseModel):
    """Offsets count code points, and an end is exclusive."""

    text: str
    toxic: bool
    score: float
    spans: list[Span]
    label_scores: dict[str, float] = {}
    decided_by: list[PolicyKey] = Field([], description="The keys of the policy that had a say.")
    reasons: list[str] = Field([], description="Their entries and thresholds, such as `block: scrub`.")


class Results(BaseModel):
    results: list[Result]


class MaskResult(Result):
    masked: str


class MaskResults(BaseModel):
    results: list[MaskResult]


class About(BaseModel):
    version: str
    language: str = Field(description="The first of `languages`.")
    languages: list[str]
    labels: list[str]
    has_post_score: bool = Field(description="Without one, the model only marks words, and `score` is the best word's.")
    threshold: float | None
    policies: list[str] = Field(description="The names that a request may give as `policy`.")
    fingerprint: str = Field(description="Changes with the model, the policy and the release, as scores may.")


def native_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["Native"], responses=ERRORS)
    example = {"text": "You idiot."}

    async def answer(body: Detect, describe: Callable[[Detection], Cells]) -> Response:
        policy = service.policy(body.policy).overridden(body.mode, body.threshold)
        if "text" in body.model_fields_set:
            return await service.answer([body.text], policy, lambda found: describe(found[0]))
        return await service.answer(body.texts, policy, lambda found: {"results": list(map(describe, found))})

    @router.post("/detect", response_model=Result | Results, openapi_extra=documented(Detect, example))
    async def detect(request: Request) -> Response:
        """Mark one `text`, or many `texts`."""
        return await answer(await read_body(request, Detect), writing.whole_json)

    @router.post("/mask", response_model=MaskResult | MaskResults, openapi_extra=documented(Masking, example))
    async def mask(request: Request) -> Response:
        """As `detect`, with the text's spans hidden in `masked`."""
        body = await read_body(request, Masking)
        try:
            hiding = Mask(body.style, body.replacement, body.labels)
            hiding.check_labels(service.detector.labels)
        except InputError as error:
            raise Refusal(400, str(error)) from None
        return await answer(body, lambda found: {"masked": hiding.apply(found)} | writing.whole_json(found))

    @router.get("/model")
    async def model(policy: str | None = None) -> About:
        """The model's languages and labels, and the score that flags a post under a policy."""
        chosen = service.policy(policy)
        detector = service.detector
        identity = json.dumps([sinai_spans.__version__, service.model_identity, chosen.identity()])
        return About(
            version=service.version,
            language=service.languages[0],
            languages=list(service.languages),
            labels=list(detector.labels),
            has_post_score=detector.threshold is not None,
            threshold=detector.threshold if chosen.threshold is None else chosen.threshold,
            policies=service.policy_names,
            fingerprint=hashlib.sha256(identity.encode()).hexdigest()[:16],
        )

    return router
