"""The commands, gathered."""

import sys
from importlib import import_module
from typing import Annotated

import typer

import sinai_spans
from sinai_spans.cli import shell

COMMANDS_BY_MODULE = {
    "detect": ("detect", "mask"),
    "serve": ("serve",),
    "evaluate": ("evaluate", "analyze", "compare", "combine"),
    "train": ("train", "adapt", "export"),
    "corpus": ("corpus",),
}
MODULES = {command: module for module, commands in COMMANDS_BY_MODULE.items() for command in commands}


def _print_version(asked: bool) -> None:
    if asked:
        print(sinai_spans.__version__)
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Only the command that is asked for is imported, so that it starts quickly."""
    app = shell.new_app("Train and evaluate taggers of spans, and mark or mask abuse.")
    app.callback(no_args_is_help=True)(_options)
    asked_for = [name for name in sys.argv[1:2] if name in MODULES]
    for name in asked_for or MODULES:
        module = import_module(f"sinai_spans.cli.{MODULES[name]}")
        if name == "corpus":
            app.add_typer(module.app, name=name, no_args_is_help=True)
        else:
            app.command(cls=shell.GroupedCommand)(getattr(module, name))
    shell.run(app)
