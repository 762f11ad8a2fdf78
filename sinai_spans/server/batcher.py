"""The queue between the event loop and the detector.

The model is quicker on a whole batch than on its posts one by one, so a free thread takes all that is waiting, up to
a limit. Requests take turns at filling a batch, so a long list does not hold up a lone post. Requests with a long post
have a lane and a thread of their own. A request that is cancelled gives up its place, and the post in hand too.
"""

import asyncio
import math
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sinai_spans.detector import Detector
from sinai_spans.policy import Policy
from sinai_spans.runtime.cancellation import Cancelled, is_wanted
from sinai_spans.server.metrics import Metrics
from sinai_spans.server.replies import Refusal, log_failure, overloaded
from sinai_spans.spans import Detection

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
