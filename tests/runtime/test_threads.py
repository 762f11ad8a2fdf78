"""How many cores a process may use, and how work is shared among them."""

import math
import multiprocessing
import os
import threading
from contextvars import copy_context

import pytest

from sinai_spans.runtime import threads
from sinai_spans.runtime.threads import Cancelled, is_wanted, stop_if_unwanted

V1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000\n", "pod/app/cpu.max": "400000 100000\n"}, 2),
        ("4:cpu,cpuacct:/docker/1f\n3:cpuset:/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n"}, 0.5),
        ("4:cpu,cpuacct:/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, math.inf),
    ],
)
def test_the_quota_of_a_control_group(tmp_path, groups, files, quota):
    for name, content in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{name}": files[name] for name in files},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert threads.cpu_quota(tmp_path) == quota


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert threads.cpu_quota(tmp_path) == math.inf


@pytest.mark.parametrize(("quota", "count"), [(0.5, 1), (1.5, 2), (100, 64), (math.inf, 64)])
def test_threads_follow_the_quota(monkeypatch, quota, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "cpu_quota", lambda: quota)
    assert threads.core_count() == count


def thread_of(_):
    return threading.current_thread()


def test_results_keep_their_order_and_the_threads_are_used_again():
    assert threads.on_cores(str.upper, ["b", "ccc", "aa"], 2, size=len) == ["B", "CCC", "AA"]
    used = {thread for _ in range(20) for thread in threads.on_cores(thread_of, "abc", 2, size=len)}
    assert 1 <= len(used) <= 2 and threading.current_thread() not in used


@pytest.mark.parametrize(("items", "count"), [("a", 4), ("abc", 1)])
def test_one_item_or_one_thread_needs_no_pool(items, count):
    assert set(threads.on_cores(thread_of, items, count, size=len)) == {threading.current_thread()}


def test_every_thread_sees_its_callers_cancellation():
    context = copy_context()
    context.run(is_wanted.set, lambda: False)
    with pytest.raises(Cancelled):
        context.run(threads.on_cores, lambda _: stop_if_unwanted(), "abc", 2, len)
    assert threads.on_cores(lambda _: stop_if_unwanted(), "abc", 2, len) == [None] * 3


def test_work_that_shares_out_items_in_turn_does_not_wait_on_its_own_pool():
    def total(row):
        return sum(threads.on_cores(abs, row, 2, size=abs))

    assert threads.on_cores(total, [[1, -2], [-3, 4], [5, 6]], 2, size=len) == [3, 7, 11]


def test_a_failure_waits_for_the_item_in_hand():
    begun = threading.Event()
    finished = []

    def work(item):
        if item == "fails":
            begun.wait()
            raise KeyError(item)
        begun.set()
        threading.Event().wait(0.1)
        finished.append(item)

    with pytest.raises(KeyError):
        threads.on_cores(work, ["fails", "slow"], 2, size=len)
    assert finished == ["slow"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_threads_of_its_own():
    arguments = (str.upper, "abc", 2, len)
    expected = threads.on_cores(*arguments)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threads.on_cores, arguments).get(300) == expected
