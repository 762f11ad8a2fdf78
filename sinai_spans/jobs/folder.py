"""A folder of files to a folder of parts, in this process or on Ray Data.

On Ray, tasks cut the files into parts, and actors, each with one model, write them.

A part's name follows from its file and rows, and it is written in one step. So doing it twice is harmless, a stopped
job skips the parts that exist, and the parts' names sort in the input's order.
"""

import json
import logging
import os
import pickle
import shutil
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, replace
from functools import partial
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from sinai_spans.errors import InputError
from sinai_spans.io.bytes import COMPRESSIONS
from sinai_spans.io.files import beside, new_folder, write_text
from sinai_spans.io.terminal import progress
from sinai_spans.jobs.job import BATCH_ROWS, Item, Job, Worker, batches, rejecting
from sinai_spans.jobs.output import OUTPUT_SUFFIXES, SourceTable
from sinai_spans.tables.columns import listing
from sinai_spans.tables.reading import watched
from sinai_spans.tables.rows import SUFFIXES, TABLE_FORMATS, BadRow, suffix_of, to_json
from sinai_spans.tables.writing import open_output

log = logging.getLogger(__name__)
PART_ROWS = 2000
MANIFEST = ".job.json"

# For a Ray that we start. With reporting off it still asks cloud metadata addresses, which an unusable proxy stops.
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off://none",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps its address on loopback
    "http_proxy": "off://none",
    "no_proxy": "localhost,127.0.0.1",
}
Batch = dict[str, Any]


class Part(NamedTuple):
    """Some rows of a file, and where they go. With no `items` it is the whole file, which its worker reads."""

    path: Path
    form: str
    origin: SourceTable
    items: list[Item] | None


class Done(NamedTuple):
    """How many posts a part had, the name of its file, and its bad rows."""

    posts: int
    source: str
    bad: list[BadRow]


class Plan(NamedTuple):
    """A job on `files` under `root`. Its parts gather in `staging` until all are written."""

    job: Job
    root: Path
    files: Sequence[Path]
    staging: Path

    def parts(self, path: Path) -> Iterator[Part]:
        """The input's own folders are kept, since their names may be partitions."""
        job = self.job
        name = self.staging / path.relative_to(self.root)
        with job.open(path) as table:
            origin, items = job.select(table)
            origin = replace(origin, original=None)
            keeps_outer_object = job.mask and table.outer and job.form in ("", table.form)
            if job.verbatim or keeps_outer_object:
                yield Part(name, job.output_form(table, to_file=True), origin, None)
                return
            form = job.form or (table.form if table.form in TABLE_FORMATS else "jsonl")
            for index, batch in enumerate(batches(items, PART_ROWS)):
                yield Part(Path(f"{name}-{index:06}.{form}"), form, origin, batch)


def _write_part(worker: Worker, part: Part) -> Done:
    """Write a part, unless it exists."""
    origin = part.origin
    note = beside(part.path, "rejects")  # which keeps a finished part's bad rows for a job that resumes
    if part.path.exists():
        stored = json.loads(note.read_text()) if note.exists() else []
        return Done(len(part.items or ()), origin.source, [BadRow(*fields) for fields in stored])
    counts: list[int] = []
    bad: list[BadRow] = []
    with open_output(part.path, part.form) as file, ExitStack() as stack:
        row_batches: Iterable[list[Item]] = [part.items or []]
        if part.items is None:
            table = stack.enter_context(worker.job.open(Path(origin.source)))
            origin = replace(origin, original=table.original)
            row_batches = batches(watched(table, origin.selection, copies=True), BATCH_ROWS)
        worker.write(file, part.form, origin, row_batches, bad.append, counts.append)
        if bad:
            write_text(note, to_json(list(map(astuple, bad))))
    return Done(sum(counts), origin.source, bad)


def run_folder(
    job: Job, source: Path, output: Path | None, rejects: Path | None, engine: str, address: str | None
) -> None:
    """Run a job on a folder, or on one file, and write a folder of parts.

    Args:
        job: What to do with each row.
        source: The folder or file.
        output: A new or empty folder, which appears when every part is written.
        rejects: The file for bad rows. Without one, the first raises `InputError`.
        engine: What writes the parts: `local` or `ray`.
        address: The Ray cluster's. With None, a cluster is started here.
    """
    suffix = output.suffix.lower() if output else ""
    if output is None or output.is_file() or suffix in {*OUTPUT_SUFFIXES, *COMPRESSIONS} - {".parquet"}:
        raise InputError("A folder, or the ray engine, gives a folder of parts. Name a new folder with --output.")
    if job.form not in ("", *TABLE_FORMATS):
        raise InputError(f"Parts are written as one of {', '.join(TABLE_FORMATS)}, not as {job.form}.")
    source = source.resolve()
    if source.is_dir() and any(path and path.resolve().is_relative_to(source) for path in (output, rejects)):
        raise InputError(f"The next run would read what this one writes into {source}. Write outside it.")
    if not source.exists():
        raise InputError(f"Cannot read {source}: there is no such file or folder. Check the path.")
    has_files = job.has_files_in(source)
    files = _files(source) if has_files else [source]
    with new_folder(output, resumable=True) as staging:
        worker = Worker(job)  # A bad model or label fails here, before any earlier part is discarded.
        plan = Plan(job, source if has_files else source.parent, files, staging)
        _prepare(plan)
        parts = (part for path in files for part in plan.parts(path))
        written = _on_ray(plan, address) if engine == "ray" else map(partial(_write_part, worker), parts)
        try:
            with rejecting(rejects) as reject, progress("Posts") as advance:
                for done in written:
                    for row in done.bad:
                        reject(done.source, row)
                    advance(done.posts)
        except BaseException:
            if not any(path.is_file() for path in staging.rglob("[!.]*")):
                shutil.rmtree(staging)
            raise
        for hidden in list(staging.rglob(".*")):
            hidden.unlink()


