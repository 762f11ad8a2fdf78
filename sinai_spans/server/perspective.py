"""Perspective API's protocol, so that its clients need only a new address.

Bodies are read as leniently as Google's front end reads them. Each method checks its request first, so that the
comments of a batch can be scored together.

TOXICITY and SEVERE_TOXICITY are on a scale that carries a decision, because Perspective's clients know nothing of a
verdict. They compare the score with a constant, most often 0.8 or 0.9.
"""

import re
from collections.abc import Callable
from itertools import accumulate
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import unquote

import numpy as np
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from sinai_spans.errors import excerpt
from sinai_spans.policy import Policy
from sinai_spans.server.google import Call, ReplyForm, batch_reply, discovery_document, read_batch
from sinai_spans.server.options import BATCH_PATH, NO_KEY, Access
from sinai_spans.server.replies import ERRORS, PERSPECTIVE_PREFIX, Refusal, failed, json_reply
from sinai_spans.server.service import Service, Submission, documented, off_loop, reported_scores, validate_body
from sinai_spans.spans import Detection
from sinai_spans.text.masking import Mask

ANALYZE = f"{PERSPECTIVE_PREFIX}comments:analyze"
SUGGEST = f"{PERSPECTIVE_PREFIX}comments:suggestscore"
_COMMENT = {"comment": {"text": "You idiot."}}
_ANALYZE_EXAMPLE = _COMMENT | {"requestedAttributes": {"TOXICITY": {}}, "spanAnnotations": True}
_SUGGEST_EXAMPLE = _COMMENT | {"attributeScores": {"TOXICITY": {"summaryScore": {"value": 1}}}}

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

_TOKEN = re.compile(
    r"""  "(?:[^"\\]++|\\.)*+"?               # a string, which stays as it is
        | '(?P<single>(?:[^'\\]++|\\.)*+)'?
        | (?P<name>[\w$]++)(?P<colon>\s*+:)?
        | (?P<comma>,)(?=\s*+[]}])""",
    re.VERBOSE | re.DOTALL,
)
_REQUOTED = {"\\'": "'", '"': '\\"'}
Languages = Annotated[
    list[str], Field(max_length=100), BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]

# The scaled value of a score of 0, at the threshold, and 1. Each band keeps a hundredth away from the
# constants, so that a client which rounds, or compares with `>`, still gets the same decision.
PASSED = (0.0, 0.78, 0.79)
FLAGGED = (0.81, 0.82, 1.0)
LISTED = (0.91, 0.92, 1.0)
SEVERE_THRESHOLD = 0.5  # more likely than not, whichever model gives the probability


def strict_json(text: str) -> str:
    """Google takes keys without quotes, strings in single quotes and a comma after the last item."""
    return _TOKEN.sub(_strict_token, text)


def _strict_token(token: re.Match[str]) -> str:
    if token["single"] is not None:
        return '"' + re.sub(r'\\.|"', lambda found: _REQUOTED.get(found[0], found[0]), token["single"]) + '"'
    if token["colon"]:
        return f'"{token["name"]}":'
    return "" if token["comma"] else token[0]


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
    languages: Languages = []
    span_annotations: bool = False
    drop_unsupported_attributes: bool = False
    client_token: str = ""
    community_id: Annotated[str, BeforeValidator(str)] = Field(
        "", description="The name of one of the server's policies. Any other gets the default."
    )
    do_not_store: bool = Field(False, description="Nothing is ever stored.")


class AttributeScores(_Message):
    """The suggested scores, which are not read."""


class SuggestCommentScoreRequest(_Message):
    comment: TextEntry = TextEntry()
    attribute_scores: dict[str, AttributeScores] = Field({}, max_length=100)
    languages: Languages = []
    client_token: str = ""


class Accepted(NamedTuple):
    """A call that has been checked: the comment to score, if there is one, and what then gives the reply."""

    posts: list[Submission]
    reply: Callable[[], Response]


def _analyze(call: Call, service: Service) -> Accepted:
    """Accepts `comments:analyze`, or raises a `Refusal` with Perspective's type of error."""
    form = ReplyForm(call)
    body = validate_body(call.body, AnalyzeCommentRequest, strict_json)
    _check_comment(body.comment)
    if not body.requested_attributes:
        raise Refusal(400, "Missing requested_attributes", "NO_REQUESTED_ATTRIBUTES")
    languages = [language for language in body.languages if language] or [service.languages[0]]
    wanted = _scorable(body, languages, service)
    post = Submission(body.comment.text, service.policy_or_default(body.community_id))

    def reply() -> Response:
        if post.detection is None:
            return failed().reply(PERSPECTIVE_PREFIX)
        attributes = {name: _attribute(name, post.detection, body, service, post.policy) for name in wanted}
        scores = {"attributeScores": _given(**attributes), "languages": languages}
        return form.response(scores | _given(clientToken=body.client_token))

    return Accepted([post], reply)


