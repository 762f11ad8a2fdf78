"""The papers' runs: plan each, train or resume it, score it on test once, write `result.json`, and tabulate them.

Read `run_experiment` first. It takes one `Experiment` of those that `make_plan` lists.
"""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from sinai_spans.corpus.predictions import FILE_NAME, WITHHELD, write_predictions
from sinai_spans.corpus.reading import read_posts
from sinai_spans.corpus.task import DEV_FILE, RATER_FOLDER, TEST, TRAIN, TRIAL, write_dev
from sinai_spans.corpus.tokens import bio_tags, tokens_of
from sinai_spans.errors import InputError
from sinai_spans.evaluation.results import Cell, Results, ResultTable, span_results
from sinai_spans.evaluation.runs import model_run, write_spans
from sinai_spans.families.loading import read_config
from sinai_spans.families.nested.settings import NestedSettings
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.io.files import read_json, sha256, write_json, write_text
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import CONFIG_FILE, Config, DataFile, Epoch, check_version, migrate_key
from sinai_spans.models.settings import Metric
from sinai_spans.spans import Annotation, Post
from sinai_spans.training.data import describe_file
from sinai_spans.training.recipe import Recipe, flatten, load_recipe, split_override, unflatten
from sinai_spans.training.resume import is_free
from sinai_spans.training.series import Series

log = logging.getLogger(__name__)

# The corpora of named entities, by their folders, with the suffix of their files. They are scored by exact spans.
ENTITY_CORPORA = {"wnut17": ".conll", "litbank": ".jsonl"}

FULL = "-full"
GROUPS = {
    "lexicon": ["lexicon"],
    "sinai": [f"sinai-{name}" for name in ("glove", "bert", "xlm", "stacked")],
    "youngsheldon": [
        f"youngsheldon-{name}" for name in ("bert", "electra", "roberta", "xlm-roberta", "t5", "xlnet", "mpnet")
    ],
    "contest-best": ["contest-best"],
    "raters": [f"raters-{name}" for name in ("minilm", "roberta", "best")],
    "wnut17": ["wnut17-stacked", "wnut17-roberta"],
    "litbank": ["litbank-roberta"],
}
TOXIC_SPANS = [name for name in GROUPS if name not in ENTITY_CORPORA]  # what is run when no recipe is named
TAGS_FILE = "test.conll"
SPANS_FILE = "test.jsonl"

FORMAT_VERSION = 2
RESULT_FILE = "result.json"

TASK_NOTE = "Character F1 beside the papers'. Dev is the trial file, on which the epoch was chosen."
RATERS_NOTE = (
    f"The raters recipes have {DEV_FILE} as dev. Contestants had neither the rater files nor the knowledge that\n"
    "test posts had three marking raters, and the method's design was guided by a prototype's test scores."
)
ENTITIES_NOTE = "The wnut17 and litbank recipes are scored by exact-span F1, and have their corpus's own dev set."


@dataclass(frozen=True)
class Splits:
    train: Path
    trial: Path
    test: Path

    @classmethod
    def find(cls, corpus: str, data: Path) -> Self:
        """The task's files are in `data`. Those of one of `ENTITY_CORPORA` may also be in a folder of its name."""
        names = [TRAIN, TRIAL, TEST]
        advice = "Run `sinai-spans corpus fetch`, name their folder with --data, or try --sample."
        if corpus in ENTITY_CORPORA:
            names = [split + ENTITY_CORPORA[corpus] for split in ("train", "dev", "test")]
            advice = f"docs/training.md names the files of {corpus}."
            data = data if (data / names[0]).is_file() else _in_or_beside(data, corpus)
        missing = [name for name in names if not (data / name).is_file()]
        if missing:
            raise InputError(f"{data} lacks {', '.join(missing)}. {advice}")
        return cls(*(data / name for name in names))


def _in_or_beside(data: Path, name: str) -> Path:
    """Another corpus's folder stands among the task's files, or beside their folder."""
    beside = data.resolve().parent / name
    return beside if beside.is_dir() and not (data / name).is_dir() else data / name


@dataclass(frozen=True)
class Experiment:
    recipe: Recipe
    default: Recipe  # before any override
    full: bool  # the second protocol: train and trial together, on the first one's schedule
    seeded: bool = False  # one of several runs that differ only in their seed

    @property
    def protocol(self) -> str:
        return self.recipe.name + FULL if self.full else self.recipe.name

    @property
    def name(self) -> str:
        return f"{self.protocol}-seed{self.recipe.settings.seed}" if self.seeded else self.protocol

    def with_seed(self, seed: int) -> Self:
        return replace(self, recipe=self.recipe.with_seed(seed), seeded=True)


