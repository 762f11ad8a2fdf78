"""The options of the commands that read labelled posts."""

from typing import Annotated

import typer

from sinai_spans.corpus.formats.labelled import Unit

LabelColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column that says whether a post is toxic. Default: label.")
]
InputOffsets = Annotated[
    Unit | None, typer.Option(help="What the offsets of a doccano file count. Default: told from its spans.")
]
DropEmptyRaters = Annotated[
    bool, typer.Option("--drop-empty-raters", help="Leave out a rater who marked nothing where another marked a span.")
]
TagColumn = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="The column of tags, from 1, where a column file has several."),
]
