"""The commands that write a model: `train`, `adapt` and `export`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from sinai_spans.cli import options, shell
from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.corpus.task import sample_posts
from sinai_spans.errors import InputError
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.folder import describe_distance
from sinai_spans.moderator.adapt.run import adapt_model, figures_table
from sinai_spans.tables.reading import read_texts
from sinai_spans.training.data import open_source
from sinai_spans.training.export import export_for_transformers, export_model
from sinai_spans.training.recipe import load_recipe, recipe_names, split_override
from sinai_spans.training.series import Series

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
    folds: Annotated[int | None, typer.Option(metavar="N", help="Also cross-validate, by document.")] = None,
    sweeps: Annotated[
        list[str] | None,
        typer.Option("--sweep", metavar="KEY=A,B", help="Try each value and keep the best on dev. Repeat for more."),
    ] = None,
    trust_pickle: options.TrustPickle = False,
    grid: options.Grid = False,
    cache: options.Cache = options.DEFAULT_CACHE,
    tag_column: options.TagColumn = None,
    label_map: options.LabelMap = None,
) -> None:
    """Train a recipe into a model folder."""
    loaded = load_recipe(recipe, overrides or [])
    swept = [split_override(item, "--sweep") for item in sweeps or []]
    given = [split_override(item)[0] for item in overrides or []] + [key for key, _ in swept]
    if grid and "learning_rate" in given:
        raise InputError("--grid chooses the rate on --dev, so it does not go with --set learning_rate.")
    if seeds is not None and "seed" in given:
        raise InputError("Give --seeds or --set seed, not both.")
    if any(given.count(key) > 1 for key, _ in swept):
        raise InputError("A setting that is swept takes all its values in one --sweep, and no --set.")
    sweep = {key: values.split(",") for key, values in swept}
    reading = ReadOptions(tag_column=tag_column)
    renamed = options.parse_label_map(label_map)
    sources = [open_source(path, reading, renamed) for path in files]
    run_options = {
        "cache": cache,
        "dev_file": dev and open_source(dev, reading, renamed),
        "replay": replay,
        "resume": resume,
        "start_from": start_from,
        "trust_pickle": trust_pickle,
    }
    try:
        Series(sources, run_options, options.parse_seeds(seeds), sweep, grid, folds, print).train(loaded, output)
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
