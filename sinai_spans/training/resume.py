"""Where a run starts: from its own checkpoint, or from a saved model's weights with `--from`. This needs no torch.

A checkpoint's header holds the run's place, and its fingerprint tells whether it is the run that is asked for.
Each of its files also holds its own hash, since damaged weights would load and train on.
The learning rate and the end of training are worked out from the history, so they need no state. A lock gives the
run sole use of its output folder.
"""

import hashlib
import json
import logging
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from sinai_spans.detector import model_of
from sinai_spans.errors import InputError
from sinai_spans.families.loading import StoredConfig, convert_flair, read_config, read_own_config
from sinai_spans.models.base import Array
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import (
    CHECKPOINT_FOLDER,
    CONFIG_FILE,
    MEMBERS_FOLDER,
    SCALARS_FOLDER,
    Config,
    Epoch,
    Origin,
    check_version,
    check_weights,
)
from sinai_spans.models.settings import BaseSettings, LoopSettings
from sinai_spans.training.recipe import Recipe, flatten, with_values

log = logging.getLogger(__name__)

FORMAT_VERSION = 4
STATE_FILE = "state.safetensors"
FREE_SETTINGS = {"device", "checkpoint_seconds", "gradient_checkpointing"}

LOCK_FILE = ".lock"
SIGNS_OF_A_RUN = (
    CONFIG_FILE,
    f"{CHECKPOINT_FOLDER}/state.safetensors",
    f"{CHECKPOINT_FOLDER}/best-[0-9]*.safetensors",
    f"{MEMBERS_FOLDER}/.*.part",
    f"{MEMBERS_FOLDER}/*/{CONFIG_FILE}",
    f"{MEMBERS_FOLDER}/*/{CHECKPOINT_FOLDER}",
)
SERIES_FILES = ("fold-[0-9]*", "folds.json", "predictions.jsonl", "grid", "sweep", "sweep.json")  # beside its model

WORD_SETTINGS = ("splitter", "lowercase", "skip_links", "language", "other_languages")
TAG_SETTINGS = ("crf", "tag_format")


class State(BaseModel):
    format_version: int = FORMAT_VERSION
    config: StoredConfig
    history: list[Epoch] = []
    best_epoch: int = 0
    batches_done: int = 0  # this and the two below are of the epoch under way
    loss_sum: float = 0.0
    seconds: float = 0.0


def best_file(folder: Path, epoch: int) -> Path:
    return folder / f"best-{epoch}.safetensors"


