"""One training run, from a recipe and labelled posts to a model folder."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sinai_spans.errors import InputError
from sinai_spans.families.loading import read_config
from sinai_spans.families.table import FAMILIES, family_of, resolve
from sinai_spans.models.config import CHECKPOINT_FOLDER, CONFIG_FILE, Config
from sinai_spans.models.folder import finish_folder
from sinai_spans.models.weights import model_files
from sinai_spans.training.data import PostSource, TrainingData, describe_file, is_rater_folder, read_source
from sinai_spans.training.fingerprint import extends, require_same_run, stored_config, with_stored_settings
from sinai_spans.training.fitting import Training
from sinai_spans.training.labels import warn_of_cut_words, warn_of_overlaps, with_labels
from sinai_spans.training.lock import lock_output
from sinai_spans.training.recipe import Recipe
from sinai_spans.training.schedule import stopped_at_cap
from sinai_spans.training.start import Start

log = logging.getLogger(__name__)


def train(
    recipe: Recipe,
    train_files: Sequence[PostSource],
    output: Path,
    *,
    cache: Path,
    dev_file: PostSource | None = None,
    replay: Path | None = None,
    resume: bool = False,
    start_from: str | Path | None = None,
    trust_pickle: bool = False,
) -> Config:
    """Train, choosing the epoch on `dev_file`; or, with none, replay the schedule of the model in `replay`.

    The arguments are those of `sinai_spans.train`. It returns the config that was saved in `output`.
    """
    if (dev_file is None) == (replay is None):
        raise InputError("Give one of --dev FILE, to choose the epoch on, and --replay MODEL, to repeat its schedule.")
    family = FAMILIES[recipe.settings.family]
    family.require_packages()
    start = Start.open(start_from, cache) if start_from else None
    if start:
        recipe = start.applied_to(recipe)
    elif recipe.settings.pickles and not trust_pickle:
        raise InputError(
            f"{recipe.settings.pickles[0]} is a pickle, and opening one runs its code. "
            "If you trust it, add --trust-pickle."
        )
    earlier = (stored_config(output) if resume else None) or (read_config(replay) if replay else None)
    goes_on = earlier is not None and earlier.recipe == recipe.name
    if earlier and goes_on:
        recipe = with_stored_settings(recipe, earlier)

    dev = [] if dev_file is None else read_source(dev_file)
    data: TrainingData = resolve(family.reader)(train_files, recipe.settings, dev)
    if not goes_on and not any(map(is_rater_folder, train_files)):
        recipe = replace(recipe, settings=with_labels(recipe.settings, data.posts, recipe.stated))
        warn_of_cut_words(recipe.settings, data.posts)
        warn_of_overlaps(recipe.settings, data.posts)
    config = Config(
        recipe=recipe.name,
        settings=recipe.settings,
        stated=sorted(recipe.stated),
        origins={},
        started_from=start.origin if start else None,
        train=data.files,
        dev=None if dev_file is None else describe_file(dev_file, dev),
        replayed_rates=_rates_to_replay(replay, recipe) if replay else None,
    )
    if config.dev and config.dev.sha256 in {file.sha256 for file in config.train}:
        log.warning("The dev file is also a training file, so the dev figure says nothing about new text.")
    with lock_output(output, resume=resume):
        return _finish(Training(config, data, dev, output, cache, train_files, dev_file, replay, start))


def _finish(training: Training) -> Config:
    """Do what is left of the run. The checkpoint stays only if a higher cap on epochs could use it."""
    config = training.config
    output = training.output
    finished = read_config(output) if (output / CONFIG_FILE).exists() else None
    if finished and not extends(config, finished):
        require_same_run(finished, config, output, finished=True)
        log.info("%s is already trained.", output)
        config = finished
    else:
        other_files = set(model_files(output)) - set(finished.weights) if finished and finished.weights else set()
        resolve(family_of(config).trainer)(training)
        finish_folder(output, config, other_files)
    checkpoints = output / CHECKPOINT_FOLDER
    if not stopped_at_cap(config) or not any(checkpoints.iterdir()):
        shutil.rmtree(checkpoints)
    return config


def _rates_to_replay(folder: Path, recipe: Recipe) -> list[float]:
    first = read_config(folder)
    require_same_run(first, first.model_copy(update={"settings": recipe.settings}), folder, finished=True)
    return [epoch.learning_rate for epoch in first.outcome.history[: first.outcome.best_epoch]]
