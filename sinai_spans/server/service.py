"""What the routes share: the policies, the reading of a JSON body, and the queue that leads to the detector.

The model is quicker on a whole batch than on its posts one by one, so a free thread takes all that is waiting, up to
a limit. Requests take turns at filling a batch, so a long list does not hold up a lone post. Requests with a long post
have a lane and a thread of their own. A request that is cancelled gives up its place, and the post in hand too.
"""

import asyncio
import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError
from starlette.requests import Request

from sinai_spans.detector import Detector
from sinai_spans.errors import excerpt
from sinai_spans.io.files import MAX_POST
from sinai_spans.policy import Policy
from sinai_spans.runtime.threads import Cancelled, is_wanted
from sinai_spans.server.guard import SMALL_BODY
from sinai_spans.server.options import Policies
from sinai_spans.server.replies import Metrics, Refusal, log_failure, overloaded
from sinai_spans.spans import Detection
from sinai_spans.tables import json

MAX_BATCH = 1000
MAX_BRACKETS = 2**21  # in one body: a list or an object costs far more memory than its bytes
LIST_LABELS = {"slurs": "identity_attack", "every_swear_word": "profanity"}
TAGGER_THRESHOLD = 0.5  # stands for the threshold of a model that has no post-level score
Body = TypeVar("Body", bound=BaseModel)
Result = TypeVar("Result")

LONG_POST = 8000  # characters
BATCH_POSTS = 256
BATCH_CHARACTERS = 32_000  # which bounds how long a lone post waits behind one batch
MAX_WAITING = 2**22  # characters in a lane, where a post counts as at least POST_COST
POST_COST = 256
Outcome = Detection | None  # None where the model failed on the post


class Submission(NamedTuple):
    """A post to score, and the policy that decides it."""

    text: str
    policy: Policy


@dataclass(eq=False)
class _Request:
    posts: Sequence[Submission]
    future: asyncio.Future[list[Outcome]]
    dealt: int = 0  # how many of its posts have gone into batches
    outcomes: dict[int, Outcome] = field(default_factory=dict)


class _Place(NamedTuple):
    """One post of one request."""

    request: _Request
    position: int

    @property
    def post(self) -> Submission:
        return self.request.posts[self.position]


class _Lane:
    def __init__(self, detector: Detector, metrics: Metrics, threads: int, batch_posts: int) -> None:
        self._detector = detector
        self._metrics = metrics
        self._batch_posts = batch_posts
        self._cost = 0  # of the requests that are not answered yet; only the event loop touches it
        self._changed = threading.Condition()  # guards the next four
        self._queue: deque[_Request] = deque()
        self._waiting_posts = 0
        self._free_threads = 0
        self._closed = False
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    async def score(self, posts: Sequence[Submission]) -> list[Outcome]:
        cost = sum(max(len(post.text), POST_COST) for post in posts)
        if cost > LONG_POST and self._cost and self._cost + cost > MAX_WAITING:
            raise overloaded()
        request = _Request(posts, asyncio.get_running_loop().create_future())
        self._cost += cost
        with self._changed:
            self._queue.append(request)
            self._waiting_posts += len(posts)
            self._changed.notify(min(len(posts), len(self._threads)))
        try:
            return await request.future
        finally:
            self._cost -= cost
            self._withdraw(request)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _withdraw(self, request: _Request) -> None:
        with self._changed:
            if request.dealt < len(request.posts):
                self._queue.remove(request)
                self._waiting_posts -= len(request.posts) - request.dealt

    def _work(self) -> None:
        for batch in iter(self._next_batch, []):
            by_policy: dict[Policy, list[_Place]] = defaultdict(list)
            for place in batch:
                by_policy[place.post.policy].append(place)
            for policy, places in by_policy.items():
                outcomes = self._detect(policy, places)
                loop = places[0].request.future.get_loop()
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(self._finish, places, outcomes)

    def _next_batch(self) -> list[_Place]:
        """Nothing waits for a batch to fill: the free threads share what is there. It is empty once the lane closes."""
        with self._changed:
            self._free_threads += 1
            self._changed.wait_for(lambda: self._queue or self._closed)
            share = math.ceil(self._waiting_posts / self._free_threads)
            self._free_threads -= 1
            batch: list[_Place] = []
            characters = 0
            while len(batch) < min(share, self._batch_posts) and characters < BATCH_CHARACTERS:
                request = self._queue.popleft()
                place = _Place(request, request.dealt)
                batch.append(place)
                characters += len(place.post.text)
                request.dealt += 1
                if request.dealt < len(request.posts):
                    self._queue.append(request)
            self._waiting_posts -= len(batch)
            if self._queue:
                self._changed.notify()
            return batch

    def _detect(self, policy: Policy, places: list[_Place]) -> list[Outcome]:
        """A batch that fails is halved until the post at fault stands alone, so that no other post fails with it."""
        is_wanted.set(lambda: not all(place.request.future.done() for place in places))
        try:
            texts = [place.post.text for place in places]
            return list(self._detector.with_policy(policy).detect_many(texts))
        except Cancelled:
            return [None] * len(places)
        except Exception as error:
            if len(places) == 1:
                log_failure(error)
                return [None]
        middle = len(places) // 2
        return self._detect(policy, places[:middle]) + self._detect(policy, places[middle:])

    def _finish(self, places: list[_Place], outcomes: list[Outcome]) -> None:
        detections = [outcome for outcome in outcomes if outcome is not None]
        self._metrics.batches.inc()
        self._metrics.posts.inc(len(detections))
        self._metrics.flagged.inc(sum(detection.toxic for detection in detections))
        for (request, position), outcome in zip(places, outcomes, strict=True):
            request.outcomes[position] = outcome
            if len(request.outcomes) == len(request.posts) and not request.future.done():
                request.future.set_result([request.outcomes[index] for index in range(len(request.posts))])


