"""`export`."""

from pathlib import Path
from typing import Annotated

import typer

from sinai_spans.cli import options
from sinai_spans.corpus.sample_posts import sample_posts
from sinai_spans.exporting import export_model
from sinai_spans.models.card import describe_distance
from sinai_spans.tables.reading import read_texts


def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A fine-tuned transformer, or an ensemble of them.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The new model's folder.")],
    source: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="Posts to compare on. Default: the sample posts.")
    ] = None,
    column: options.Column = None,
) -> None:
    """Make an int8 ONNX copy of a model, which needs no torch, and report how far its answers move."""
    if source:
        distance = export_model(model, output, read_texts(source, column), source.name)
    else:
        distance = export_model(model, output, [post.text for post in sample_posts()], "the package's sample")
    print(f"Saved {output}. {describe_distance(distance)}")
