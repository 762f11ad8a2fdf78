"""A folder of files to a folder of parts."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple
from pathlib import Path

from sinai_spans.errors import InputError
from sinai_spans.io.files import replace_folder, write_text
from sinai_spans.io.progress import stream_progress
from sinai_spans.jobs.job import Job
from sinai_spans.jobs.journal import beside, sole_writer
from sinai_spans.jobs.parts import Done, PartWriter, Plan
from sinai_spans.jobs.rejects import rejecting
from sinai_spans.tables.registry import SUFFIXES, TABLE_FORMATS, suffix_of
from sinai_spans.tables.rows import to_json

log = logging.getLogger(__name__)
FORMAT_VERSION = 2
PART_ROWS = 2000
MANIFEST = ".job.json"
Engine = Callable[[Plan], Iterable[Done]]


def local_engine(plan: Plan) -> Iterator[Done]:
    return map(PartWriter(plan.job), (part for path in plan.files for part in plan.parts(path)))


def run_folder(job: Job, source: Path, output: Path | None, rejects: Path | None, engine: Engine) -> None:
    """Run a job on a folder, or on one file, and write a folder of parts.

    Args:
        job: What to do with each row.
        source: The folder or file.
        output: A new or empty folder, which appears when every part is written.
        rejects: The file for bad rows. Without one, the first raises `InputError`.
        engine: What writes the parts: `local_engine`, or Ray's.
    """
    if output is None or output.is_file() or suffix_of(output.name) in SUFFIXES.keys() - {".parquet"}:
        raise InputError("A folder, or the ray engine, gives a folder of parts. Name a new folder with --output.")
    if job.form not in ("", *TABLE_FORMATS):
        raise InputError(f"Parts are written as one of {', '.join(TABLE_FORMATS)}, not as {job.form}.")
    if any(output.glob("*")):
        raise InputError(f"{output} is in use. Choose an empty or new folder for --output.")
    source = source.resolve()
    output = output.resolve()
    if source.is_dir() and any(path and path.resolve().is_relative_to(source) for path in (output, rejects)):
        raise InputError(f"The next run would read what this one writes into {source}. Write outside it.")
    files = _files(source)
    job = job.for_detector(job.load(1))  # a bad model or label fails here, with its own message
    plan = Plan(job, source if source.is_dir() else source.parent, files, beside(output, "part"), PART_ROWS)
    output.parent.mkdir(parents=True, exist_ok=True)
    with sole_writer(output):
        _prepare(plan)
        try:
            with rejecting(rejects) as reject, stream_progress() as advance:
                for done in engine(plan):
                    for origin, row in done.bad:
                        reject(origin, row)
                    advance(done.posts, None)
        except BaseException:
            if not any(path.is_file() for path in plan.staging.rglob("[!.]*")):
                shutil.rmtree(plan.staging)
            raise
        for hidden in list(plan.staging.rglob(".*")):
            hidden.unlink()
        replace_folder(plan.staging, output)


def _files(source: Path) -> list[Path]:
    """Hidden files and marks such as _SUCCESS are passed over. Any other file counts, so that none is lost unseen."""
    if not source.exists():
        raise InputError(f"Cannot read {source}: there is no such file or folder. Check the path.")
    found = [
        path
        for path in sorted(source.rglob("*"))
        if path.is_file() and not any(part.startswith((".", "_")) for part in path.relative_to(source).parts)
    ]
    if source.is_dir() and not found:
        raise InputError(f"{source} holds no files.")
    for path in found:
        if path.suffix and suffix_of(path.name) not in (*SUFFIXES, ".txt", ""):
            raise InputError(f"{path} is not a file of posts. Move it out of the folder.")
    return found or [source]


def _prepare(plan: Plan) -> None:
    """Keep the parts of an earlier run only if it had the same job and files."""
    job = plan.job
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in plan.files]
    choices = [job.form, *astuple(job.input), repr(job.mask), job.verbatim, plan.part_rows]
    manifest = to_json({"format_version": FORMAT_VERSION, "job": [*job.identity(), *choices], "files": stamps})
    path = plan.staging / MANIFEST
    if plan.staging.exists() and not (path.exists() and path.read_text() == manifest):
        log.warning(
            "The parts in %s are from another version of sinai-spans, or from another model, policy, option or input. "
            "The job starts again.",
            plan.staging,
        )
        shutil.rmtree(plan.staging)
    write_text(path, manifest)
