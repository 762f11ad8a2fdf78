"""One training run, from a recipe and files to a model folder."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sinai_spans.errors import InputError
from sinai_spans.formats.posts import read_posts
from sinai_spans.models.config import CHECKPOINT_FOLDER, CONFIG_FILE, Config, read_config
from sinai_spans.models.families import FAMILIES, resolve
from sinai_spans.models.folder import finish_folder
from sinai_spans.training.data import TrainingData, describe_file
from sinai_spans.training.fingerprint import require_same_run
from sinai_spans.training.fitting import Training
from sinai_spans.training.labels import with_labels
from sinai_spans.training.lock import lock_output
from sinai_spans.training.recipe import Recipe

log = logging.getLogger(__name__)


def train(
    recipe: Recipe,
    train_files: Sequence[Path],
    output: Path,
    *,
    cache: Path,
    dev_file: Path | None = None,
    replay: Path | None = None,
    resume: bool = False,
) -> Config:
    """Train, choosing the epoch on `dev_file`; or, with none, replay the schedule of the model in `replay`."""
    if (dev_file is None) == (replay is None):
        raise InputError("Give one of --dev FILE, to choose the epoch on, and --replay MODEL, to repeat its schedule.")
    family = FAMILIES[recipe.settings.family]
    family.require_packages()
    dev = read_posts(dev_file) if dev_file else []
    data: TrainingData = resolve(family.reader)(train_files, recipe.settings, dev)
    if not any(path.is_dir() for path in train_files):
        recipe = replace(recipe, settings=with_labels(recipe.settings, data.posts, frozenset()))
    config = Config(
        recipe=recipe.name,
        settings=recipe.settings,
        origins={},
        train=data.files,
        dev=describe_file(dev_file, dev) if dev_file else None,
        replayed_rates=_rates_to_replay(replay, recipe) if replay else None,
    )
    if config.dev and config.dev.sha256 in {file.sha256 for file in config.train}:
        log.warning("The dev file is also a training file, so the dev figure says nothing about new text.")
    with lock_output(output, resume=resume):
        if (output / CONFIG_FILE).exists():
            finished = read_config(output)
            require_same_run(finished, config, output, finished=True)
            log.info("%s is already trained.", output)
            config = finished
        else:
            resolve(family.trainer)(Training(config, data, dev, output, cache, train_files, dev_file, replay))
            finish_folder(output, config)
        shutil.rmtree(output / CHECKPOINT_FOLDER)
    return config


def _rates_to_replay(folder: Path, recipe: Recipe) -> list[float]:
    first = read_config(folder)
    require_same_run(first, first.model_copy(update={"settings": recipe.settings}), folder, finished=True)
    return [epoch.learning_rate for epoch in first.outcome.history[: first.outcome.best_epoch]]
