"""Posts shared out among the cores. onnxruntime lets go of the interpreter's lock, so threads are enough."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    """The cores that this process may use. A container sees all of its host's, but may have the time of only a few."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(visible, cpu_quota()))


def cpu_quota(root: Path = Path("/")) -> float:
    """The tightest limit, in cores, of this process's Linux control group and those above it. Infinite with none."""
    quotas = [math.inf]
    for folder in _control_groups(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                quotas.append(quota / period)
    return min(quota for quota in quotas if quota > 0)  # no limit is written as "max" or -1


def _control_groups(root: Path) -> Iterator[Path]:
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / above for above in (group, *group.parents))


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
