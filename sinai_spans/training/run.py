"""A training run, from a recipe and labelled posts to a model folder.

`fit.py` fits the model, and an ensemble is a run for each member. `series.py` makes several runs.
"""

import logging
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sinai_spans.corpus.corpus import open_corpus
from sinai_spans.errors import InputError
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.families.lexicon import LexiconSettings
from sinai_spans.families.loading import open_model, read_config, require_packages
from sinai_spans.families.raters.settings import EnsembleSettings
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import CHECKPOINT_FOLDER, CONFIG_FILE, MEMBERS_FOLDER, Config, Outcome
from sinai_spans.models.folder import finish_folder
from sinai_spans.moderator.settings import ModeratorSettings
from sinai_spans.training import data
from sinai_spans.training.fit import Training, fit_lexicon, fit_network, forget_epochs
from sinai_spans.training.recipe import Recipe, RecipeNotes, flatten
from sinai_spans.training.resume import (
    Start,
    adopt_same_run,
    extends,
    lock_output,
    require_same_run,
    stopped_at_cap,
    stored_config,
    with_stored_settings,
)

log = logging.getLogger(__name__)


def train(
    recipe: Recipe,
    train_files: Sequence[data.PostSource],
    output: Path,
    *,
    cache: Path,
    dev_file: data.PostSource | None = None,
    replay: Path | None = None,
    resume: bool = False,
    start_from: object = None,
    embeddings: object = None,
    trust_pickle: bool = False,
) -> Config:
    """Train, choosing the epoch on `dev_file` or on held-out posts, or else replaying the schedule of `replay`.

    The arguments are those of `sinai_spans.train`. It returns the config that was saved in `output`.
    """
    if dev_file is not None and replay is not None:
        raise InputError("Give one of --dev FILE, to choose the epoch on, and --replay MODEL, to repeat its schedule.")
    if not train_files:
        raise InputError("There are no posts to train on.")
    if dev_file is None and replay is None:
        if isinstance(recipe.settings, ModeratorSettings):
            raise InputError("A moderator needs --dev FILE: posts with gold spans, to choose the epoch on.")
        train_files, dev_file = data.hold_out(train_files, getattr(recipe.settings, "min_dev_spans", 0))
    require_packages(recipe.settings)
    parts: Sequence[Any] = ()
    if embeddings is not None:
        recipe, parts = _with_flair_embeddings(recipe, embeddings, starts_anew=start_from is None)
    start = None if start_from is None else Start.open(start_from, cache, trust_pickle=trust_pickle)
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
    else:
        recipe = recipe.for_encoder(start.choice.path if start else None)

    dev_corpus = None if dev_file is None else open_corpus(dev_file)
    dev = dev_corpus.posts if dev_corpus else []
    if isinstance(recipe.settings, ModeratorSettings):
        from sinai_spans.moderator.train.sources import read_training_posts

        read = read_training_posts(train_files, recipe.settings, dev)
    else:
        read = data.read_data(train_files, recipe.settings, dev)
    if not goes_on and not any(map(data.is_rater_folder, train_files)):
        recipe = data.for_corpus(recipe, read.posts)
        data.warn_of_cut_words(recipe.settings, read.posts)
        data.warn_of_overlaps(recipe.settings, read.posts)
    config = Config(
        recipe=recipe.name,
        settings=recipe.settings,
        stated=sorted(recipe.stated),
        origins={},
        started_from=start.origin if start else None,
        train=read.files,
        dev=data.describe_corpus(dev_corpus) if dev_corpus else None,
        replayed_rates=_rates_to_replay(replay, recipe) if replay else None,
    )
    if config.dev and config.dev.sha256 in {file.sha256 for file in config.train}:
        log.warning("The dev file is also a training file, so the dev figure says nothing about new text.")
    training = Training(config, read, dev, output, cache, start, parts, trust_pickle)
    with lock_output(output, resume=resume):
        finished = read_config(output) if (output / CONFIG_FILE).exists() else None
        if finished and not extends(config, finished):
            require_same_run(finished, config, output, finished=True)
            log.info("%s is already trained.", output)
            config = finished
        else:
            if isinstance(config.settings, EnsembleSettings):
                _fit_ensemble(training, replay, partial(train, train_files=train_files, cache=cache, dev_file=dev_file))
            else:
                _fit_one(training)
            finish_folder(output, config)
        checkpoints = output / CHECKPOINT_FOLDER
        forget_epochs(checkpoints)
        if not stopped_at_cap(config) or not any(checkpoints.iterdir()):  # else a higher cap on epochs could use it
            shutil.rmtree(checkpoints)
    return config


def _with_flair_embeddings(recipe: Recipe, embeddings: object, *, starts_anew: bool) -> tuple[Recipe, Sequence[Any]]:
    """The recipe with Flair's embeddings in place of its frozen ones, unless the user set those; and the parts."""
    if not isinstance(recipe.settings, BilstmCrfSettings) or not starts_anew:
        raise InputError("`embeddings` is for a new BiLSTM-CRF, as the recipe sinai-glove trains without start_from.")
    from sinai_spans.embeddings import exchange
    from sinai_spans.families.bilstm_crf.network import embeddings_setting
    from sinai_spans.networks.base import choose_device

    parts = []
    for part in exchange.unstacked(embeddings):
        exchange.require_frozen(part)
        parts.append(exchange.from_flair(part, choose_device(recipe.settings.device)))
    frozen = [key for key in flatten(recipe.settings) if key.partition(".")[0] in ("vectors", "encoders", "flair")]
    values = {key: "" for key in frozen if key not in recipe.stated}
    values |= {f"embeddings.{place}": kind for place, kind in embeddings_setting(parts).items()}
    return recipe.changed(values), parts


def _rates_to_replay(folder: Path, recipe: Recipe) -> list[float]:
    first = read_config(folder)
    require_same_run(first, first.model_copy(update={"settings": recipe.settings}), folder, finished=True)
    return [epoch.learning_rate for epoch in first.outcome.history[: first.outcome.best_epoch]]


def _fit_one(training: Training) -> None:
    if isinstance(training.config.settings, LexiconSettings):
        fit_lexicon(training)
    elif isinstance(training.config.settings, ModeratorSettings):
        from sinai_spans.moderator.train.fit import fit_moderator

        fit_moderator(training)
    else:
        fit_network(training)


def _fit_ensemble(training: Training, replay: Path | None, train_member: Callable[..., Config]) -> None:
    config = training.config
    output = training.output
    outcomes = []
    for name, member in config.settings.members.items():
        log.info("Member %s", name)
        folder = output / MEMBERS_FOLDER / name
        adopt_same_run(output.resolve().parent / name, config.model_copy(update={"settings": member}), folder)
        prefix = f"members.{name}."
        stated = frozenset(key.removeprefix(prefix) for key in config.stated if key.startswith(prefix))
        recipe = Recipe(name, RecipeNotes(), member, stated | {"splitter", "labels"})
        trained = train_member(recipe, output=folder, replay=replay and replay / MEMBERS_FOLDER / name, resume=True)
        outcomes.append(trained.outcome)
        config.settings.members[name] = trained.settings
        config.origins |= {prefix + setting: origin for setting, origin in trained.origins.items()}
    config.outcome = Outcome(
        dev_f1=training.dev_f1(open_model(ModelChoice.of(output), config)),
        seconds=sum(outcome.seconds for outcome in outcomes),
        hardware=outcomes[0].hardware,
        precision=outcomes[0].precision,
    )
