"""One experiment: train or resume, then score on test, once."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sinai_spans.corpus.fetch import RATER_FOLDER, TEST, TRAIN, TRIAL
from sinai_spans.corpus.held_out import DEV_FILE, write_dev
from sinai_spans.errors import InputError
from sinai_spans.evaluation.metric import score
from sinai_spans.evaluation.runs import model_run
from sinai_spans.experiments.plan import Experiment
from sinai_spans.experiments.results import RESULT_FILE, Result, make_result, read_result
from sinai_spans.formats.posts import read_posts
from sinai_spans.formats.predictions import FILE_NAME, write_predictions
from sinai_spans.io.files import sha256, write_json
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import CONFIG_FILE, Config, read_config
from sinai_spans.models.settings import WordClassifierSettings
from sinai_spans.training.data import describe_file
from sinai_spans.training.grid import train_grid
from sinai_spans.training.run import train

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Splits:
    train: Path
    trial: Path
    test: Path

    @classmethod
    def of_task(cls, folder: Path) -> Self:
        if missing := [name for name in (TRAIN, TRIAL, TEST) if not (folder / name).is_file()]:
            raise InputError(
                f"{folder} lacks {', '.join(missing)}. Run `sinai-spans corpus fetch`, name their folder with --data, "
                "or try --sample."
            )
        return cls(folder / TRAIN, folder / TRIAL, folder / TEST)

    def rater_folder(self) -> Path:
        """It stands among the task's files, or beside their folder."""
        data = self.test.resolve().parent
        beside = data.parent / RATER_FOLDER
        return beside if beside.is_dir() and not (data / RATER_FOLDER).is_dir() else data / RATER_FOLDER


@dataclass(frozen=True)
class Workspace:
    runs: Path
    results: Path
    cache: Path


def run_experiment(experiment: Experiment, splits: Splits, workspace: Workspace, *, grid: bool = False) -> Result:
    log.info("== %s", experiment.name)
    posts = read_posts(splits.test)
    config = _train(experiment, splits, workspace, grid=grid)
    model, folder = workspace.runs / experiment.name, workspace.results / experiment.name
    identity, test = sha256(model / CONFIG_FILE), describe_file(splits.test, posts)
    if (folder / RESULT_FILE).exists() and (folder / FILE_NAME).exists():
        earlier = read_result(folder)
        if (earlier.model_sha256, earlier.data.test) == (identity, test):
            return earlier
    predictions = model_run(ModelChoice.of(model, cache=workspace.cache), posts).predictions
    result = make_result(experiment, config, identity, test, score(posts, predictions))
    (folder / RESULT_FILE).unlink(missing_ok=True)  # so that it never stands beside another model's predictions
    write_predictions(folder / FILE_NAME, predictions)
    write_json(folder / RESULT_FILE, result.model_dump())
    return result


def _train(experiment: Experiment, splits: Splits, workspace: Workspace, *, grid: bool) -> Config:
    recipe, output, cache = experiment.recipe, workspace.runs / experiment.name, workspace.cache
    grid = grid and isinstance(recipe.settings, WordClassifierSettings)
    if experiment.full:
        first = workspace.runs / recipe.name
        if grid:
            recipe = replace(recipe, settings=read_config(first).settings)
        return train(recipe, [splits.train, splits.trial], output, cache=cache, replay=first, resume=True)
    if recipe.about.splits == "raters":
        raters, dev = splits.rater_folder(), workspace.runs / DEV_FILE
        write_dev(raters, dev)
        return train(recipe, [raters], output, cache=cache, dev_file=dev, resume=True)
    trainer = train_grid if grid else train
    return trainer(recipe, [splits.train], output, cache=cache, dev_file=splits.trial, resume=True)
