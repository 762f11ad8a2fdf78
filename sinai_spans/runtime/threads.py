"""Detecting on several threads: sharing posts among the cores, giving up on an unwanted post, and forking safely.

onnxruntime lets go of the interpreter's lock, so threads are enough. A fork waits for the detections that other
threads are running.

A child process has only the thread that forked. A lock that another thread held at that moment, in onnxruntime or in
a tokenizer, would stay locked for good, and the child's first detection would hang.
"""

# These two take locks of their own before a fork, which a running detection may need. The handler that is registered
# last runs first, so they are imported before ours is registered.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Whoever calls a model may set this for its own thread.
is_wanted: ContextVar[Callable[[], bool]] = ContextVar("is_wanted", default=lambda: True)
_in_pool = ContextVar("in_pool", default=False)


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
    sees its cancellation. Work that shares out items in turn does them itself, or it would wait on its own pool.
    """
    if threads == 1 or len(items) <= 1 or _in_pool.get():
        return list(map(work, items))
    pool = _pool(threads, os.getpid())
    largest_first = sorted(range(len(items)), key=lambda index: -size(items[index]))
    context = copy_context()
    context.run(_in_pool.set, True)
    futures = {index: pool.submit(context.copy().run, work, items[index]) for index in largest_first}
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


class Cancelled(Exception):
    pass


def stop_if_unwanted() -> None:
    """A model calls this before each window."""
    if not is_wanted.get()():
        raise Cancelled


class ForkGuard:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._detecting: list[int] = []  # the threads that are inside `delaying`
        self._forking: set[int] = set()

    @contextmanager
    def delaying(self) -> Iterator[None]:
        """No other thread forks during this block. A waiting fork goes first, so that a busy program can fork."""
        thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: not self._forking or thread in self._detecting)
            self._detecting.append(thread)
        try:
            yield
        finally:
            with self._changed:
                self._detecting.remove(thread)
                self._changed.notify_all()

    def before_fork(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._forking.add(thread)
            self._changed.wait_for(lambda: set(self._detecting) <= self._forking)

    def in_parent(self) -> None:
        with self._changed:
            self._forking.discard(threading.get_ident())
            self._changed.notify_all()

    def in_child(self) -> None:
        self._changed = threading.Condition()
        self._forking = set()
        self._detecting = [thread for thread in self._detecting if thread == threading.get_ident()]


FORKS = ForkGuard()
if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(before=FORKS.before_fork, after_in_parent=FORKS.in_parent, after_in_child=FORKS.in_child)