class Batcher:
    """Scores the posts of all requests on `threads` threads. `detector` must run on its caller's thread alone."""

    def __init__(self, detector: Detector, metrics: Metrics, threads: int) -> None:
        self._short = _Lane(detector, metrics, threads, BATCH_POSTS)
        self._long = _Lane(detector, metrics, threads=1, batch_posts=1)

    async def score(self, posts: Sequence[Submission]) -> list[Outcome]:
        """Each post's detection, or None where the model failed on it. Raises a `Refusal` if too much is waiting."""
        if not posts:
            return []
        has_long_post = any(len(post.text) > LONG_POST for post in posts)
        lane = self._long if has_long_post else self._short
        return await lane.score(posts)

    async def detect(self, texts: Sequence[str], policy: Policy) -> list[Detection]:
        """The detections of a request that is answered as a whole. Raises a `Refusal` that names a text that failed."""
        outcomes = await self.score([Submission(text, policy) for text in texts])
        detections = []
        for number, outcome in enumerate(outcomes, 1):
            if outcome is None:
                raise Refusal(500, f"The model failed on text {number} of {len(texts)}. The server's log says where.")
            detections.append(outcome)
        return detections

    def close(self) -> None:
        self._short.close()
        self._long.close()


@dataclass(frozen=True)
class Service:
    detector: Detector
    batcher: Batcher
    policies: Policies
    version: str
    model_identity: list[object]  # all that a post's scores depend on, apart from the policy
    languages: tuple[str, ...]
    scored_labels: tuple[str, ...]  # the keys of a detection's `label_scores`

    @property
    def policy_names(self) -> list[str]:
        return [name for name in self.policies if name is not None]

    def policy(self, name: str | None) -> Policy:
        """The policy that a request names, or the default for None. An unknown name raises a `Refusal`."""
        if name not in self.policies:
            names = ", ".join(self.policy_names)
            advice = f"Its policies are: {names}." if names else "Add it with --policy NAME=FILE."
            raise Refusal(400, f"The server has no policy named {excerpt(str(name))}. {advice}")
        return self.policies[name]

    def policy_or_default(self, name: str | None) -> Policy:
        """For the protocols whose clients send names of their own, such as that of an OpenAI model."""
        return self.policies.get(name, self.policies[None])

    def threshold(self, policy: Policy) -> float:
        """The score that flags a post under `policy`, unless a list or a label's threshold decides otherwise."""
        own = self.detector.threshold
        return policy.threshold_or(TAGGER_THRESHOLD if own is None else own)


def reported_scores(detection: Detection) -> dict[str, float]:
    """The `label_scores` for clients that see no reasons. A word from one of the package's lists scores 1."""
    return detection.label_scores | {label: 1.0 for key, label in LIST_LABELS.items() if key in detection.decided_by}


def _within_limit(text: str) -> str:
    """Pydantic's own `max_length` refuses a lone surrogate."""
    if len(text) > MAX_POST:
        raise ValueError(f"a post has {MAX_POST:,} characters at most")
    return text


Text = Annotated[str, AfterValidator(_within_limit), Field(json_schema_extra={"maxLength": MAX_POST})]


async def off_loop(size: int, work: Callable[[], Result]) -> Result:
    """Do work on `size` bytes in a thread, so that the event loop stays free. Small work is quicker done at once."""
    return await asyncio.to_thread(work) if size > SMALL_BODY else work()


async def read_body(request: Request, choose: Callable[[dict[str, Any]], type[Body]]) -> Body:
    """The body is JSON whatever its Content-Type says, since many of Perspective's users send none."""
    body = await request.body()
    return await off_loop(len(body), lambda: validate_body(body, choose))


def validate_body(
    body: bytes, choose: Callable[[dict[str, Any]], type[Body]], repair: Callable[[str], str] = str
) -> Body:
    """`choose` gives the model that the body must fit. `repair` gets a try at a body that is not strict JSON."""
    if sum(map(body.count, (b"[", b"{"))) > MAX_BRACKETS:
        raise Refusal(413, "The body holds too many lists and objects. Send less at a time.")
    try:
        value = _parse(body.decode("utf-8-sig"), repair)
    except UnicodeDecodeError:
        raise Refusal(400, "The body is not UTF-8.") from None
    except ValueError as error:
        raise Refusal(400, f"Cannot read the body: {error}.") from None
    if not isinstance(value, dict):
        raise Refusal(400, "The body must be a JSON object.")
    try:
        return choose(value).model_validate(value)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = excerpt(".".join(map(str, problem["loc"])))
        cause = problem["msg"].removeprefix("Value error, ")
        field = str(problem["loc"][0]) if problem["loc"] else None
        raise Refusal(400, f"The field {place}: {cause}.", field=field) from None


def _parse(text: str, repair: Callable[[str], str]) -> Any:
    try:
        return json.parse_json(text)
    except ValueError:
        return json.parse_json(repair(text))


def documented(body: Any, example: dict[str, Any]) -> dict[str, Any]:
    """A route's `openapi_extra` for a body that it reads itself."""
    schema = TypeAdapter(body).json_schema()
    content = {"schema": _inlined(schema, schema.pop("$defs", {})), "example": example}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def _inlined(node: Any, named: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_inlined(item, named) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inlined(named[node["$ref"].rpartition("/")[2]], named)
    return {key: _inlined(item, named) for key, item in node.items()}