def _suggest_score(call: Call, service: Service) -> Accepted:
    """Checks `comments:suggestscore`. The suggestion itself is dropped."""
    form = ReplyForm(call)
    body = validate_body(call.body, SuggestCommentScoreRequest, strict_json)
    _check_comment(body.comment)
    if not body.attribute_scores:
        raise Refusal(400, "Missing attribute_scores")
    reply = _given(clientToken=body.client_token, requestedLanguages=body.languages)
    return Accepted([], lambda: form.response(reply))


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
    if label is None:
        summary = toxicity(detection, service.threshold(policy))
    elif label == "severe":
        summary = severe_toxicity(detection, policy, service.threshold(policy))
    else:
        summary = reported_scores(detection)[label]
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


METHODS = {ANALYZE: _analyze, SUGGEST: _suggest_score}


def perspective_routes(service: Service, access: Access) -> APIRouter:
    router = APIRouter(tags=["Perspective"], responses=ERRORS)
    description = discovery_document({"analyze": AnalyzeCommentRequest, "suggestscore": SuggestCommentScoreRequest})

    def accept(call: Call) -> Accepted:
        path = "/" + unquote(call.path)
        methods = [method for name, method in METHODS.items() if path.endswith(name)]  # after a proxy's prefix
        try:
            if not access.admits(call.headers, call.query):
                raise Refusal(401, NO_KEY)
            if not methods or call.method != b"POST":
                raise Refusal(404, f"A batch can only POST to {' or '.join(METHODS)}.")
            return methods[0](call, service)
        except Refusal as refusal:
            refused = refusal.reply(PERSPECTIVE_PREFIX)
            return Accepted([], lambda: refused)

    async def answer(calls: list[Call]) -> list[Response]:
        size = sum(len(call.body) + len(call.query) for call in calls)
        accepted = await off_loop(size, lambda: list(map(accept, calls)))
        await service.batcher.score([post for each in accepted for post in each.posts])
        return await off_loop(size, lambda: [each.reply() for each in accepted])

    @router.post(ANALYZE, openapi_extra=documented(AnalyzeCommentRequest, _ANALYZE_EXAMPLE))
    @router.post(SUGGEST, openapi_extra=documented(SuggestCommentScoreRequest, _SUGGEST_EXAMPLE))
    async def comments(request: Request) -> Response:
        """Perspective's request and reply. Offsets count UTF-16 units. A suggested score is accepted and dropped."""
        (reply,) = await answer([await _as_call(request)])
        return reply

    @router.post(BATCH_PATH)
    async def batch(request: Request) -> Response:
        """Up to 1,000 calls of the methods above, as `multipart/mixed`. Each call succeeds or fails by itself."""
        whole = await _as_call(request)
        calls = await off_loop(len(whole.body), lambda: read_batch(whole))
        replies = await answer(calls)
        return await off_loop(len(whole.body), lambda: batch_reply(zip(calls, replies, strict=True)))

    @router.get("/$discovery/rest")
    async def discovery(request: Request, version: Literal["v1alpha1"] = "v1alpha1") -> Response:
        """What `google-api-python-client` builds itself from."""
        # This is the server's address as the client sees it. A false header misleads only the client that sent it.
        scheme = request.headers.get("x-forwarded-proto", request.url.scheme).partition(",")[0]
        root = f"{scheme}://{request.url.netloc}{request.headers.get('x-forwarded-prefix', '').rstrip('/')}/"
        return json_reply(description | {"rootUrl": root, "baseUrl": root})

    return router


async def _as_call(request: Request) -> Call:
    scope = request.scope
    return Call(b"POST", scope["path"].encode(), scope["query_string"], dict(scope["headers"]), await request.body())


def severe_toxicity(detection: Detection, policy: Policy, threshold: float) -> float:
    """A value of 0.8 or more exactly where a flagged post reaches the threshold for `severe`.

    A threat is severe whether or not the model was taught so. The value never exceeds the post's TOXICITY.
    """
    score = max(detection.label_scores["severe"], detection.label_scores.get("threat", 0.0))
    own_threshold = policy.thresholds.get("severe", SEVERE_THRESHOLD)
    band = FLAGGED if score >= own_threshold else PASSED
    scaled = float(np.interp(score, (0.0, own_threshold, 1.0), band))
    return min(scaled, toxicity(detection, threshold))


def toxicity(detection: Detection, threshold: float) -> float:
    """A value of 0.8 or more exactly where the post is flagged, and of 0.9 or more for a blocked word or a slur.

    Among posts with the same decision, it keeps the order of the model's scores. `threshold` is the score that flags
    a post under the policy of `detection`.
    """
    if not detection.toxic:
        band = PASSED
    elif {"block", "slurs"} & set(detection.decided_by):
        band = LISTED
    else:
        band = FLAGGED
    return float(np.interp(detection.score, (0.0, threshold, 1.0), band))
