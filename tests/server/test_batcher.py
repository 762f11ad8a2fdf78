"""The queue between the event loop and the detector."""

import asyncio
import threading
from contextlib import closing

import pytest

from sinai_spans import Detection, Policy
from sinai_spans.server import batcher
from sinai_spans.server.metrics import Metrics
from sinai_spans.server.replies import Refusal


class Held:
    """A detector that holds any batch with a post beginning "wait" until it is let go."""

    policy = Policy()

    def __init__(self):
        self.batches, self.go, self.holding = [], threading.Event(), threading.Event()

    def with_policy(self, policy):
        return self

    def detect_many(self, texts, **options):
        self.batches.append(texts)
        if any(text.startswith("wait") for text in texts):
            self.holding.set()
            assert self.go.wait(60)
        return [Detection(text, False, 0, ()) for text in texts]


def test_waiting_posts_are_batched_and_take_turns():
    async def scenario(detector):
        with closing(batcher.Batcher(detector, Metrics(), 1)) as queue:
            requests = [asyncio.create_task(queue.detect(["wait"]))]
            await asyncio.to_thread(detector.holding.wait)
            requests += [asyncio.create_task(queue.detect(texts)) for texts in (list("abcdefghijkl"), ["lone"])]
            await asyncio.sleep(0)
            detector.go.set()
            return await asyncio.gather(*requests)

    _, many, _ = asyncio.run(scenario(detector := Held()))
    assert detector.batches[1] == ["a", "lone", *"bcdefg"]
    assert [found.text for found in many] == list("abcdefghijkl")


def test_huge_posts_fill_only_their_own_lane():
    async def scenario(detector):
        with closing(batcher.Batcher(detector, Metrics(), 1)) as queue:
            huge = ["wait" * 2**18]
            held = [asyncio.create_task(queue.detect(huge)) for _ in range(batcher.MAX_WAITING // 2**20)]
            await asyncio.to_thread(detector.holding.wait)
            with pytest.raises(Refusal):
                await queue.detect(huge)
            assert (await queue.detect(["small"]))[0].text == "small"
            assert not any(request.done() for request in held)
            detector.go.set()
            await asyncio.gather(*held)

    asyncio.run(scenario(Held()))


def test_a_cancelled_request_gives_up_its_place():
    async def scenario(detector):
        with closing(batcher.Batcher(detector, Metrics(), 1)) as queue:
            gone = asyncio.create_task(queue.detect(["wait"] * 100))
            await asyncio.to_thread(detector.holding.wait)
            gone.cancel()
            await asyncio.wait([gone])
            detector.go.set()
            await queue.detect(["next"])

    asyncio.run(scenario(detector := Held()))
    assert detector.batches == [["wait"] * batcher.BATCH_POSTS, ["next"]]
