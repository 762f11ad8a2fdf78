"""One training run, from a recipe and files to a model folder."""

import logging
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sinai_spans.detector import tag_many
from sinai_spans.errors import InputError
from sinai_spans.evaluation.metric import f1_by_post
from sinai_spans.evaluation.runs import decode_all
from sinai_spans.formats.posts import read_posts
from sinai_spans.models.base import Model, Savable, Trainable
from sinai_spans.models.config import CHECKPOINT_FOLDER, CONFIG_FILE, Config, Outcome, read_config
from sinai_spans.models.ensemble import MEMBERS_FOLDER
from sinai_spans.models.folder import finish_folder, require_packages
from sinai_spans.models.lexicon import Lexicon
from sinai_spans.models.loading import load_ensemble
from sinai_spans.models.settings import (
    BilstmCrfSettings,
    EnsembleSettings,
    LexiconSettings,
    ModeratorSettings,
    RaterNetworkSettings,
    WordClassifierSettings,
)
from sinai_spans.moderation.moderator import Gated
from sinai_spans.spans import Post
from sinai_spans.training.data import TrainingData, describe_file, read_training_data, with_labels
from sinai_spans.training.fingerprint import adopt_same_run, require_same_run
from sinai_spans.training.lock import claim
from sinai_spans.training.moderator.calibration import calibrate
from sinai_spans.training.moderator.pseudo_labels import pseudo_label
from sinai_spans.training.recipe import About, Recipe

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
    require_packages(recipe.settings)
    dev = read_posts(dev_file) if dev_file else []
    data = read_training_data(train_files, recipe.settings, dev)
    if not any(path.is_dir() for path in train_files):
        recipe = replace(recipe, settings=with_labels(recipe.settings, data.posts))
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
    with claim(output, resume=resume):
        if (output / CONFIG_FILE).exists():
            finished = read_config(output)
            require_same_run(finished, config, output, finished=True)
            log.info("%s is already trained.", output)
            config = finished
        elif isinstance(recipe.settings, EnsembleSettings):
            train_one = partial(train, train_files=train_files, cache=cache, dev_file=dev_file, resume=True)
            _fit_ensemble(config, recipe.settings, train_one, dev, output, replay)
            finish_folder(output, config)
        else:
            _fit(config, data, dev, output, cache).save(output)
            finish_folder(output, config)
        shutil.rmtree(output / CHECKPOINT_FOLDER)
    return config


def create_model(
    settings: BilstmCrfSettings | WordClassifierSettings | RaterNetworkSettings, cache: Path
) -> Trainable[Any]:
    if isinstance(settings, BilstmCrfSettings):
        from sinai_spans.networks.bilstm_crf import BilstmCrf

        return BilstmCrf.create(settings, cache)
    if isinstance(settings, ModeratorSettings):
        from sinai_spans.networks.moderator import Moderator

        return Moderator.create(settings)
    if isinstance(settings, RaterNetworkSettings):
        from sinai_spans.networks.raters import RaterModel

        return RaterModel.create(settings)
    from sinai_spans.networks.word_classifier import WordClassifier

    return WordClassifier.create(settings)


def dev_f1(model: Model, posts: Sequence[Post]) -> float:
    taggings = list(tag_many(model, [post.text for post in posts]))
    return float(f1_by_post(posts, decode_all(taggings, None)).mean())


def _fit(config: Config, data: TrainingData, dev: list[Post], output: Path, cache: Path) -> Savable:
    """Train a model, and complete `config` with its origins and outcome."""
    settings = config.settings
    if isinstance(settings, LexiconSettings):
        began = time.monotonic()
        lexicon = Lexicon.mine(settings, data.posts)
        config.outcome = Outcome(dev_f1=dev_f1(lexicon, dev) if dev else None, seconds=time.monotonic() - began)
        return lexicon

    assert not isinstance(settings, EnsembleSettings)
    from sinai_spans.training.checkpoint import State, read_state
    from sinai_spans.training.loop import Loop

    state = read_state(output / CHECKPOINT_FOLDER) or State(config=config)
    model = create_model(settings, cache)
    config.origins, posts = dict(model.origins), data.posts
    if isinstance(settings, ModeratorSettings) and settings.teacher:
        posts, config.origins["teacher"] = pseudo_label(posts, settings, cache)
    require_same_run(state.config, config, output, finished=False)
    state.config = config
    loop = Loop(model, settings, posts, output / CHECKPOINT_FOLDER)
    config.outcome = loop.run(state, partial(dev_f1, model, dev) if dev else None)
    if isinstance(model, Gated):
        model.gate = calibrate(model, data.calibration)
    return model


def _fit_ensemble(
    config: Config,
    settings: EnsembleSettings,
    train_one: Callable[..., Config],
    dev: list[Post],
    output: Path,
    replay: Path | None,
) -> None:
    """Train each member into its own folder, and complete `config` with their origins and the outcome."""
    outcomes = []
    for name, member in settings.members.items():
        log.info("Member %s", name)
        folder = output / MEMBERS_FOLDER / name
        adopt_same_run(output.resolve().parent / name, config.model_copy(update={"settings": member}), folder)
        schedule = replay and replay / MEMBERS_FOLDER / name
        trained = train_one(Recipe(name, About(), member), output=folder, replay=schedule)
        outcomes.append(trained.outcome)
        config.origins |= {f"members.{name}.{setting}": origin for setting, origin in trained.origins.items()}
    config.outcome = Outcome(
        dev_f1=dev_f1(load_ensemble(output, settings), dev) if dev else None,
        seconds=sum(outcome.seconds for outcome in outcomes),
        hardware=outcomes[0].hardware,
        precision=outcomes[0].precision,
    )


def _rates_to_replay(folder: Path, recipe: Recipe) -> list[float]:
    first = read_config(folder)
    require_same_run(first, first.model_copy(update={"settings": recipe.settings}), folder, finished=True)
    return [epoch.learning_rate for epoch in first.outcome.history[: first.outcome.best_epoch]]
