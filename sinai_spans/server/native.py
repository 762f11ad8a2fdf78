"""Our own API, under /v1."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from sinai_spans.errors import InputError
from sinai_spans.io.limits import MAX_POST
from sinai_spans.policy import Mode
from sinai_spans.server.replies import ERRORS, Refusal, json_reply
from sinai_spans.server.service import MAX_BATCH, Service, documented, off_loop, read_body
from sinai_spans.spans import Detection, PolicyKey, Span
from sinai_spans.tables import detections
from sinai_spans.tables.rows import Cells
from sinai_spans.text.masking import Mask, Style


def _within_limit(text: str) -> str:
    """Pydantic's own `max_length` refuses a lone surrogate."""
    if len(text) > MAX_POST:
        raise ValueError(f"a post has {MAX_POST:,} characters at most")
    return text


Text = Annotated[str, AfterValidator(_within_limit), Field(json_schema_extra={"maxLength": MAX_POST})]


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    mode: Mode = "moderation"
    threshold: float | None = Field(None, ge=0, le=1, description="The score that flags a post. Default: the model's.")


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
    decided_by: list[PolicyKey] = []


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
    threshold: float | None


def native_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["Native"], responses=ERRORS)
    example = {"text": "You idiot."}

    async def answer(body: One | Many, describe: Callable[[Detection], Cells]) -> Response:
        texts = [body.text] if isinstance(body, One) else body.texts
        found = await service.batcher.detect(texts, body.mode, body.threshold)

        def reply() -> Response:
            results = list(map(describe, found))
            return json_reply(results[0] if isinstance(body, One) else {"results": results})

        return await off_loop(sum(map(len, texts)), reply)

    @router.post("/detect", response_model=Result | Results, openapi_extra=documented(One | Many, example))
    async def detect(request: Request) -> Response:
        """Mark one `text`, or many `texts`."""
        body: Any = await read_body(request, lambda value: Many if "texts" in value else One)
        return await answer(body, detections.whole)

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
        return await answer(body, lambda found: {"masked": hiding.apply(found)} | detections.whole(found))

    @router.get("/model")
    async def model() -> About:
        """The model's languages and labels, and the score that flags a post by default."""
        detector = service.detector
        return About(
            version=service.version,
            language=service.languages[0],
            languages=list(service.languages),
            labels=list(detector.labels),
            threshold=detector.threshold if detector.policy.threshold is None else detector.policy.threshold,
        )

    return router
