"""The commands that write a model: `train`, `adapt` and `export`."""

import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from sinai_spans.cli import options, shell
from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.corpus.task import sample_posts
from sinai_spans.errors import InputError
from sinai_spans.io.files import write_json
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.models.folder import describe_distance
from sinai_spans.models.settings import dev_figure
from sinai_spans.moderator.adapt.run import adapt_model, figures_table
from sinai_spans.tables.reading import STDIN, read_texts
from sinai_spans.training import run
from sinai_spans.training.data import open_source
from sinai_spans.training.export import export_for_transformers, export_model
from sinai_spans.training.recipe import (
    FORMAT_VERSION,
    SEEDS_FILE,
    Recipe,
    load_recipe,
    parse_seeds,
    recipe_names,
    split_override,
    spread,
    with_seed,
)
from sinai_spans.training.run import train_grid

log = logging.getLogger(__name__)


def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help=f"A .toml file, or: {', '.join(recipe_names())}.")],
    files: Annotated[
        list[Path],
        typer.Option("--train", metavar="FILE", help="A file or folder of labelled posts. Repeat for more."),
    ],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The model's folder.")],
    dev: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The posts to choose the epoch on. Default: a tenth of --train.")
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="DIR", help="In place of --dev: repeat this model's schedule.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint, if there is one.")] = False,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Start from this model or Flair tagger.")
    ] = None,
    overrides: options.Overrides = None,
    seeds: options.Seeds = None,
    trust_pickle: options.TrustPickle = False,
    grid: options.Grid = False,
    cache: options.Cache = options.DEFAULT_CACHE,
    tag_column: options.TagColumn = None,
    label_map: options.LabelMap = None,
) -> None:
    """Train a recipe into a model folder."""
    loaded = load_recipe(recipe, overrides or [])
    given = {split_override(item)[0] for item in overrides or []}
    if grid and (replay or "learning_rate" in given):
        raise InputError("--grid chooses the rate on --dev. It goes with neither --replay nor --set learning_rate.")
    if seeds is not None and "seed" in given:
        raise InputError("Give --seeds or --set seed, not both.")
    reading = ReadOptions(tag_column=tag_column)
    renamed = options.parse_label_map(label_map)
    with ExitStack() as stack:
        sources = [open_source(stack.enter_context(_rereadable(path)), reading, renamed) for path in files]
        dev_source = open_source(stack.enter_context(_rereadable(dev)), reading, renamed) if dev else None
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
    """Training hashes its files after it has read them, so stdin is copied to one."""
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


def adapt(
    source: Annotated[Path, typer.Option("--input", metavar="FILE", help="The site's judged posts, or - for stdin.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The new model's folder.")],
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The moderator to start from. Default: the bundled model.")
    ] = None,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read the posts with this policy's markup, skip and allow.")
    ] = None,
    markup: options.MarkupOption = None,
    column: options.Column = None,
    label_column: options.LabelColumn = None,
    input_offsets: options.InputOffsets = None,
    tag_column: options.TagColumn = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Fit a moderator to a site's own decisions, and report cross-validated figures before and after."""
    reading = ReadOptions(column=column, label_column=label_column, offsets=input_offsets, tag_column=tag_column)
    choice = ModelChoice.of(model, threads=threads)
    adaptation = adapt_model(source, output, choice, reading, options.choose_policy(policy, markup))
    if as_json:
        shell.print_json(adaptation.model_dump())
        return
    shell.print_tables({"figures": figures_table(adaptation)})
    print(f"Saved {output}.")


def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A trained model's folder, or a Flair tagger's file.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The new model's folder.")],
    target: Annotated[
        Literal["onnx", "transformers"],
        typer.Option("--format", help="onnx is int8 and needs no torch. transformers is for that library's pipeline."),
    ] = "onnx",
    source: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="Posts to compare on. Default: the sample posts.")
    ] = None,
    column: options.Column = None,
    trust_pickle: options.TrustPickle = False,
) -> None:
    """Copy a model to another format, and report how far its answers move."""
    texts = read_texts(source, column) if source else [post.text for post in sample_posts()]
    texts_name = source.name if source else "the package's sample"
    if target == "onnx":
        distance = export_model(model, output, texts, texts_name, trust_pickle=trust_pickle)
    else:
        distance = export_for_transformers(model, output, texts, texts_name)
    print(f"Saved {output}. {describe_distance(distance)}")
