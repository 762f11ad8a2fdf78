"""`export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from sinai_spans.cli import options
from sinai_spans.corpus.sample_posts import sample_posts
from sinai_spans.exporting import export_for_transformers, export_model
from sinai_spans.models.card import describe_distance
from sinai_spans.tables.reading import read_texts


def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The folder of a trained model.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The new model's folder.")],
    target: Annotated[
        Literal["onnx", "transformers"],
        typer.Option("--format", help="onnx is int8 and needs no torch. transformers is for that library's pipeline."),
    ] = "onnx",
    source: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="Posts to compare on. Default: the sample posts.")
    ] = None,
    column: options.Column = None,
) -> None:
    """Copy a model to another format, and report how far its answers move."""
    texts = read_texts(source, column) if source else [post.text for post in sample_posts()]
    texts_name = source.name if source else "the package's sample"
    if target == "onnx":
        print(f"Saved {output}. {describe_distance(export_model(model, output, texts, texts_name))}")
        return
    f1 = export_for_transformers(model, output, texts, texts_name)
    print(f"Saved {output}. On {len(texts):,} posts of {texts_name}, its F1 against the original is {f1:.4f}.")