def make_plan(names: Sequence[str], overrides: Sequence[str], *, optional: Sequence[str] = ()) -> list[Experiment]:
    """Each override goes to the recipes that use its setting, and must suit at least one unless `optional`."""
    plan: dict[str, Experiment] = {}
    unused = {split_override(override)[0] for override in overrides}
    for name in names or TOXIC_SPANS:
        base = name.removesuffix(FULL)
        for member in GROUPS.get(base, [base]):
            default = load_recipe(member)
            if name != base and default.about.splits == "raters":
                raise InputError(f"{member} trains on the rater files, so it has no {FULL} protocol.")
            keys = {key for key, value in flatten(default.settings).items() if value != ""}
            unused -= keys
            recipe = load_recipe(member, [item for item in (*optional, *overrides) if split_override(item)[0] in keys])
            for full in (False, True) if name != base else (False,):
                experiment = Experiment(recipe, default, full)
                if plan.setdefault(experiment.name, experiment) != experiment:
                    raise InputError(f"Two different recipes are named {recipe.name}. Rename the file of one.")
    if unused:
        raise InputError(
            f"None of these recipes uses {', '.join(sorted(unused))}. docs/training.md lists the settings."
        )
    return list(plan.values())


class Data(BaseModel):
    train: list[DataFile]
    dev: DataFile | None
    test: DataFile


class StandIn(BaseModel):
    used: str
    in_place_of: str


class ExperimentResult(BaseModel):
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