def _files(source: Path) -> list[Path]:
    """Every file in a folder, at any depth. A warning names whatever is left out, so that nothing is lost unseen."""
    found: list[Path] = []
    left_out: list[Path] = []
    folders = [source]
    while folders:
        for path in folders.pop().iterdir():
            is_marked = path.name.startswith((".", "_"))
            if path.is_file() and not is_marked:
                found.append(path)
            elif path.is_dir() and not is_marked and not path.is_symlink():
                folders.append(path)
            else:
                left_out.append(path)
    if left_out:
        log.warning(
            "%s: left out %d file(s) or folder(s): %s. Names that begin with . or _ are not read, and links to folders "
            "are not followed. To read one, name it with --input.",
            source,
            len(left_out),
            listing(str(path.relative_to(source)) for path in sorted(left_out)),
        )
    if not found:
        raise InputError(f"{source} holds no files to read.")
    for path in found:
        if path.suffix and suffix_of(path.name) not in (*SUFFIXES, ".txt", ".pubtator", ""):
            raise InputError(f"{path} is not a file of posts. Move it out of the folder.")
    return sorted(found)


def _prepare(plan: Plan) -> None:
    """Keep the parts of an earlier run only if it had the same job and files."""
    job = plan.job
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in plan.files]
    manifest = to_json([job.identity(), job.form, astuple(job.input), repr(job.mask), job.verbatim, PART_ROWS, stamps])
    path = plan.staging / MANIFEST
    if plan.staging.exists() and not (path.exists() and path.read_text() == manifest):
        log.warning(
            "The parts in %s are from another version of sinai-spans, or from another model, policy, option or input. "
            "The job starts again.",
            plan.staging,
        )
        shutil.rmtree(plan.staging)
    write_text(path, manifest)


def _on_ray(plan: Plan, address: str | None) -> Iterator[Done]:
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
                if isinstance(outcome, logging.LogRecord):
                    log.handle(outcome)
                else:
                    yield outcome


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    if address and address.startswith("ray://"):
        raise InputError(
            "Ray Data does not work through a ray:// address. Run this command on a node of the cluster, or with "
            "`ray job submit`, and give --address auto or the head's HOST:PORT, such as head:6379."
        )
    host, _, port = (address or "").rpartition(":")
    try:
        if port.isdecimal():  # Ray itself would go on trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot connect to Ray at {address}: {error}. Check --address.") from error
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


def _unpack(batch: Batch) -> Iterator[Any]:
    return (value for packed in batch.get("values", ()) for value in pickle.loads(packed))


def _packed(values: Iterable[object]) -> Iterator[Batch]:
    """A batch for each value, with what was logged before it. An error comes as a value, without Ray's traceback."""
    logged: SimpleQueue[logging.LogRecord] = SimpleQueue()
    handler = QueueHandler(logged)
    package = logging.getLogger("sinai_spans")
    package.addHandler(handler)
    package.setLevel(logging.INFO)

    def pack(*sent: object) -> Batch:
        """Rows travel as pickles between our own tasks. As Arrow columns, JSON's mixed types would be changed."""
        records = [logged.get() for _ in range(logged.qsize())]
        return {"values": np.array([pickle.dumps([*records, *sent])], object)}

    try:
        yield from map(pack, values)
        yield pack()
    except (InputError, OSError) as error:
        yield pack(error)
    finally:
        package.removeHandler(handler)


def _cut(batch: Batch, plan: Plan) -> Iterator[Batch]:
    yield from _packed(part for index in batch["id"] for part in plan.parts(plan.files[index]))


class _Actor:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._worker: Worker | None = None

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        yield from _packed(self._written(value) if isinstance(value, Part) else value for value in _unpack(batch))

    def _written(self, part: Part) -> Done:
        if not (self._plan.staging / MANIFEST).exists():
            raise InputError(f"A Ray node cannot see {self._plan.staging.parent}. Use a folder that all nodes share.")
        self._worker = self._worker or Worker(self._plan.job, threads=1)
        return _write_part(self._worker, part)
