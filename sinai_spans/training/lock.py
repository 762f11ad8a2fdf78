"""A run's sole use of its output folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sinai_spans.errors import InputError
from sinai_spans.models.config import CHECKPOINT_FOLDER, CONFIG_FILE, MEMBERS_FOLDER, SCALARS_FOLDER

LOCK_FILE = ".lock"
SIGNS_OF_A_RUN = (
    CONFIG_FILE,
    f"{CHECKPOINT_FOLDER}/state.safetensors",
    f"{CHECKPOINT_FOLDER}/best-[0-9]*.safetensors",
    f"{MEMBERS_FOLDER}/.*.part",
    f"{MEMBERS_FOLDER}/*/{CONFIG_FILE}",
    f"{MEMBERS_FOLDER}/*/{CHECKPOINT_FOLDER}",
)


@contextmanager
def lock_output(output: Path, *, resume: bool) -> Iterator[None]:
    """Hold `output` for this run, and refuse a folder whose contents it could destroy."""
    if output.is_file():
        raise InputError(f"{output} is a file. Name a folder for the model.")
    checkpoints = output / CHECKPOINT_FOLDER
    # A run that was stopped before its first checkpoint leaves only these.
    ours = {output / LOCK_FILE, checkpoints, *([output / SCALARS_FOLDER] if checkpoints.is_dir() else [])}
    begun = any(any(output.glob(pattern)) for pattern in SIGNS_OF_A_RUN)
    if begun and not resume:
        raise InputError(f"{output} already holds a run. Add --resume to go on with it, or choose another --output.")
    if not begun and (set(output.glob("*")) - ours or any(checkpoints.glob("[!.]*"))):
        raise InputError(f"{output} holds other files. Choose an empty or new folder for --output.")
    output.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(output / LOCK_FILE, timeout=0):
            checkpoints.mkdir(exist_ok=True)
            yield
    except Timeout as error:
        raise InputError(f"Another process is training into {output}. Wait for it, or stop it.") from error
    (output / LOCK_FILE).unlink(missing_ok=True)
