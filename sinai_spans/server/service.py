"""What the routes share: the policies, the reading of a JSON body, and the queue that leads to the detector.

The model is quicker on a whole batch than on its posts one by one, so a free thread takes all that is waiting, up to
a limit. Requests take turns at filling a batch, so a long list does not hold up a lone post. Requests with a long post
have a lane and a thread of their own. A request that is cancelled gives up its place, and the post in hand too.
"""

import asyncio
import math
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from sinai_spans.detector import Detector, open_detector
from sinai_spans.errors import InputError, excerpt
from sinai_spans.families.loading import read_own_config
from sinai_spans.io.files import MAX_POST
from sinai_spans.policy import Policy
from sinai_spans.runtime.threads import Cancelled, is_wanted
from sinai_spans.server.guard import SMALL_BODY
from sinai_spans.server.options import ServerOptions
from sinai_spans.server.replies import Metrics, Refusal, json_reply, log_failure, overloaded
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


@dataclass
class Submission:
    """A post to score, and the policy that decides it. Its `detection` stays None if the model fails on it."""

    text: str
    policy: Policy
    detection: Detection | None = None
    done: asyncio.Event = field(default_factory=asyncio.Event)  # it is scored, or no longer wanted


class _Lane:
    """The event loop keeps the queue and deals the batches. Only `_detect` and `_detect_alike` run on the threads."""

    def __init__(self, detector: Detector, metrics: Metrics, threads: int, batch_posts: int) -> None:
        self._detector = detector
        self._metrics = metrics
        self._batch_posts = batch_posts
        self._pool = ThreadPoolExecutor(threads)
        self._free_threads = threads
        self._cost = 0  # of the requests that are not answered yet
        self._waiting: OrderedDict[object, deque[Submission]] = OrderedDict()  # by request, in the order of their turns

    async def score(self, posts: Sequence[Submission]) -> None:
        cost = sum(max(len(post.text), POST_COST) for post in posts)
        if cost > LONG_POST and self._cost and self._cost + cost > MAX_WAITING:
            raise overloaded()
        request = object()
        self._cost += cost
        self._waiting[request] = deque(posts)
        try:
            self._start_batches()
            for post in posts:
                await post.done.wait()
        finally:
            self._cost -= cost
            self._waiting.pop(request, None)
            for post in posts:
                post.done.set()

    def _start_batches(self) -> None:
        while self._waiting and self._free_threads:
            batch = self._take_batch()
            self._free_threads -= 1
            running = asyncio.get_running_loop().run_in_executor(self._pool, self._detect, batch)
            running.add_done_callback(partial(self._finish, batch))

    def _take_batch(self) -> list[Submission]:
        """Nothing waits for a batch to fill: the free threads share what is there."""
        share = math.ceil(sum(map(len, self._waiting.values())) / self._free_threads)
        batch: list[Submission] = []
        characters = 0
        while len(batch) < min(share, self._batch_posts) and characters < BATCH_CHARACTERS:
            request, posts = self._waiting.popitem(last=False)
            batch.append(posts.popleft())
            characters += len(batch[-1].text)
            if posts:
                self._waiting[request] = posts
        return batch

    def _finish(self, batch: list[Submission], _: object) -> None:
        self._free_threads += 1
        self._start_batches()
        for post in batch:
            post.done.set()

    def _detect(self, batch: list[Submission]) -> None:
        by_policy: dict[Policy, list[Submission]] = defaultdict(list)
        for post in batch:
            by_policy[post.policy].append(post)
        for posts in by_policy.values():
            self._detect_alike(posts)
            self._metrics.count_batch([post.detection for post in posts if post.detection])

    def _detect_alike(self, posts: list[Submission]) -> None:
        """A batch that fails is halved until the post at fault stands alone, so that no other post fails with it."""
        is_wanted.set(lambda: not all(post.done.is_set() for post in posts))
        try:
            detections = self._detector.with_policy(posts[0].policy).detect_many([post.text for post in posts])
            for post, detection in zip(posts, detections, strict=True):
                post.detection = detection
        except Cancelled:
            pass
        except BaseException as error:  # A panic in the tokenizer is no `Exception`, and may quote the post.
            if len(posts) == 1:
                log_failure(error)
            else:
                self._detect_alike(posts[: len(posts) // 2])
                self._detect_alike(posts[len(posts) // 2 :])


class Batcher:
    """Scores the posts of all requests on `threads` threads. `detector` must run on its caller's thread alone."""

    def __init__(self, detector: Detector, metrics: Metrics, threads: int) -> None:
        self._short = _Lane(detector, metrics, threads, BATCH_POSTS)
        self._long = _Lane(detector, metrics, threads=1, batch_posts=1)

    async def score(self, posts: Sequence[Submission]) -> None:
        """Give each post its detection. Raises a `Refusal` if too much is waiting."""
        if any(len(post.text) > LONG_POST for post in posts):
            await self._long.score(posts)
        elif posts:
            await self._short.score(posts)

    async def detect(self, texts: Sequence[str], policy: Policy) -> list[Detection]:
        """The detections of a request that is answered as a whole. Raises a `Refusal` that names a text that failed."""
        posts = [Submission(text, policy) for text in texts]
        await self.score(posts)
        for number, post in enumerate(posts, 1):
            if post.detection is None:
                raise Refusal(500, f"The model failed on text {number} of {len(texts)}. The server's log says where.")
        return [post.detection for post in posts if post.detection]


class Service:
    """Opens the model. Raises `InputError` if it or a policy cannot be used."""

    def __init__(self, options: ServerOptions, metrics: Metrics) -> None:
        model = options.model
        self.policies = options.policies
        self.policy_names = [name for name in self.policies if name is not None]
        self.detector = open_detector(replace(model, threads=1), self.policies[None])
        torch = sys.modules.get("torch")
        if torch is not None:  # a model that is not exported shares each batch among torch's own threads
            torch.set_num_threads(options.threads)
        first = self.detector.detect("The first call is the slowest.", mode="benchmark")
        self.scored_labels = tuple(first.label_scores)
        for name, policy in self.policies.items():
            try:
                self.detector.with_policy(policy).detect("")  # which prepares its lists, and finds a misspelt label
            except InputError as error:
                raise InputError(f"--policy {name}: {error}") from None

        config = read_own_config(model)
        self.version = f"{config.recipe if config else model.path.stem}-{model.fingerprint()[:8]}"
        self.model_identity = model.identity()
        self.languages = config.settings.languages if config else ("en",)
        self.batcher = Batcher(self.detector, metrics, options.threads if config and config.export else 1)

    async def answer(self, texts: list[str], policy: Policy, reply: Callable[[list[Detection]], object]) -> Response:
        """Score the texts, and answer with the JSON that `reply` makes of their detections."""
        detections = await self.batcher.detect(texts, policy)
        return await off_loop(sum(map(len, texts)), lambda: json_reply(reply(detections)))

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


async def read_body(request: Request, form: type[Body]) -> Body:
    """The body is JSON whatever its Content-Type says, since many of Perspective's users send none."""
    body = await request.body()
    return await off_loop(len(body), lambda: validate_body(body, form))


def validate_body(body: bytes, form: type[Body], repair: Callable[[str], str] = str) -> Body:
    """The body must fit `form`. `repair` gets a try at a body that is not strict JSON."""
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
        return form.model_validate(value)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = f"The field {excerpt('.'.join(map(str, problem['loc'])))}" if problem["loc"] else "The body"
        cause = problem["msg"].removeprefix("Value error, ")
        field = str(problem["loc"][0]) if problem["loc"] else None
        raise Refusal(400, f"{place}: {cause}.", field=field) from None


def _parse(text: str, repair: Callable[[str], str]) -> Any:
    try:
        return json.parse_json(text)
    except ValueError:
        return json.parse_json(repair(text))


def documented(body: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    """A route's `openapi_extra` for a body that it reads itself."""
    schema = body.model_json_schema()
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
