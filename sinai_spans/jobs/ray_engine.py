"""A folder job on Ray Data: tasks cut the files into parts, and actors, each with one model, write them."""

import logging
import os
import pickle
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Any, NamedTuple

import numpy as np

from sinai_spans.errors import InputError
from sinai_spans.jobs.folder import MANIFEST
from sinai_spans.jobs.parts import Done, Part, PartWriter, Plan

# For a Ray that we start. With reporting off it still asks cloud metadata addresses, which an unusable proxy stops.
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off://none",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps its address on loopback
    "http_proxy": "off://none",
    "no_proxy": "localhost,127.0.0.1",
}
Batch = dict[str, Any]
log = logging.getLogger(__name__)


class _Message(NamedTuple):
    """What a worker logged, on its way to the user."""

    level: int
    text: str


def ray_engine(plan: Plan, address: str | None) -> Iterator[Done]:
    """Write a plan's parts on the cluster at `address`, or on one that is started here for None."""
    with _connected(address) as ray:
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        context.print_on_execution_start = False
        context.target_max_block_size = 1  # each part is a block, so one large file keeps every actor busy
        actors = max(int(ray.cluster_resources().get("CPU", 0)), 1)
        files = ray.data.range(len(plan.files), override_num_blocks=len(plan.files)).map_batches(
            _cut,
            fn_args=(plan,),
            batch_size=None,
            num_cpus=0,  # the actors hold every core, and reading is a small part of the work
            compute=ray.data.TaskPoolStrategy(size=(actors + 7) // 8),
        )
        pool = ray.data.ActorPoolStrategy(min_size=1, max_size=actors, max_tasks_in_flight_per_actor=2)
        written = files.map_batches(_Actor, fn_constructor_args=(plan,), batch_size=None, compute=pool, num_cpus=1)
        for batch in written.iter_batches(batch_size=None, prefetch_batches=0):
            for outcome in _unpack(batch):
                if isinstance(outcome, Exception):
                    raise outcome
                if isinstance(outcome, _Message):
                    log.log(outcome.level, "%s", outcome.text)
                else:
                    yield outcome


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    if address and address.startswith("ray://"):
        raise InputError(
            "Ray Data does not work through a ray:// address. Run this command on a node of the cluster, or with "
            "`ray job submit`, and give --address auto or the head's HOST:PORT, such as head:6379."
        )
    _require_listener(address or "")
    before = dict(os.environ)
    os.environ.update({} if address else PRIVATE)
    import ray.data  # which reads the environment

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    local = {} if address else {"include_dashboard": False}
    try:
        ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **local)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"Cannot connect to Ray at {address or 'this machine'}: {error}") from error
    finally:
        os.environ.clear()
        os.environ.update(before)
    try:
        yield ray
    finally:
        ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    host, _, port = address.rpartition(":")
    try:
        if port.isdecimal():
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot connect to Ray at {address}: {error}. Check --address.") from error


def _pack(value: object) -> Batch:
    """Rows travel whole between our own tasks. As Arrow columns, JSON's mixed types would be changed."""
    return {"value": np.array([pickle.dumps(value)], object)}


def _unpack(batch: Batch) -> Iterator[Any]:
    return map(pickle.loads, batch.get("value", ()))


def _reported(values: Iterable[object]) -> Iterator[Batch]:
    """Errors and warnings travel as values, so that they reach the user, and without Ray's tracebacks."""
    package = logging.getLogger("sinai_spans")
    kept = BufferingHandler(capacity=10_000)
    package.addHandler(kept)
    package.setLevel(logging.INFO)

    def messages() -> Iterator[Batch]:
        while kept.buffer:
            record = kept.buffer.pop(0)
            yield _pack(_Message(record.levelno, record.getMessage()))

    try:
        for value in values:
            yield from messages()
            yield _pack(value)
        yield from messages()
    except (InputError, OSError) as error:
        yield from messages()
        yield _pack(error)
    finally:
        package.removeHandler(kept)


def _cut(batch: Batch, plan: Plan) -> Iterator[Batch]:
    yield from _reported(part for index in batch["id"] for part in plan.parts(plan.files[index]))


class _Actor:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._write: PartWriter | None = None

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        yield from _reported(self._written(value) if isinstance(value, Part) else value for value in _unpack(batch))

    def _written(self, part: Part) -> Done:
        if not (self._plan.staging / MANIFEST).exists():
            raise InputError(f"A Ray node cannot see {self._plan.staging.parent}. Use a folder that all nodes share.")
        self._write = self._write or PartWriter(self._plan.job, threads=1)
        return self._write(part)
