"""`adapt`."""

from pathlib import Path
from typing import Annotated

import typer

from sinai_spans.cli import labelled_options, options, shell
from sinai_spans.corpus.formats.labelled import ReadOptions
from sinai_spans.models.choice import ModelChoice
from sinai_spans.training.adaptation.report import figures_table
from sinai_spans.training.adaptation.run import adapt_model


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
    label_column: labelled_options.LabelColumn = None,
    input_offsets: labelled_options.InputOffsets = None,
    tag_column: labelled_options.TagColumn = None,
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
