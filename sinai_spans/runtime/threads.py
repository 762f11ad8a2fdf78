"""Posts shared out among the cores. onnxruntime lets go of the interpreter's lock, so threads are enough."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache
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
    """Do `work` on each item, on up to `threads` threads, and give the results in the order of `items`.

    The largest items by `size` go first, so that the threads end together. Each runs in the caller's context, and so
    sees its cancellation. `work` must not itself share out several items, since it would wait on its own pool.
    """
    if threads == 1 or len(items) <= 1:
        return list(map(work, items))
    pool = _pool(threads, os.getpid())
    largest_first = sorted(range(len(items)), key=lambda index: -size(items[index]))
    futures = {index: pool.submit(copy_context().run, work, items[index]) for index in largest_first}
    try:
        return [futures[index].result() for index in range(len(items))]
    except BaseException:
        # Unlike `pool.map`, this waits for the items in hand, so that none holds a lock when the process next forks.
        wait([future for future in futures.values() if not future.cancel()])
        raise


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process has its own pool."""
    return ThreadPoolExecutor(threads, "sinai-spans")
