"""One training run, from a recipe and files to a model folder."""

import logging
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sinai_spans.detector import tag_many
from sinai_spans.errors import InputError
from sinai_spans.evaluation.metric import f1_by_post
from sinai_spans.evaluation.runs import decode_all
from sinai_spans.files import sha256
from sinai_spans.formats.posts import read_posts
from sinai_spans.models.base import Model, Trainable
from sinai_spans.models.config import CHECKPOINT_FOLDER, CONFIG_FILE, Config, DataFile, Outcome, read_config
from sinai_spans.models.folder import require_packages, save_model
from sinai_spans.models.lexicon import Lexicon
from sinai_spans.models.settings import BilstmCrfSettings, LexiconSettings, WordClassifierSettings
from sinai_spans.spans import Post
from sinai_spans.training.recipe import Recipe
from sinai_spans.training.sameness import require_same_run

log = logging.getLogger(__name__)
LOCK_FILE = ".lock"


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
    corpora = [read_posts(path) for path in train_files]
    dev = read_posts(dev_file) if dev_file else []
    config = Config(
        recipe=recipe.name,
        settings=recipe.settings,
        origins={},
        train=[describe_file(path, posts) for path, posts in zip(train_files, corpora, strict=True)],
        dev=describe_file(dev_file, dev) if dev_file else None,
        replayed_rates=_rates_to_replay(replay, recipe) if replay else None,
    )
    if config.dev and config.dev.sha256 in {file.sha256 for file in config.train}:
        log.warning("The dev file is also a training file, so the dev figure says nothing about new text.")
    with _claim(output, resume=resume):
        if (output / CONFIG_FILE).exists():
            finished = read_config(output)
            require_same_run(finished, config, output, finished=True)
            log.info("%s is already trained.", output)
            config = finished
        else:
            model = _fit(config, [post for posts in corpora for post in posts], dev, output, cache)
            save_model(output, model, config)
        shutil.rmtree(output / CHECKPOINT_FOLDER)
    return config


def describe_file(path: Path, posts: Sequence[Post]) -> DataFile:
    return DataFile(name=path.name, sha256=sha256(path), posts=len(posts))


def create_model(settings: BilstmCrfSettings | WordClassifierSettings, cache: Path) -> Trainable[Any]:
    if isinstance(settings, BilstmCrfSettings):
        from sinai_spans.models.bilstm_crf import BilstmCrf

        return BilstmCrf.create(settings, cache)
    from sinai_spans.models.word_classifier import WordClassifier

    return WordClassifier.create(settings)


def dev_f1(model: Model, posts: Sequence[Post]) -> float:
    taggings = list(tag_many(model, [post.text for post in posts]))
    return float(f1_by_post(posts, decode_all(taggings, None)).mean())


def _fit(config: Config, posts: list[Post], dev: list[Post], output: Path, cache: Path) -> Model:
    """Train a model, and complete `config` with its origins and outcome."""
    settings = config.settings
    if isinstance(settings, LexiconSettings):
        began = time.monotonic()
        lexicon = Lexicon.mine(settings, posts)
        config.outcome = Outcome(dev_f1=dev_f1(lexicon, dev) if dev else None, seconds=time.monotonic() - began)
        return lexicon

    from sinai_spans.training.checkpoint import State, read_state
    from sinai_spans.training.loop import Loop

    state = read_state(output / CHECKPOINT_FOLDER) or State(config=config)
    model = create_model(settings, cache)
    config.origins = model.origins
    require_same_run(state.config, config, output, finished=False)
    state.config = config
    loop = Loop(model, settings, posts, output / CHECKPOINT_FOLDER)
    config.outcome = loop.run(state, partial(dev_f1, model, dev) if dev else None)
    return model


def _rates_to_replay(folder: Path, recipe: Recipe) -> list[float]:
    first = read_config(folder)
    require_same_run(first, first.model_copy(update={"settings": recipe.settings}), folder, finished=True)
    return [epoch.learning_rate for epoch in first.outcome.history[: first.outcome.best_epoch]]


@contextmanager
def _claim(output: Path, *, resume: bool) -> Iterator[None]:
    """Hold `output` for this run, and refuse a folder whose contents it could destroy."""
    if output.is_file():
        raise InputError(f"{output} is a file. Name a folder for the model.")
    checkpoints = output / CHECKPOINT_FOLDER
    contents = {path for path in output.glob("*") if path.name != LOCK_FILE}
    begun = (output / CONFIG_FILE).exists() or any(
        any(checkpoints.glob(name)) for name in ("state.safetensors", "best-[0-9]*.safetensors")
    )
    if begun and not resume:
        raise InputError(f"{output} already holds a run. Add --resume to go on with it, or choose another --output.")
    if not begun and (contents - {checkpoints} or any(checkpoints.glob("[!.]*"))):
        raise InputError(f"{output} holds other files. Choose an empty or new folder for --output.")
    output.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(output / LOCK_FILE, timeout=0):
            checkpoints.mkdir(exist_ok=True)
            yield
    except Timeout as error:
        raise InputError(f"Another process is training into {output}. Wait for it, or stop it.") from error
    (output / LOCK_FILE).unlink(missing_ok=True)
