"""Whether a stored run is the one that is being asked for."""

import logging
import shutil
from pathlib import Path
from typing import Any

from sinai_spans.errors import InputError
from sinai_spans.models.config import Config, read_config
from sinai_spans.training.recipe import flatten

log = logging.getLogger(__name__)
FREE_SETTINGS = {"device", "checkpoint_seconds", "gradient_checkpointing"}


def require_same_run(stored: Config, wanted: Config, folder: Path, *, finished: bool) -> None:
    before, now = _identity(stored, finished=finished), _identity(wanted, finished=finished)
    changes = [
        f"{key} was {before.get(key)!r} and is now {now.get(key)!r}"
        for key in {**before, **now}
        if before.get(key) != now.get(key)
    ]
    if changes:
        raise InputError(
            f"{folder} holds a different run: {'; '.join(changes[:4])}. Repeat its options, or choose another --output."
        )


def adopt_same_run(source: Path, wanted: Config, target: Path) -> None:
    """Copy the model in `source` to a new `target`, if it is what training `wanted` would give."""
    try:
        stored = read_config(source)
    except InputError:
        return
    if not target.exists() and _identity(stored, finished=True) == _identity(wanted, finished=True):
        log.info("%s is the same run, so it is copied.", source)
        scratch = target.with_name(f".{target.name}.part")
        shutil.copytree(source, scratch, dirs_exist_ok=True)
        scratch.replace(target)


def _identity(config: Config, *, finished: bool) -> dict[str, Any]:
    identity = {
        key: value for key, value in flatten(config.settings).items() if key.rpartition(".")[2] not in FREE_SETTINGS
    }
    if not finished:
        # Pretrained weights are known by their contents, so their files may move between two sittings.
        identity |= {setting: origin.revision for setting, origin in config.origins.items()}
        if identity.get("schedule") == "plateau":
            del identity["epochs"]  # only a cap: no step depends on it
    return identity | {
        "the training data's hash": [file.sha256[:16] for file in config.train],
        "the dev data's hash": config.dev and config.dev.sha256[:16],
        "exported": config.export is not None,
        "the replayed schedule": config.replayed_rates,
    }
