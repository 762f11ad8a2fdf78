"""`result.json`, the record of a scored run, and the tables made from it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from sinai_spans.corpus.held_out import DEV_FILE, is_fixed_dev
from sinai_spans.errors import InputError
from sinai_spans.evaluation.metric import Scores
from sinai_spans.evaluation.tables import Table
from sinai_spans.experiments.plan import Experiment
from sinai_spans.io.files import read_json
from sinai_spans.models.config import Config, DataFile, Epoch, check_version
from sinai_spans.training.recipe import flatten

FORMAT_VERSION = 1
RESULT_FILE = "result.json"
RATERS_NOTE = (
    f"The raters recipes have {DEV_FILE} as dev. Contestants had neither the rater files nor the knowledge that\n"
    "test posts had three marking raters, and the method's design was guided by a prototype's test scores."
)


class Data(BaseModel):
    train: list[DataFile]
    dev: DataFile | None
    test: DataFile


class StandIn(BaseModel):
    used: str
    in_place_of: str


class Result(BaseModel):
    format_version: int = FORMAT_VERSION
    recipe: str
    dev_f1: float | None
    test_f1: float
    test_f1_interval: tuple[float, float]
    test_precision: float
    test_recall: float
    paper_dev_f1: float | None
    paper_test_f1: float | None
    stand_ins: dict[str, StandIn]
    epochs: int
    best_epoch: int
    recipe_epochs: int | None
    seconds: float
    hardware: str
    precision: str
    seed: int
    settings: dict[str, Any]
    revisions: dict[str, str]
    data: Data
    model_sha256: str  # of its config.json
    history: list[Epoch]


def make_result(experiment: Experiment, config: Config, identity: str, test: DataFile, scores: Scores) -> Result:
    default, outcome = flatten(experiment.default.settings), config.outcome
    names = {setting: origin.name for setting, origin in config.origins.items()}  # never a path
    return Result(
        recipe=experiment.name,
        dev_f1=outcome.dev_f1,
        test_f1=scores.f1,
        test_f1_interval=scores.f1_interval,
        test_precision=scores.precision,
        test_recall=scores.recall,
        paper_dev_f1=None if experiment.full else experiment.recipe.about.paper_dev_f1,
        paper_test_f1=experiment.recipe.about.paper_test_f1,
        stand_ins={
            setting: StandIn(used=name, in_place_of=Path(default[setting]).name)
            for setting, name in names.items()
            if Path(name).name != Path(default[setting]).name.partition("@")[0]
        },
        epochs=len(outcome.history),
        best_epoch=outcome.best_epoch,
        recipe_epochs=default.get("epochs"),
        seconds=round(outcome.seconds, 1),
        hardware=outcome.hardware,
        precision=outcome.precision,
        seed=config.settings.seed,
        settings=flatten(config.settings) | names,
        revisions={setting: origin.revision for setting, origin in config.origins.items()},
        data=Data(train=config.train, dev=config.dev, test=test),
        model_sha256=identity,
        history=outcome.history,
    )


def read_result(folder: Path) -> Result:
    path = folder / RESULT_FILE
    stored = read_json(path)
    check_version(stored, FORMAT_VERSION, path)
    try:
        return Result.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Delete it to score the model again.") from error


def interval_of(result: Result) -> str:
    return "{:.3f}-{:.3f}".format(*result.test_f1_interval)


def used_rater_files(result: Result) -> bool:
    return is_fixed_dev(result.data.dev)


def results_table(results: Sequence[Result]) -> Table:
    title = "Character F1 beside the papers'. Dev is the trial file, on which the epoch was chosen."
    return Table(
        title + ("\n" + RATERS_NOTE if any(map(used_rater_files, results)) else ""),
        ("recipe", "dev_f1", "paper's_dev", "test_f1", "95%_interval", "paper's_test", "unlike_the_recipe"),
        [
            (
                *(result.recipe, result.dev_f1, result.paper_dev_f1, result.test_f1),
                *(interval_of(result), result.paper_test_f1, departures(result)),
            )
            for result in results
        ],
    )


def demonstration_table(results: Sequence[Result]) -> Table:
    return Table(
        "DEMONSTRATION on a few hundred model-labelled posts, with tiny stand-in embeddings.\n"
        "These figures show that the pipeline runs, and say nothing of its accuracy on real comments.",
        ("recipe", "epochs", "sample_dev_f1", "sample_test_f1"),
        [(result.recipe, result.epochs, result.dev_f1, result.test_f1) for result in results],
    )


def departures(result: Result) -> str:
    notes = [f"stand-in {stand_in.used}" for stand_in in result.stand_ins.values()]
    if result.recipe_epochs and result.settings["epochs"] < result.recipe_epochs:
        notes.append(f"cut to {result.settings['epochs']} of {result.recipe_epochs} epochs")
    return "; ".join(notes)
