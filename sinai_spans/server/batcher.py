"""The queue between the event loop and the detector.

Waiting requests take turns, one post at a time, so a long list does not hold up a lone post. Requests with a long post
have a lane and a thread of their own. A request that is cancelled gives up its place, and the post in hand too.
"""

import asyncio
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sinai_spans.detector import Detector
from sinai_spans.policy import Mode, Policy
from sinai_spans.runtime.cancellation import is_wanted
from sinai_spans.server.metrics import Metrics
from sinai_spans.server.replies import overloaded
from sinai_spans.spans import Detection

LONG_POST = 8000  # characters
BATCH_POSTS = 8
MAX_WAITING = 2**22  # characters in a lane, where a post counts as at least POST_COST
POST_COST = 256


@dataclass(eq=False)
class _Request:
    texts: Sequence[str]
    policy: Policy
    future: asyncio.Future[list[Detection]]
    dealt: int = 0
    found: dict[int, Detection] = field(default_factory=dict)


_Batch = list[tuple[_Request, int]]


class _Lane:
    def __init__(self, detector: Detector, metrics: Metrics, threads: int, batch_posts: int) -> None:
        self._detector, self._metrics, self._batch_posts = detector, metrics, batch_posts
        self._queue, self._changed, self._closed = deque[_Request](), threading.Condition(), False
        self._cost = self._undealt = 0
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    async def detect(self, texts: Sequence[str], policy: Policy) -> list[Detection]:
        cost = sum(max(len(text), POST_COST) for text in texts)
        if cost > LONG_POST and self._cost and self._cost + cost > MAX_WAITING:
            raise overloaded()
        request = _Request(texts, policy, asyncio.get_running_loop().create_future())
        self._cost += cost
        with self._changed:
            self._queue.append(request)
            self._undealt += len(texts)
            self._changed.notify(min(len(texts), len(self._threads)))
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
            if request.dealt < len(request.texts):
                self._queue.remove(request)
                self._undealt -= len(request.texts) - request.dealt

    def _work(self) -> None:
        while batch := self._deal():
            groups = defaultdict[Policy, _Batch](list)
            for request, index in batch:
                groups[request.policy].append((request, index))
            for policy, group in groups.items():
                outcome = self._score(policy, group)
                with suppress(RuntimeError):  # the loop has closed
                    group[0][0].future.get_loop().call_soon_threadsafe(self._finish, group, outcome)

    def _score(self, policy: Policy, group: _Batch) -> list[Detection] | Exception:
        is_wanted.set(lambda: not all(request.future.done() for request, _ in group))
        try:
            texts = [request.texts[index] for request, index in group]
            return list(self._detector.with_policy(policy).detect_many(texts))
        except Exception as error:
            return error

    def _deal(self) -> _Batch:
        """Nothing waits for a batch to fill: a thread takes its share of what is there."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed)
            batch = []
            for _ in range(min(-(-self._undealt // len(self._threads)), self._batch_posts)):
                request = self._queue.popleft()
                batch.append((request, request.dealt))
                request.dealt += 1
                if request.dealt < len(request.texts):
                    self._queue.append(request)
            self._undealt -= len(batch)
            return batch

    def _finish(self, group: _Batch, outcome: list[Detection] | Exception) -> None:
        if not isinstance(outcome, Exception):
            self._metrics.batches.inc()
            self._metrics.posts.inc(len(outcome))
            self._metrics.flagged.inc(sum(found.toxic for found in outcome))
        for at, (request, index) in enumerate(group):
            if request.future.done():
                continue
            if isinstance(outcome, Exception):
                request.future.set_exception(outcome)
                continue
            request.found[index] = outcome[at]
            if len(request.found) == len(request.texts):
                request.future.set_result([found for _, found in sorted(request.found.items())])


class Batcher:
    def __init__(self, detector: Detector, metrics: Metrics, threads: int) -> None:
        """`detector` runs on its caller's thread alone."""
        self._policy = detector.policy
        self._short, self._long = _Lane(detector, metrics, threads, BATCH_POSTS), _Lane(detector, metrics, 1, 1)

    async def detect(
        self, texts: Sequence[str], mode: Mode | None = None, threshold: float | None = None
    ) -> list[Detection]:
        """A request's own mode and threshold replace those of the server's policy."""
        if not texts:
            return []
        lane = self._long if max(map(len, texts)) > LONG_POST else self._short
        return await lane.detect(texts, self._policy.overridden(mode, threshold))

    def close(self) -> None:
        self._short.close()
        self._long.close()
