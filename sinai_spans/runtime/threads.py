"""Posts shared out among the cores. onnxruntime lets go of the interpreter's lock, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_cores(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, size: Callable[[Item], int]
) -> list[Result]:
    """The threads end with the call, so a process may fork between two calls."""
    threads = min(threads, len(items))
    if threads <= 1:
        return list(map(work, items))
    # Longest first, so that the threads end together. Each stops at a None.
    order = sorted(range(len(items)), key=lambda index: -size(items[index]))
    waiting, results = deque[int | None]([*order, *[None] * threads]), dict[int, Result]()

    def drain() -> None:
        while (index := waiting.popleft()) is not None:
            results[index] = work(items[index])

    with ThreadPoolExecutor(threads - 1) as pool:
        helpers = [pool.submit(drain) for _ in range(threads - 1)]
        try:
            drain()
        except BaseException:
            waiting.extendleft([None] * threads)
            raise
        for helper in helpers:
            helper.result()
    return [results[index] for index in range(len(items))]
