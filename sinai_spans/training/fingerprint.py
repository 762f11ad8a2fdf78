"""Whether a stored run is the one that is being asked for."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from sinai_spans.errors import InputError
from sinai_spans.families.loading import read_config
from sinai_spans.models.config import CHECKPOINT_FOLDER, CONFIG_FILE, Config
from sinai_spans.training.recipe import Recipe, flatten, with_values
from sinai_spans.training.schedule import epochs_are_a_cap, stopped_at_cap
from sinai_spans.training.state import read_state

log = logging.getLogger(__name__)
FREE_SETTINGS = {"device", "checkpoint_seconds", "gradient_checkpointing"}


def stored_config(folder: Path) -> Config | None:
    """That of the run in a folder, finished or not."""
    if (folder / CONFIG_FILE).exists():
        return read_config(folder)
    state = read_state(folder / CHECKPOINT_FOLDER)
    return state.config if state else None


def with_stored_settings(recipe: Recipe, stored: Config) -> Recipe:
    """A run keeps its own value of each setting that the user never stated, even if its recipe has changed."""
    if stored.settings.family != recipe.settings.family:
        return recipe
    asked = {*recipe.stated, *stored.stated, *(["epochs"] if epochs_are_a_cap(stored.settings) else [])}
    asked.update(filter(is_free, flatten(stored.settings)))
    now = {key: value for key, value in flatten(recipe.settings).items() if key in asked}
    return replace(recipe, settings=with_values(stored.settings, now))


def extends(wanted: Config, finished: Config) -> bool:
    """Whether `wanted` raises the cap on epochs that ended a run."""
    if finished.export or not (stopped_at_cap(finished) and epochs_are_a_cap(wanted.settings)):
        return False
    return bool(wanted.settings.epochs > finished.settings.epochs)


def require_same_run(stored: Config, wanted: Config, folder: Path, *, finished: bool) -> None:
    before = _identity(stored, finished=finished)
    now = _identity(wanted, finished=finished)
    ended_by_itself = finished and epochs_are_a_cap(stored.settings) and not stopped_at_cap(stored)
    if ended_by_itself and now.get("epochs", 0) >= len(stored.outcome.history):
        now["epochs"] = before["epochs"]
    changes = [
        f"{key} was {before.get(key)!r} and is now {now.get(key)!r}"
        for key in {**before, **now}
        if before.get(key) != now.get(key)
    ]
    if changes:
        further = f" To train its model further, start a new run with --from {folder}." if finished else ""
        raise InputError(
            f"{folder} holds a different run: {'; '.join(changes[:4])}. "
            f"Repeat its options, or choose another --output.{further}"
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


def is_free(key: str) -> bool:
    return key.rpartition(".")[2] in FREE_SETTINGS


def _identity(config: Config, *, finished: bool) -> dict[str, Any]:
    identity = {key: value for key, value in flatten(config.settings).items() if not is_free(key)}
    if not finished:
        # Pretrained weights are known by their contents, so their files may move between two sittings.
        identity |= {setting: origin.revision for setting, origin in config.origins.items()}
        if epochs_are_a_cap(config.settings):
            del identity["epochs"]
    return identity | {
        "the training data's hash": [file.sha256[:16] for file in config.train],
        "the dev data's hash": config.dev and config.dev.sha256[:16],
        "the model of --from": config.started_from and config.started_from.revision[:16],
        "exported": config.export is not None,
        "the replayed schedule": config.replayed_rates,
    }
