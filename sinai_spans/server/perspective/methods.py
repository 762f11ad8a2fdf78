"""Perspective's two methods. Each checks its request first, so that the comments of a batch can be scored together."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from sinai_spans.errors import excerpt
from sinai_spans.policy import Policy
from sinai_spans.server.perspective.messages import (
    AnalyzeCommentRequest,
    SuggestCommentScoreRequest,
    TextEntry,
    strict_json,
)
from sinai_spans.server.perspective.scale import toxicity
from sinai_spans.server.replies import Refusal
from sinai_spans.server.service import Service, validate_body
from sinai_spans.spans import Detection
from sinai_spans.text.masking import Mask

MAX_BYTES = 20_480
TOXICITY = "TOXICITY"
LABELS = {
    "SEVERE_TOXICITY": "severe",
    "INSULT": "insult",
    "PROFANITY": "profanity",
    "THREAT": "threat",
    "IDENTITY_ATTACK": "identity_attack",
    "SEXUALLY_EXPLICIT": "sexual",
}
Reply = dict[str, Any]


@dataclass(frozen=True)
class Accepted:
    """A request that has passed its checks: the comment to score, if there is one, and the reply to its detection."""

    texts: Sequence[str]
    policy: Policy
    reply: Callable[[Sequence[Detection]], Reply]


def analyze(content: bytes, service: Service) -> Accepted:
    """Accepts the body of `comments:analyze`, or raises a `Refusal` with Perspective's type of error."""
    body = validate_body(content, lambda _: AnalyzeCommentRequest, strict_json)
    _check_comment(body.comment)
    if not body.requested_attributes:
        raise Refusal(400, "Missing requested_attributes", "NO_REQUESTED_ATTRIBUTES")
    languages = [language for language in body.languages if language] or [service.languages[0]]
    wanted = _scorable(body, languages, service)
    policy = service.policy_or_default(body.community_id)

    def reply(detections: Sequence[Detection]) -> Reply:
        attributes = {}
        for name in wanted:
            attribute = _attribute(name, detections[0], body, service, policy)
            if attribute is not None:
                attributes[name] = attribute
        return {"attributeScores": attributes, "languages": languages} | _given(clientToken=body.client_token)

    return Accepted([body.comment.text] if wanted else [], policy, reply)


def suggest_score(content: bytes, service: Service) -> Accepted:
    """Checks the body of `comments:suggestscore`. The suggestion itself is dropped."""
    body = validate_body(content, lambda _: SuggestCommentScoreRequest, strict_json)
    _check_comment(body.comment)
    if not body.attribute_scores:
        raise Refusal(400, "Missing attribute_scores")
    reply = _given(clientToken=body.client_token, requestedLanguages=body.languages)
    return Accepted([], service.policy(None), lambda _: reply)


def _given(**fields: object) -> Reply:
    return {name: value for name, value in fields.items() if value}


def _check_comment(comment: TextEntry) -> None:
    if not comment.text:
        raise Refusal(400, "Comment must be non-empty.", "COMMENT_EMPTY")
    size = len(comment.text.encode("utf-8", "surrogatepass"))
    if size > MAX_BYTES:
        message = f"Comment text was too many bytes. Value ({size}) exceeded limit ({MAX_BYTES})."
        raise Refusal(400, message, "COMMENT_TOO_LONG")


def _unversioned(name: str) -> str:
    """`TOXICITY@6` names a version of Perspective's own model, which means nothing here."""
    return re.sub(r"@[0-9]+\Z", "", name)


def _scorable(body: AnalyzeCommentRequest, languages: list[str], service: Service) -> list[str]:
    """The requested attributes that the model scores. Perspective reports any other as an unsupported language."""
    known = [TOXICITY, *(name for name, label in LABELS.items() if label in service.scored_labels)]
    wanted = [name for name in body.requested_attributes if _unversioned(name) in known]
    refused = next((name for name in body.requested_attributes if name not in wanted), None)
    if refused is None or body.drop_unsupported_attributes:
        return wanted
    message = (
        f"Attribute {refused} does not support request languages: {', '.join(languages)}. "
        f"This model cannot score {excerpt(refused)}, only {', '.join(known)}."
    )
    detail = {"requestedLanguages": languages, "attribute": refused}
    raise Refusal(400, message, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", languageNotSupportedByAttributeError=detail)


def _attribute(
    name: str, detection: Detection, body: AnalyzeCommentRequest, service: Service, policy: Policy
) -> Reply | None:
    """One attribute's scores, or None if its summary is under the request's `scoreThreshold`."""
    least = body.requested_attributes[name].score_threshold
    label = LABELS.get(_unversioned(name))
    summary = toxicity(detection, service.threshold(policy)) if label is None else detection.label_scores[label]
    if summary < least:
        return None
    spans = [(0, len(detection.text), summary)]
    has_word_spans = label is None or label in service.detector.labels  # severity belongs to the whole comment
    if body.span_annotations and has_word_spans:
        of_label = Mask(labels=None if label is None else [label]).spans_to_hide(detection)
        spans = [(span.start, span.end, span.score) for span in of_label]
    utf16_offsets = [0, *accumulate(2 if character > "\uffff" else 1 for character in detection.text)]
    span_scores = [
        {"begin": utf16_offsets[start], "end": utf16_offsets[end], "score": _score(value)}
        for start, end, value in spans
        if value >= least
    ]
    return {"spanScores": span_scores, "summaryScore": _score(summary)}


def _score(value: float) -> Reply:
    return {"value": value, "type": "PROBABILITY"}
