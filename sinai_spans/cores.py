"""Posts shared out among the cores. onnxruntime lets go of the interpreter's lock, so threads are enough."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_cores(work: Callable[[str], Result], texts: Sequence[str], threads: int) -> list[Result]:
    """The threads end with the call, so a process may fork between two calls."""
    threads = min(threads, len(texts))
    if threads <= 1:
        return list(map(work, texts))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, texts))
