"""OpenAI's moderation protocol, so that its SDKs need only a new `base_url`."""

import uuid
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Discriminator, Field, Tag

from sinai_spans.policy import Policy
from sinai_spans.server.replies import OPENAI_ERRORS, OPENAI_PATH, Refusal
from sinai_spans.server.service import MAX_BATCH, Service, Text, documented, read_body, reported_scores
from sinai_spans.spans import Detection

HARASSMENT = "harassment"  # abuse of any kind but mere swearing
SELF_HARM = "self-harm"
# The label whose score stands for each other category. None marks a category that no model of ours measures.
LABELS = {
    "harassment/threatening": "threat",
    "hate": "identity_attack",
    "hate/threatening": None,
    "illicit": None,
    "illicit/violent": None,
    SELF_HARM: "self_harm",
    "self-harm/instructions": None,
    "self-harm/intent": None,
    "sexual": "sexual",
    "sexual/minors": None,
    "violence": "threat",
    "violence/graphic": None,
}
CATEGORIES = (HARASSMENT, *LABELS)
# These labels also score posts that are no abuse, so the threshold for abuse does not suit them.
TOPIC_THRESHOLDS = {"self_harm": 0.5, "sexual": 0.5}


class TextPart(BaseModel):
    type: Literal["text"]
    text: Text


def _form_of(given: object) -> str:
    if not isinstance(given, list):
        return "text"
    kinds = [part.get("type") for part in given if isinstance(part, dict)]
    if "image_url" in kinds:
        raise Refusal(400, "This server moderates text, and no images.", field="input")
    return "parts" if kinds else "texts"


_Texts = Annotated[list[Text], Field(min_length=1, max_length=MAX_BATCH), Tag("texts")]
_Parts = Annotated[list[TextPart], Field(min_length=1, max_length=MAX_BATCH), Tag("parts")]


class Moderation(BaseModel):
    """Each of several texts gets a result. Several parts make one post, which gets one result."""

    input: Annotated[Annotated[Text, Tag("text")] | _Texts | _Parts, Discriminator(_form_of)]
    model: str | None = Field(None, description="The name of one of the server's policies. Any other gets the default.")


def moderation_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["OpenAI"], responses=OPENAI_ERRORS)

    @router.post(OPENAI_PATH, openapi_extra=documented(Moderation, {"input": "You idiot."}))
    async def moderations(request: Request) -> Response:
        """OpenAI's request and reply. `flagged` is the site's decision, plus self-harm and less mere swearing."""
        body = await read_body(request, Moderation)
        policy = service.policy_or_default(body.model)
        items = [body.input] if isinstance(body.input, str) else body.input

        def reply(detections: list[Detection]) -> object:
            posts = [detections] if isinstance(items[0], TextPart) else [[detection] for detection in detections]
            results = [moderation_result(parts, policy, service.threshold(policy)) for parts in posts]
            return {"id": f"modr-{uuid.uuid4().hex}", "model": service.version, "results": results}

        return await service.answer([item if isinstance(item, str) else item.text for item in items], policy, reply)

    return router


def moderation_result(parts: Sequence[Detection], policy: Policy, threshold: float) -> dict[str, Any]:
    """OpenAI's result for one post, which is as bad as its worst part.

    `parts` were detected under `policy`, and `threshold` is the score that flags a post under it.
    """
    scores: dict[str, float] = {}
    found: set[str] = set()
    for part in parts:
        for category, score in _measured_scores(part).items():
            scores[category] = max(score, scores.get(category, 0.0))
        found |= _categories(part, policy, threshold)
    return {
        "flagged": bool(found),
        "categories": {category: category in found for category in CATEGORIES},
        "category_scores": {category: scores.get(category, 0.0) for category in CATEGORIES},
        "category_applied_input_types": {category: ["text"] if category in scores else [] for category in CATEGORIES},
    }


def _measured_scores(detection: Detection) -> dict[str, float]:
    label_scores = reported_scores(detection)
    scores = {HARASSMENT: _worst_but_swearing(detection) if _is_mere_swearing(detection) else detection.score}
    for category, label in LABELS.items():
        if label in label_scores:
            scores[category] = label_scores[label]
    return scores


def _worst_but_swearing(detection: Detection) -> float:
    return max((score for label, score in detection.label_scores.items() if label != "profanity"), default=0.0)


def _is_mere_swearing(detection: Detection) -> bool:
    """Whether profanity accounts for at least half of the post's score, and no other label does."""
    half = detection.score / 2
    return _worst_but_swearing(detection) < half <= detection.label_scores.get("profanity", 0.0)


def _categories(detection: Detection, policy: Policy, threshold: float) -> set[str]:
    """The categories that are true. Clients take any of them for a flag, and expect a flagged post to have one."""
    thresholds = TOPIC_THRESHOLDS | dict(policy.thresholds)
    label_scores = reported_scores(detection)
    reached = {label for label, score in label_scores.items() if score >= thresholds.get(label, threshold)}
    if not detection.toxic:
        return {SELF_HARM} if LABELS[SELF_HARM] in reached else set()
    marked = {span.label for span in detection.spans if span.label in label_scores}
    categories = {category for category, label in LABELS.items() if label in reached | marked}
    if _is_mere_swearing(detection):
        # OpenAI has no category for swearing. A site's own rule still has to flag the post, so it borrows one.
        has_rule = bool({"block", "every_swear_word"} & set(detection.decided_by) or reached & policy.thresholds.keys())
        return categories or ({HARASSMENT} if has_rule else set())
    if detection.score >= threshold or not categories:
        categories.add(HARASSMENT)
    return categories