def checksum(arrays: Mapping[str, Array], state: str) -> str:
    """The hash of what a checkpoint's file holds, which is stored in its metadata."""
    digest = hashlib.sha256(state.encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()


def _read_whole(path: Path) -> str:
    """The state in a checkpoint's file, if any. Raises ValueError if the file has changed. An older one cannot tell."""
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
    state: str = metadata.get("state", "")
    if "checksum" in metadata and metadata["checksum"] != checksum(load_file(path), state):
        raise ValueError(f"{path} has changed.")
    return state


def read_state(folder: Path) -> State | None:
    path = folder / STATE_FILE
    if not path.exists():
        return None
    try:
        stored = json.loads(_read_whole(path))
        check_version(stored, FORMAT_VERSION, path)
        state = State.model_validate(stored | {"format_version": FORMAT_VERSION})
        if state.best_epoch:
            _read_whole(best_file(folder, state.best_epoch))
    except InputError:
        raise
    except (SafetensorError, FileNotFoundError, TypeError, ValueError) as error:
        raise InputError(f"The checkpoint in {folder} is damaged. Restore it, or train into a new folder.") from error
    return state


def next_epoch_rate(settings: LoopSettings, history: Sequence[Epoch], replayed: Sequence[float] | None) -> float | None:
    """The next epoch's rate, or None when training is over."""
    if replayed is not None:
        return replayed[len(history)] if len(history) < len(replayed) else None
    if len(history) >= settings.epochs:
        return None
    rate = settings.learning_rate
    if settings.schedule == "plateau":
        best = -1.0
        epochs_without_gain = 0
        for epoch in history:
            f1 = epoch.dev_f1 or 0.0
            epochs_without_gain = 0 if f1 > best else epochs_without_gain + 1
            best = max(best, f1)
            if epochs_without_gain > settings.patience:
                rate *= settings.anneal_factor
                epochs_without_gain = 0
                if rate < settings.min_learning_rate:
                    return None
    return rate


def epochs_are_a_cap(settings: BaseSettings) -> bool:
    """The plateau schedule ends a run by itself. The linear one spreads its decay over `epochs`."""
    return isinstance(settings, LoopSettings) and settings.schedule == "plateau"


def stopped_at_cap(config: Config) -> bool:
    """Whether a finished run would have gone on, given more epochs."""
    settings = config.settings
    history = config.outcome.history
    if not epochs_are_a_cap(settings) or config.replayed_rates is not None:
        return False
    return next_epoch_rate(settings.model_copy(update={"epochs": len(history) + 1}), history, None) is not None


def step_rate(settings: LoopSettings, epoch_rate: float, epochs_done: float) -> float:
    done = epochs_done / max(settings.epochs, settings.schedule_epochs)
    rising = min(1.0, done / settings.warmup) if settings.warmup else 1.0
    return epoch_rate * rising * (1 - done if settings.schedule == "linear" else 1)


def stored_config(folder: Path) -> Config | None:
    """That of the run in a folder, finished or not."""
    if (folder / CONFIG_FILE).exists():
        return read_config(folder)
    state = read_state(folder / CHECKPOINT_FOLDER)
    return state.config if state else None


def with_stored_settings(recipe: Recipe, stored: Config) -> Recipe:
    """A run keeps its own value of each setting that the user never stated, even if its recipe has changed."""
    if stored.settings.family != recipe.settings.family and "family" not in recipe.automatic:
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


@contextmanager
def lock_output(output: Path, *, resume: bool) -> Iterator[None]:
    """Hold `output` for this run, and refuse a folder whose contents it could destroy."""
    if output.is_file():
        raise InputError(f"{output} is a file. Name a folder for the model.")
    checkpoints = output / CHECKPOINT_FOLDER
    # A run that was stopped before its first checkpoint leaves only these.
    ours = {output / LOCK_FILE, checkpoints, *([output / SCALARS_FOLDER] if checkpoints.is_dir() else [])}
    ours.update(path for pattern in SERIES_FILES for path in output.glob(pattern))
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


@dataclass(frozen=True)
class Start:
    choice: ModelChoice
    config: Config

    @classmethod
    def open(cls, source: object, cache: Path, *, trust_pickle: bool = False) -> Self:
        """The start from a `Detector`, or from whatever `load` takes."""
        choice = replace(model_of(source, trust_pickle=trust_pickle)[0], cache=cache)
        model = choice.name
        if choice.is_flair:
            choice = _converted(choice, cache / "converted")
        config = read_own_config(choice)
        if config is None:
            raise InputError(f"{model} is not a sinai-spans model. To fine-tune an encoder, use --set encoder=NAME.")
        if config.export:
            raise InputError(f"{model} is exported, and int8 weights cannot be trained. Name the model it came from.")
        if not isinstance(config.settings, LoopSettings):
            has_members = (choice.path / MEMBERS_FOLDER).is_dir()
            advice = f" Name one of the models in {model}/{MEMBERS_FOLDER}." if has_members else ""
            raise InputError(f"{model} is a {config.settings.family}, which has no weights of its own.{advice}")
        check_weights(choice.path, config.weights)
        return cls(choice, config)

    @property
    def origin(self) -> Origin:
        revision = self.choice.fingerprint() if self.config.train else _weights_hash(self.config)
        return Origin(name=Path(self.choice.name).name, revision=revision, stored=True)

    def applied_to(self, recipe: Recipe) -> Recipe:
        """The saved model decides what its weights depend on. The recipe decides how training goes on."""
        saved = self.config.settings
        family = recipe.settings.family
        if recipe.settings.fixed_by_weights != saved.fixed_by_weights:
            raise InputError(
                f"{recipe.name} trains a {family}, which cannot start from {self.choice.name}, a {saved.family}. "
                f"Use a recipe of its family, such as {self.config.recipe}."
            )
        before = flatten(saved)
        now = flatten(recipe.settings)
        for key in sorted(recipe.stated):
            if key.partition(".")[0] in saved.fixed_by_weights and before.get(key, "") != now.get(key):
                raise InputError(
                    f"{self.choice.name} has {key}={before.get(key)!r}, which --from keeps. Do not set it."
                )
        kept = list(saved.fixed_by_weights)
        if saved.family == family and "language" not in recipe.stated:
            kept += [name for name in WORD_SETTINGS if name not in recipe.stated]
        if saved.family == family:
            recipe = replace(recipe, automatic=recipe.automatic - {"family"})
            kept += [name for name in TAG_SETTINGS if name in before and name not in recipe.stated]
        return replace(recipe, settings=recipe.settings.model_copy(update={key: getattr(saved, key) for key in kept}))


def _converted(choice: ModelChoice, cache: Path) -> ModelChoice:
    """A Flair tagger as one of our models. It is kept in the cache, under its hash, since training reads it later."""
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        converted = convert_flair(choice, Path(scratch) / "model")
        folder = cache.resolve() / _weights_hash(read_config(converted.path))[:32]
        if not folder.exists():
            converted.path.replace(folder)
    return replace(converted, location=folder)


def _weights_hash(config: Config) -> str:
    """The hash of a converted tagger. A pickle's bytes differ each time, so its origin stands for it."""
    hashes = [digest for name, digest in config.weights.items() if name.endswith(".safetensors")]
    hashes += [origin.revision for origin in config.origins.values()]
    return hashlib.sha256(json.dumps([hashes, flatten(config.settings)]).encode()).hexdigest()
