"""The command line of `run_experiments.py`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from sinai_spans.cli import options, shell
from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.evaluation.tables import Table
from sinai_spans.experiments import plan
from sinai_spans.experiments.results import demonstration_table, results_table
from sinai_spans.experiments.runner import Splits, Workspace, run_experiment

log = logging.getLogger(__name__)
app = shell.new_app("")


@app.command()
def experiments(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RECIPE...]", help="Recipes, or `sinai`, `youngsheldon` or `raters`. Default: all."),
    ] = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="The task's files. Default: corpus.")] = None,
    runs: Annotated[Path, typer.Option(metavar="DIR", help="Where the models go.")] = Path("runs"),
    results: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where predictions and figures go. Default: RUNS/results.")
    ] = None,
    overrides: options.Overrides = None,
    grid: options.Grid = False,
    cache: options.Cache = options.DEFAULT_CACHE,
    sample: Annotated[bool, typer.Option("--sample", help="Demonstrate the SINAI recipes, with no download.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="Show the recipes.")] = False,
) -> None:
    """Train the papers' recipes, score them on test, and print our figures beside theirs.

    Finished runs are skipped and stopped ones resumed. RECIPE-full trains on train and trial together.
    """
    if listing:
        rows = [(item.name, item.recipe.about.description) for item in plan.make_plan([], [])]
        shell.print_tables({"recipes": Table("Recipes", ("recipe", "description"), rows)})
        return
    if sample:
        if data or grid:
            raise InputError("--sample brings its own posts and settings. Leave out --data and --grid.")
        require_training_extra("The demonstration", "torch", "flair", "gensim", "nltk", "transformers", "sacremoses")
        from sinai_spans.experiments.sample import prepare_sample

        runs = runs / "sample"
        splits, wanted = prepare_sample(runs, names or ["sinai"], overrides or [])
    else:
        wanted = plan.make_plan(names or [], overrides or [])
        splits = Splits.of_task(data or Path("corpus"))

    workspace = Workspace(runs, results or runs / "results", cache)
    finished, failed = [], []
    for experiment in wanted:
        try:
            finished.append(run_experiment(experiment, splits, workspace, grid=grid))
        except InputError as error:
            log.error("%s: %s", experiment.name, error)
            failed.append(experiment.name)
    if finished:
        shell.print_tables({"results": demonstration_table(finished) if sample else results_table(finished)})
        print(f'Try a model: sinai-spans detect --model {runs / finished[-1].recipe} "You idiot."')
    if failed:
        raise InputError(f"Not finished, for the reasons above: {', '.join(failed)}.")


def main() -> None:
    shell.run(app)