def make_result(
    experiment: Experiment, config: Config, identity: str, test: DataFile, scores: Results
) -> ExperimentResult:
    """`scores` are those of `evaluate --json`. Named entities are scored by exact spans, as in their papers."""
    prefix = "span_" if experiment.default.about.splits in ENTITY_CORPORA else ""
    default = flatten(experiment.default.settings)
    outcome = config.outcome
    names = {setting: origin.name for setting, origin in config.origins.items()}  # never a path
    return ExperimentResult(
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


def read_result(folder: Path) -> ExperimentResult:
    path = folder / RESULT_FILE
    stored = read_json(path)
    check_version(stored, FORMAT_VERSION, path)
    try:
        result = ExperimentResult.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Delete it to score the model again.") from error
    result.settings = {migrate_key(key): value for key, value in result.settings.items()}
    return result


def run_experiment(
    experiment: Experiment, splits: Splits, *, runs: Path, results: Path, cache: Path, grid: bool
) -> ExperimentResult:
    """Train into a folder of `runs`, and write the predictions and figures to one of `results`, unless that is done."""
    log.info("== %s", experiment.name)
    posts = read_posts(splits.test)
    _train(experiment, splits, runs, cache, grid=grid)
    model = runs / experiment.name
    folder = results / experiment.name
    identity = sha256(model / CONFIG_FILE)
    test = describe_file(splits.test, posts)
    predictions = folder / _predictions_name(experiment, posts)
    if (folder / RESULT_FILE).exists() and predictions.exists():
        earlier = read_result(folder)
        if (earlier.model_sha256, earlier.data.test) == (identity, test):
            return earlier
    run = model_run(ModelChoice.of(model, cache=cache), posts)
    result = make_result(experiment, read_config(model), identity, test, span_results(posts, run, {}))
    (folder / RESULT_FILE).unlink(missing_ok=True)  # so that it never stands beside another model's predictions
    if predictions.name == SPANS_FILE:
        write_spans(predictions, run.taggings)
    elif predictions.name == TAGS_FILE:
        write_text(predictions, "".join(_tag_rows(posts, run.annotations)))
    else:
        write_predictions(predictions, run.predictions)
    write_json(folder / RESULT_FILE, result.model_dump())
    return result


def _predictions_name(experiment: Experiment, posts: Sequence[Post]) -> str:
    """Tags cannot hold nested spans, and the task's own format holds no labels."""
    if isinstance(experiment.recipe.settings, NestedSettings):
        return SPANS_FILE
    if all(post.tokens is not None for post in posts):
        return TAGS_FILE
    return SPANS_FILE if experiment.default.about.splits in ENTITY_CORPORA else FILE_NAME


def _tag_rows(posts: Sequence[Post], annotations: Sequence[Annotation]) -> Iterator[str]:
    """A row for each token's predicted tag. It holds nothing of the corpus, so it can be published."""
    for post, spans in zip(posts, annotations, strict=True):
        yield from (f"{WITHHELD}\t{tag}\n" for tag in bio_tags(spans, tokens_of(post)))
        yield "\n"


def _train(experiment: Experiment, splits: Splits, runs: Path, cache: Path, *, grid: bool) -> None:
    recipe = experiment.recipe
    grid = grid and isinstance(recipe.settings, WordClassifierSettings)
    sources = [splits.train]
    options = {"cache": cache, "resume": True, "dev_file": splits.trial}
    if experiment.full:
        first = runs / replace(experiment, full=False).name
        recipe = recipe.changed({"learning_rate": read_config(first).settings.learning_rate}) if grid else recipe
        sources.append(splits.trial)
        options |= {"dev_file": None, "replay": first}
    elif recipe.about.splits == "raters":
        sources = [_in_or_beside(splits.test.resolve().parent, RATER_FOLDER)]
        options["dev_file"] = runs / DEV_FILE
        write_dev(sources[0], runs / DEV_FILE)
    Series(sources, options, grid=grid and not experiment.full).train(recipe, runs / experiment.name)


def interval_of(result: ExperimentResult) -> str:
    return "{:.3f}-{:.3f}".format(*result.test_f1_interval)


def used_rater_files(result: ExperimentResult) -> bool:
    return result.data.dev is not None and result.data.dev.name == DEV_FILE


def results_table(results: Sequence[ExperimentResult], recipes: Mapping[str, Recipe] | None = None) -> ResultTable:
    """`recipes` holds each run's recipe before any override. A packaged one is found by its name."""
    notes = []
    if any(result.metric == "f1" for result in results):
        notes.append(TASK_NOTE)
    if any(map(used_rater_files, results)):
        notes.append(RATERS_NOTE)
    if any(result.metric == "span_f1" for result in results):
        notes.append(ENTITIES_NOTE)
    rows: list[tuple[Cell, ...]] = []
    for result in results:
        dev = (result.dev_f1, result.paper_dev_f1)
        test = (result.test_f1, interval_of(result), result.paper_test_f1)
        rows.append((result.recipe, *dev, *test, departures(result, (recipes or {}).get(result.recipe))))
    columns = ("recipe", "dev_f1", "paper's_dev", "test_f1", "95%_interval", "paper's_test", "unlike_the_recipe")
    return ResultTable("\n".join(notes), columns, rows)


def demonstration_table(results: Sequence[ExperimentResult]) -> ResultTable:
    return ResultTable(
        "DEMONSTRATION on a few hundred model-labelled posts, with tiny stand-in embeddings.\n"
        "These figures show that the pipeline runs, and say nothing of its accuracy on real comments.",
        ("recipe", "epochs", "sample_dev_f1", "sample_test_f1"),
        [(result.recipe, result.epochs, result.dev_f1, result.test_f1) for result in results],
    )


def seeds_table(by_protocol: Mapping[str, Sequence[ExperimentResult]]) -> ResultTable:
    rows: list[tuple[Cell, ...]] = []
    for name, results in by_protocol.items():
        if len(results) > 1:
            dev = [result.dev_f1 for result in results if result.dev_f1 is not None]
            test = [result.test_f1 for result in results]
            dev_spread = (fmean(dev), stdev(dev)) if len(dev) > 1 else (None, None)
            rows.append((name, len(results), *dev_spread, fmean(test), stdev(test)))
    columns = "recipe", "seeds", "mean_dev_f1", "dev_deviation", "mean_test_f1", "test_deviation"
    return ResultTable("The mean and the standard deviation over seeds", columns, rows)


def departures(result: ExperimentResult, recipe: Recipe | None = None) -> str:
    """Each stand-in, and each setting that differs from the recipe's and can change the weights."""
    recipe = recipe or load_recipe(re.sub(rf"({FULL})?(-seed\d+)?$", "", result.recipe))
    wanted = flatten(recipe.settings)
    used = flatten(unflatten(result.settings))
    notes = [f"stand-in {stand_in.used}" for stand_in in result.stand_ins.values()]
    for key, value in used.items():
        from_the_corpus = key in recipe.automatic or (key.endswith("labels") and not wanted.get(key))
        if value == wanted.get(key) or key in result.revisions or is_free(key) or from_the_corpus:
            continue
        if key == "epochs" and value < wanted[key]:
            notes.append(f"cut to {value} of {wanted[key]} epochs")
        else:
            notes.append(f"{key}={value if isinstance(value, str) else json.dumps(value)}")
    return "; ".join(notes)
