"""`train`."""

import logging
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from sinai_spans.cli import options
from sinai_spans.errors import InputError
from sinai_spans.formats.reading import STDIN
from sinai_spans.training import run
from sinai_spans.training.grid import train_grid
from sinai_spans.training.recipe import load_recipe, recipe_names, split_override

log = logging.getLogger(__name__)


def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help=f"A .toml file, or: {', '.join(recipe_names())}.")],
    files: Annotated[
        list[Path],
        typer.Option("--train", metavar="FILE", help="Labelled posts, or a folder of rater files. Repeat for more."),
    ],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The model's folder.")],
    dev: Annotated[Path | None, typer.Option(metavar="FILE", help="The posts to choose the epoch on.")] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="DIR", help="In place of --dev: repeat this model's schedule.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint, if there is one.")] = False,
    overrides: options.Overrides = None,
    grid: options.Grid = False,
    cache: options.Cache = options.DEFAULT_CACHE,
) -> None:
    """Train a recipe into a model folder."""
    loaded = load_recipe(recipe, overrides or [])
    with ExitStack() as stack:
        files = [stack.enter_context(_rereadable(path)) for path in files]
        dev = dev and stack.enter_context(_rereadable(dev))
        stack.enter_context(_hint_on_interrupt())
        if not grid:
            config = run.train(loaded, files, output, cache=cache, dev_file=dev, replay=replay, resume=resume)
        elif dev is None or replay or "learning_rate" in (split_override(item)[0] for item in overrides or []):
            raise InputError("--grid chooses the rate on --dev. It goes with neither --replay nor --set learning_rate.")
        else:
            config = train_grid(loaded, files, output, cache=cache, dev_file=dev, resume=resume)
    f1 = config.outcome.dev_f1
    print(f"Saved {output}" + ("" if f1 is None else f": dev F1 {f1:.4f}"))


@contextmanager
def _rereadable(path: Path) -> Iterator[Path]:
    """Training reads its files more than once, so stdin is copied to one."""
    if path != STDIN:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder) / "stdin").write_bytes(sys.stdin.buffer.read())
        yield copy


@contextmanager
def _hint_on_interrupt() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.info("Stopped. The same command with --resume goes on from the last checkpoint.")
        raise
