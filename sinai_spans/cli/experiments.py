"""The command line of `run_experiments.py`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from sinai_spans.cli import options, shell
from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.evaluation.results import ResultTable
from sinai_spans.experiments import run

log = logging.getLogger(__name__)
app = shell.new_app("")


@app.command()
def experiments(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RECIPE...]", help="Recipes, or a group such as sinai, youngsheldon or raters."),
    ] = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="The task's files. Default: corpus.")] = None,
    runs: Annotated[Path, typer.Option(metavar="DIR", help="Where the models go.")] = Path("runs"),
    results: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where predictions and figures go. Default: RUNS/results.")
    ] = None,
    overrides: options.Overrides = None,
    seeds: options.Seeds = None,
    grid: options.Grid = False,
    cache: options.Cache = options.DEFAULT_CACHE,
    sample: Annotated[bool, typer.Option("--sample", help="Demonstrate the SINAI recipes, with no download.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="Show the recipes.")] = False,
) -> None:
    """Train the papers' recipes, score them on test, and print our figures beside theirs.

    With no name, every recipe for toxic spans is run. Finished runs are skipped and stopped ones resumed.
    RECIPE-full trains on train and trial together.
    """
    if listing:
        rows = [(item.name, item.recipe.about.description) for item in run.make_plan(list(run.GROUPS), [])]
        shell.print_tables({"recipes": ResultTable("Recipes", ("recipe", "description"), rows)})
        return
    if sample:
        if data or grid:
            raise InputError("--sample brings its own posts and settings. Leave out --data and --grid.")
        require_training_extra("The demonstration", "torch", "flair", "gensim", "nltk", "transformers", "sacremoses")
        from sinai_spans.experiments.sample import prepare_sample

        runs = runs / "sample"
        sample_splits, wanted = prepare_sample(runs, names or ["sinai"], overrides or [])
        splits = {item.recipe.name: sample_splits for item in wanted}
    else:
        wanted = run.make_plan(names or [], overrides or [])
        splits = {
            item.recipe.name: run.Splits.find(item.recipe.about.splits, data or Path("corpus")) for item in wanted
        }
    if seeds is not None:
        wanted = [item.with_seed(seed) for item in wanted for seed in options.parse_seeds(seeds)]

    folders = {"runs": runs, "results": results or runs / "results", "cache": cache}
    by_protocol: dict[str, list[run.ExperimentResult]] = {}
    failed = []
    for experiment in wanted:
        try:
            result = run.run_experiment(experiment, splits[experiment.recipe.name], grid=grid, **folders)
            by_protocol.setdefault(experiment.protocol, []).append(result)
        except InputError as error:
            log.error("%s: %s", experiment.name, error)
            failed.append(experiment.name)
    finished = [result for group in by_protocol.values() for result in group]
    if finished:
        recipes = {item.name: item.default for item in wanted}
        table = run.demonstration_table(finished) if sample else run.results_table(finished, recipes)
        shell.print_tables({"results": table})
        if seeds:
            shell.print_tables({"seeds": run.seeds_table(by_protocol)})
        print(f'Try a model: sinai-spans detect --model {runs / finished[-1].recipe} "You idiot."')
    if failed:
        raise InputError(f"Not finished, for the reasons above: {', '.join(failed)}.")


def main() -> None:
    shell.run(app)
