"""Tables of scored runs, which say wherever a run is unlike its recipe."""

import json
import re
from collections.abc import Mapping, Sequence

from sinai_spans.corpus.task import DEV_FILE
from sinai_spans.evaluation.results import Cell, ResultTable
from sinai_spans.experiments.run import FULL, ExperimentResult
from sinai_spans.training.recipe import Recipe, flatten, load_recipe, spread, unflatten
from sinai_spans.training.resume import is_free

TASK_NOTE = "Character F1 beside the papers'. Dev is the trial file, on which the epoch was chosen."
RATERS_NOTE = (
    f"The raters recipes have {DEV_FILE} as dev. Contestants had neither the rater files nor the knowledge that\n"
    "test posts had three marking raters, and the method's design was guided by a prototype's test scores."
)
ENTITIES_NOTE = "The wnut17 and litbank recipes are scored by exact-span F1, and have their corpus's own dev set."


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
            dev_mean, dev_deviation = spread(dev) if dev else (None, None)
            rows.append((name, len(results), dev_mean, dev_deviation, *spread(test)))
    columns = "recipe", "seeds", "mean_dev_f1", "dev_deviation", "mean_test_f1", "test_deviation"
    return ResultTable("The mean and the standard deviation over seeds", columns, rows)


def departures(result: ExperimentResult, recipe: Recipe | None = None) -> str:
    """Each stand-in, and each setting that differs from the recipe's and can change the weights."""
    recipe = recipe or load_recipe(re.sub(rf"({FULL})?(-seed\d+)?$", "", result.recipe))
    wanted = flatten(recipe.settings)
    used = flatten(unflatten(result.settings))
    notes = [f"stand-in {stand_in.used}" for stand_in in result.stand_ins.values()]
    for key, value in used.items():
        from_the_corpus = key.endswith("labels") and not wanted.get(key)
        if value == wanted.get(key) or key in result.revisions or is_free(key) or from_the_corpus:
            continue
        if key == "epochs" and value < wanted[key]:
            notes.append(f"cut to {value} of {wanted[key]} epochs")
        else:
            notes.append(f"{key}={value if isinstance(value, str) else json.dumps(value)}")
    return "; ".join(notes)
