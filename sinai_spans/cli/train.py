"""`train`."""

import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from sinai_spans.cli import labelled_options, options
from sinai_spans.errors import InputError
from sinai_spans.io.files import write_json
from sinai_spans.models.config import Config
from sinai_spans.models.settings import dev_figure
from sinai_spans.tables.reading import STDIN
from sinai_spans.training import run
from sinai_spans.training.data import file_source
from sinai_spans.training.grid import train_grid
from sinai_spans.training.recipe import Recipe, load_recipe, recipe_names, split_override
from sinai_spans.training.seeds import FORMAT_VERSION, SEEDS_FILE, parse_seeds, spread, with_seed

log = logging.getLogger(__name__)


def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help=f"A .toml file, or: {', '.join(recipe_names())}.")],
    files: Annotated[
        list[Path],
        typer.Option("--train", metavar="FILE", help="A file or folder of labelled posts. Repeat for more."),
    ],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The model's folder.")],
    dev: Annotated[Path | None, typer.Option(metavar="FILE", help="The posts to choose the epoch on.")] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="DIR", help="In place of --dev: repeat this model's schedule.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint, if there is one.")] = False,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Start from this saved model's weights.")
    ] = None,
    overrides: options.Overrides = None,
    seeds: options.Seeds = None,
    trust_pickle: options.TrustPickle = False,
    grid: options.Grid = False,
    cache: options.Cache = options.DEFAULT_CACHE,
    tag_column: labelled_options.TagColumn = None,
) -> None:
    """Train a recipe into a model folder."""
    loaded = load_recipe(recipe, overrides or [])
    given = {split_override(item)[0] for item in overrides or []}
    if grid and (dev is None or replay or "learning_rate" in given):
        raise InputError("--grid chooses the rate on --dev. It goes with neither --replay nor --set learning_rate.")
    if seeds is not None and "seed" in given:
        raise InputError("Give --seeds or --set seed, not both.")
    with ExitStack() as stack:
        sources = [file_source(stack.enter_context(_rereadable(path)), tag_column) for path in files]
        dev_source = dev and file_source(stack.enter_context(_rereadable(dev)), tag_column)
        stack.enter_context(_hint_on_interrupt())

        def train_into(folder: str, recipe: Recipe) -> float | None:
            trainer: Callable[..., Config] = train_grid if grid else run.train
            config = trainer(
                recipe,
                sources,
                output / folder,
                cache=cache,
                dev_file=dev_source,
                replay=replay and replay / folder,
                resume=resume,
                start_from=start_from,
                trust_pickle=trust_pickle,
            )
            figure = config.outcome.dev_f1
            print(f"Saved {output / folder}" + ("" if figure is None else f": {dev_figure(config.settings, figure)}"))
            return figure

        if seeds is None:
            train_into(".", loaded)
        else:
            figures = {seed: train_into(f"seed-{seed}", with_seed(loaded, seed)) for seed in parse_seeds(seeds)}
            _report_seeds(output, {seed: figure for seed, figure in figures.items() if figure is not None})


def _report_seeds(output: Path, figures: dict[int, float]) -> None:
    """A replayed run has no dev figure."""
    if figures:
        mean, deviation = spread(list(figures.values()))
        record = {"format_version": FORMAT_VERSION, "dev_f1": figures, "mean": mean, "standard_deviation": deviation}
        write_json(output / SEEDS_FILE, record)
        print(f"Over {len(figures)} seeds: mean {mean:.4f}, standard deviation {deviation:.4f}")


@contextmanager
def _rereadable(path: Path) -> Iterator[Path]:
    """Training reads its files more than once, so stdin is copied to one."""
    if path != STDIN:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "stdin"
        copy.write_bytes(sys.stdin.buffer.read())
        yield copy


@contextmanager
def _hint_on_interrupt() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.info("Stopped. The same command with --resume goes on from the last checkpoint.")
        raise
