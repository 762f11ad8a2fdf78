"""The commands, gathered."""

from typing import Annotated

import typer

import sinai_spans
from sinai_spans.cli import corpus, detect, evaluate, export, shell, train

app = shell.new_app("Find which characters of a comment make it toxic.")
for command in (
    *(detect.detect, evaluate.evaluate, evaluate.analyze, evaluate.compare, detect.combine),
    *(train.train, export.export),
):
    app.command()(command)
app.add_typer(corpus.app, name="corpus", no_args_is_help=True)


def _print_version(asked: bool) -> None:
    if asked:
        print(sinai_spans.__version__)
        raise typer.Exit


@app.callback(no_args_is_help=True)
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    shell.run(app)
