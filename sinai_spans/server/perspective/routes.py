"""The addresses of Perspective's methods, of their batches and of the discovery document."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal
from urllib.parse import parse_qsl, unquote

from fastapi import APIRouter, Request, Response

from sinai_spans.server.access import BATCH_PATH, NO_KEY, Access
from sinai_spans.server.batcher import Outcome, Submission
from sinai_spans.server.perspective import methods
from sinai_spans.server.perspective.batch import Call, batch_reply, read_batch
from sinai_spans.server.perspective.discovery import discovery_document
from sinai_spans.server.perspective.messages import AnalyzeCommentRequest, SuggestCommentScoreRequest
from sinai_spans.server.perspective.methods import Accepted
from sinai_spans.server.perspective.parameters import ReplyForm
from sinai_spans.server.replies import ERRORS, PERSPECTIVE_PREFIX, Refusal, failed, json_reply
from sinai_spans.server.service import Service, documented, off_loop

ANALYZE = f"{PERSPECTIVE_PREFIX}comments:analyze"
SUGGEST = f"{PERSPECTIVE_PREFIX}comments:suggestscore"
Method = Callable[[bytes, Service], Accepted]
METHODS: dict[str, Method] = {ANALYZE: methods.analyze, SUGGEST: methods.suggest_score}
_COMMENT = {"comment": {"text": "You idiot."}}
_ANALYZE_EXAMPLE = _COMMENT | {"requestedAttributes": {"TOXICITY": {}}, "spanAnnotations": True}
_SUGGEST_EXAMPLE = _COMMENT | {"attributeScores": {"TOXICITY": {"summaryScore": {"value": 1}}}}
_Checked = tuple[Accepted, ReplyForm] | Refusal


def perspective_routes(service: Service, access: Access) -> APIRouter:
    router = APIRouter(tags=["Perspective"], responses=ERRORS)

    async def answer(request: Request, method: Method) -> Response:
        form = ReplyForm.of(request.query_params)
        body = await request.body()
        accepted = await off_loop(len(body), lambda: method(body, service))
        detections = await service.batcher.detect(accepted.texts, accepted.policy)
        return form.response(accepted.reply(detections))

    @router.post(ANALYZE, openapi_extra=documented(AnalyzeCommentRequest, _ANALYZE_EXAMPLE))
    async def analyze(request: Request) -> Response:
        """Perspective's request and reply. Offsets count UTF-16 units."""
        return await answer(request, methods.analyze)

    @router.post(SUGGEST, openapi_extra=documented(SuggestCommentScoreRequest, _SUGGEST_EXAMPLE))
    async def suggestscore(request: Request) -> Response:
        """Accepted so that clients keep working. It stores nothing and teaches nothing."""
        return await answer(request, methods.suggest_score)

    @router.post(BATCH_PATH)
    async def batch(request: Request) -> Response:
        """Up to 1,000 calls of the methods above, as `multipart/mixed`. Each call succeeds or fails by itself."""
        body = await request.body()
        headers = dict(request.scope["headers"])
        calls = await off_loop(len(body), lambda: read_batch(headers.get(b"content-type", b""), body))
        calls = [_within(call, headers, request.scope["query_string"]) for call in calls]
        checked = await off_loop(len(body), lambda: [_check(call, service, access) for call in calls])
        accepted = [each[0] for each in checked if not isinstance(each, Refusal)]
        posts = [Submission(text, each.policy) for each in accepted for text in each.texts]
        outcomes = await service.batcher.score(posts)
        return await off_loop(len(body), lambda: batch_reply(zip(calls, _replies(checked, outcomes), strict=True)))

    @router.get("/$discovery/rest")
    async def discovery(request: Request, version: Literal["v1alpha1"] = "v1alpha1") -> Response:
        """What `google-api-python-client` builds itself from."""
        return json_reply(discovery_document(_public_root(request)))

    return router


def _public_root(request: Request) -> str:
    """The server's address as the client sees it. A false header misleads only the client that sent it."""
    scheme = request.headers.get("x-forwarded-proto", request.url.scheme).partition(",")[0]
    return f"{scheme}://{request.url.netloc}{request.headers.get('x-forwarded-prefix', '').rstrip('/')}/"


def _within(call: Call, headers: dict[bytes, bytes], query: bytes) -> Call:
    """The batch's own headers and parameters count for each call that does not give others."""
    return replace(call, headers=headers | call.headers, query=query + b"&" + call.query)


def _check(call: Call, service: Service, access: Access) -> _Checked:
    path = "/" + unquote(call.path)
    method = next((method for name, method in METHODS.items() if path.endswith(name)), None)  # after a proxy's prefix
    if not access.admits(call.headers, call.query):
        return Refusal(401, NO_KEY)
    if method is None or call.method != b"POST":
        return Refusal(404, f"A batch can only POST to {' or '.join(METHODS)}.")
    try:
        return method(call.body, service), ReplyForm.of(dict(parse_qsl(call.query.decode("latin-1"))))
    except Refusal as refusal:
        return refusal


def _replies(checked: Sequence[_Checked], outcomes: Sequence[Outcome]) -> list[Response]:
    """`outcomes` holds those of all the accepted calls' comments, in order."""
    replies = []
    remaining = iter(outcomes)
    for each in checked:
        if isinstance(each, Refusal):
            replies.append(each.reply(PERSPECTIVE_PREFIX))
            continue
        accepted, form = each
        own_outcomes = islice(remaining, len(accepted.texts))
        detections = [outcome for outcome in own_outcomes if outcome is not None]
        if len(detections) == len(accepted.texts):
            replies.append(form.response(accepted.reply(detections)))
        else:
            replies.append(failed().reply(PERSPECTIVE_PREFIX))
    return replies
