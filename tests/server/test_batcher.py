"""The queue between the event loop and the detector."""

import asyncio
import threading

import pytest

from sinai_spans import Detection, Policy
from sinai_spans.server import service
from sinai_spans.server.replies import Metrics, Refusal


class Held:
    """A detector that holds any batch with a post beginning "wait" until it is let go."""

    def __init__(self):
        self.batches, self.go, self.holding = [], threading.Event(), threading.Event()

    def with_policy(self, policy):
        return self

    def detect_many(self, texts, **options):
        self.batches.append(texts)
        if any(text.startswith("wait") for text in texts):
            self.holding.set()
            assert self.go.wait(60)
        if "fail" in texts:
            raise RuntimeError
        return [Detection(text, False, 0, ()) for text in texts]


def test_waiting_posts_are_batched_and_take_turns():
    async def scenario(detector):
        queue = service.Batcher(detector, Metrics(), 1)
        requests = [asyncio.create_task(queue.detect(["wait"], Policy()))]
        await asyncio.to_thread(detector.holding.wait)
        requests += [asyncio.create_task(queue.detect(texts, Policy())) for texts in (list("abcdefghijkl"), ["lone"])]
        await asyncio.sleep(0)
        detector.go.set()
        return await asyncio.gather(*requests)

    _, many, _ = asyncio.run(scenario(detector := Held()))
    assert detector.batches[1] == ["a", "lone", *"bcdefghijkl"]
    assert [found.text for found in many] == list("abcdefghijkl")


def test_huge_posts_fill_only_their_own_lane():
    async def scenario(detector):
        queue = service.Batcher(detector, Metrics(), 1)
        huge = ["wait" * 2**18]
        held = [asyncio.create_task(queue.detect(huge, Policy())) for _ in range(service.MAX_WAITING // 2**20)]
        await asyncio.to_thread(detector.holding.wait)
        with pytest.raises(Refusal):
            await queue.detect(huge, Policy())
        assert (await queue.detect(["small"], Policy()))[0].text == "small"
        assert not any(request.done() for request in held)
        detector.go.set()
        await asyncio.gather(*held)

    asyncio.run(scenario(Held()))


def test_a_cancelled_request_gives_up_its_place():
    async def scenario(detector):
        queue = service.Batcher(detector, Metrics(), 1)
        gone = asyncio.create_task(queue.detect(["wait"] * 1000, Policy()))
        await asyncio.to_thread(detector.holding.wait)
        gone.cancel()
        await asyncio.wait([gone])
        detector.go.set()
        await queue.detect(["next"], Policy())

    asyncio.run(scenario(detector := Held()))
    assert detector.batches == [["wait"] * service.BATCH_POSTS, ["next"]]


def test_a_post_that_fails_fails_alone(caplog):
    async def scenario(detector):
        queue = service.Batcher(detector, Metrics(), 1)
        requests = [asyncio.create_task(queue.detect(["wait"], Policy()))]
        await asyncio.to_thread(detector.holding.wait)
        requests += [asyncio.create_task(queue.detect([text], Policy())) for text in ("a", "fail", "b", "c")]
        await asyncio.sleep(0)
        detector.go.set()
        return await asyncio.gather(*requests, return_exceptions=True)

    detector = Held()
    answers = asyncio.run(scenario(detector))
    assert detector.batches[1] == ["a", "fail", "b", "c"]
    assert answers.pop(2).code == 500
    assert [detection.text for (detection,) in answers] == ["wait", "a", "b", "c"]
    assert caplog.text.count("RuntimeError") == 1


@pytest.mark.parametrize(("length", "sizes"), [(10, [200]), (400, [80, 80, 40])])
def test_the_model_is_given_whole_batches(length, sizes):
    async def scenario(detector):
        queue = service.Batcher(detector, Metrics(), 1)
        await queue.detect(["x" * length] * 200, Policy())

    detector = Held()
    asyncio.run(scenario(detector))
    assert list(map(len, detector.batches)) == sizes


def test_a_free_thread_takes_all_that_a_busy_one_has_left():
    async def scenario(detector):
        queue = service.Batcher(detector, Metrics(), 2)
        held = asyncio.create_task(queue.detect(["wait"], Policy()))
        await asyncio.to_thread(detector.holding.wait)
        await queue.detect(["x"] * 200, Policy())
        detector.go.set()
        await held

    detector = Held()
    asyncio.run(scenario(detector))
    assert list(map(len, detector.batches)) == [1, 200]
