"""Perspective's two methods. Each checks its request first, so that the comments of a batch can be scored together."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from sinai_spans.errors import excerpt
from sinai_spans.server.perspective.messages import (
    AnalyzeCommentRequest,
    SuggestCommentScoreRequest,
    TextEntry,
    strict_json,
)
from sinai_spans.server.replies import Refusal
from sinai_spans.server.service import Service, validate_body
from sinai_spans.spans import Detection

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
    reply: Callable[[Sequence[Detection]], Reply]


def analyze(content: bytes, service: Service) -> Accepted:
    body = validate_body(content, lambda _: AnalyzeCommentRequest, strict_json)
    _check_comment(body.comment)
    if not body.requested_attributes:
        raise Refusal(400, "Missing requested_attributes", "NO_REQUESTED_ATTRIBUTES")
    languages = [language for language in body.languages if language] or [service.languages[0]]
    wanted = _scorable(body, languages, service)

    def reply(found: Sequence[Detection]) -> Reply:
        scores = {name: _attribute(name, found[0], body, service.detector.labels) for name in wanted}
        kept = {name: score for name, score in scores.items() if score}
        return {"attributeScores": kept, "languages": languages} | _given(clientToken=body.client_token)

    return Accepted([body.comment.text] if wanted else [], reply)


def suggest_score(content: bytes, _: Service) -> Accepted:
    """The suggestion is checked and then dropped."""
    body = validate_body(content, lambda _: SuggestCommentScoreRequest, strict_json)
    _check_comment(body.comment)
    if not body.attribute_scores:
        raise Refusal(400, "Missing attribute_scores")
    return Accepted([], lambda _: _given(clientToken=body.client_token, requestedLanguages=body.languages))


def _given(**fields: object) -> Reply:
    return {name: value for name, value in fields.items() if value}


def _check_comment(comment: TextEntry) -> None:
    if not comment.text:
        raise Refusal(400, "Comment must be non-empty.", "COMMENT_EMPTY")
    if (size := len(comment.text.encode("utf-8", "surrogatepass"))) > MAX_BYTES:
        message = f"Comment text was too many bytes. Value ({size}) exceeded limit ({MAX_BYTES})."
        raise Refusal(400, message, "COMMENT_TOO_LONG")


def _unversioned(name: str) -> str:
    """`TOXICITY@6` names a version of Perspective's own model, which means nothing here."""
    return re.sub(r"@[0-9]+\Z", "", name)


def _scorable(body: AnalyzeCommentRequest, languages: list[str], service: Service) -> list[str]:
    known = [TOXICITY, *(name for name, label in LABELS.items() if label in service.scored_labels)]
    foreign = [language for language in languages if re.split("[-_]", language.lower())[0] not in service.languages]
    wanted = [name for name in body.requested_attributes if _unversioned(name) in known and not foreign]
    refused = next((name for name in body.requested_attributes if name not in wanted), None)
    if refused is None or body.drop_unsupported_attributes:
        return wanted
    message = f"Attribute {refused} does not support request languages: {', '.join(foreign or languages)}"
    if _unversioned(refused) not in known:
        message += f". This model cannot score {excerpt(refused)}, only {', '.join(known)}."
    detail = {"requestedLanguages": languages, "attribute": refused}
    raise Refusal(400, message, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", languageNotSupportedByAttributeError=detail)


def _attribute(name: str, found: Detection, body: AnalyzeCommentRequest, span_labels: Sequence[str]) -> Reply | None:
    least, label = body.requested_attributes[name].score_threshold, LABELS.get(_unversioned(name))
    summary = found.score if label is None else found.label_scores[label]
    if summary < least:
        return None
    spans = [(0, len(found.text), summary)]
    if body.span_annotations and label in (None, *span_labels):  # severity belongs to the whole comment
        spans = [(span.start, span.end, span.score) for span in found.spans if label in (None, span.label)]
    units = [0, *accumulate(1 + (character > "\uffff") for character in found.text)]
    scored = [{"begin": units[a], "end": units[b], "score": _score(value)} for a, b, value in spans if value >= least]
    return {"spanScores": scored, "summaryScore": _score(summary)}


def _score(value: float) -> Reply:
    return {"value": value, "type": "PROBABILITY"}
