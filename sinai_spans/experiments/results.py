"""`result.json`, the record of a scored run."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from sinai_spans.errors import InputError
from sinai_spans.evaluation.span_results import Results
from sinai_spans.experiments.plan import Experiment
from sinai_spans.experiments.splits import ENTITY_CORPORA
from sinai_spans.io.files import read_json
from sinai_spans.models.config import Config, DataFile, Epoch, check_version
from sinai_spans.models.migration import migrate_key
from sinai_spans.models.settings import Metric
from sinai_spans.training.recipe import flatten

FORMAT_VERSION = 2
RESULT_FILE = "result.json"


class Data(BaseModel):
    train: list[DataFile]
    dev: DataFile | None
    test: DataFile


class StandIn(BaseModel):
    used: str
    in_place_of: str


class Result(BaseModel):
    model_config = ConfigDict(protected_namespaces=())  # or pydantic before 2.10 warns of `model_sha256`

    format_version: int = FORMAT_VERSION
    recipe: str
    metric: Metric = "f1"  # of the test figures
    dev_metric: Metric = "f1"
    dev_f1: float | None
    test_f1: float
    test_f1_interval: tuple[float, float]
    test_precision: float
    test_recall: float
    test_f1_by_label: dict[str, float] = {}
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


def make_result(experiment: Experiment, config: Config, identity: str, test: DataFile, scores: Results) -> Result:
    """`scores` are those of `evaluate --json`. Named entities are scored by exact spans, as in their papers."""
    prefix = "span_" if experiment.default.about.splits in ENTITY_CORPORA else ""
    default = flatten(experiment.default.settings)
    outcome = config.outcome
    names = {setting: origin.name for setting, origin in config.origins.items()}  # never a path
    return Result(
        recipe=experiment.name,
        metric="span_f1" if prefix else "f1",
        dev_metric=config.settings.dev_metric,
        dev_f1=outcome.dev_f1,
        test_f1=scores[f"{prefix}f1"],
        test_f1_interval=scores[f"{prefix}f1_interval"],
        test_precision=scores[f"{prefix}precision"],
        test_recall=scores[f"{prefix}recall"],
        test_f1_by_label={label: of_label["span_f1"] for label, of_label in scores["labels"].items() if prefix},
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
        result = Result.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Delete it to score the model again.") from error
    result.settings = {migrate_key(key): value for key, value in result.settings.items()}
    return result
