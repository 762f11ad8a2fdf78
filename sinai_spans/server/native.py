"""Our own API, under /v1."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

import sinai_spans
from sinai_spans.errors import InputError
from sinai_spans.policy import Mode
from sinai_spans.server.replies import ERRORS, Refusal, json_reply
from sinai_spans.server.service import MAX_BATCH, Service, Text, documented, off_loop, read_body
from sinai_spans.spans import Detection, PolicyKey, Span
from sinai_spans.tables import writing
from sinai_spans.tables.rows import Cells
from sinai_spans.text.masking import Mask, Style


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    policy: str | None = Field(None, description="The name of one of the server's policies. Default: its unnamed one.")
    mode: Mode = "moderation"
    threshold: float | None = Field(None, ge=0, le=1, description="The score that flags a post. Default: the policy's.")


class One(_Options):
    text: Text


class Many(_Options):
    texts: list[Text] = Field(max_length=MAX_BATCH)


class _Hiding(_Options):
    style: Style = "character"
    replacement: str | None = Field(None, description="Another character or placeholder.")
    labels: list[str] | None = Field(None, max_length=100, description="Hide only spans with one of these labels.")


class MaskOne(One, _Hiding):
    pass


class MaskMany(Many, _Hiding):
    pass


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

    async def answer(body: One | Many, describe: Callable[[Detection], Cells]) -> Response:
        texts = [body.text] if isinstance(body, One) else body.texts
        policy = service.policy(body.policy).overridden(body.mode, body.threshold)
        found = await service.batcher.detect(texts, policy)

        def reply() -> Response:
            results = list(map(describe, found))
            return json_reply(results[0] if isinstance(body, One) else {"results": results})

        return await off_loop(sum(map(len, texts)), reply)

    @router.post("/detect", response_model=Result | Results, openapi_extra=documented(One | Many, example))
    async def detect(request: Request) -> Response:
        """Mark one `text`, or many `texts`."""
        body: Any = await read_body(request, lambda value: Many if "texts" in value else One)
        return await answer(body, writing.whole_json)

    @router.post(
        "/mask", response_model=MaskResult | MaskResults, openapi_extra=documented(MaskOne | MaskMany, example)
    )
    async def mask(request: Request) -> Response:
        """As `detect`, with the text's spans hidden in `masked`."""
        body: Any = await read_body(request, lambda value: MaskMany if "texts" in value else MaskOne)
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
