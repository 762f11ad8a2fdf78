"""What every command shares: logging to stderr, errors without a traceback, and where results go."""

import io
import json
import logging
import os
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperCommand

from sinai_spans.errors import InputError
from sinai_spans.io.files import naming
from sinai_spans.io.files import protect as protect
from sinai_spans.io.terminal import printable

if TYPE_CHECKING:
    from sinai_spans.evaluation.results import ResultTable

MODERATORS_OPTIONS = {
    *("--mode", "--policy", "--markup", "--early-exit"),
    *("--level", "--label-column", "--by", "--min-precision", "--max-false-alarms"),
}


class GroupedCommand(TyperCommand):
    """Its help lists the options that only a moderator needs under a heading of their own."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": [], "For moderators": []}
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            heading = "For moderators" if parameter.opts[0] in MODERATORS_OPTIONS else "Options"
            if record:
                sections["Arguments" if parameter.param_type_name == "argument" else heading].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each message, so that messages appear above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.capitalize()}: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


def new_app(description: str) -> typer.Typer:
    return typer.Typer(help=description, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def run(app: typer.Typer) -> None:
    """Run a command. Bad input ends it with a message on stderr and status 2."""
    log = logging.getLogger("sinai_spans")
    handler = _StderrHandler()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What goes to a file or a pipe is data, which must not depend on the locale.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        app()
    except (InputError, OSError) as error:
        log.error("%s", error)
        sys.exit(2)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def print_lines(lines: Iterable[str]) -> None:
    with naming("stdout"):
        sys.stdout.writelines(lines)
        sys.stdout.flush()


def print_json(value: object) -> None:
    print_lines([json.dumps(value) + "\n"])


def print_tables(tables: Mapping[str, "ResultTable"], *, as_json: bool = False) -> None:
    if as_json:
        print_json({name: table.records() for name, table in tables.items()})
        return
    import rich.box
    import rich.table
    from rich.console import Console
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else 400)
    for table in tables.values():
        shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for index, heading in enumerate(table.headings()):
            is_text = any(isinstance(row[index], str) for row in table.rows)
            shown.add_column(Text(printable(heading)), justify="left" if is_text else "right", overflow="fold")
        for row in table.text_rows():
            shown.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text(printable(table.title), style="bold"), shown, "")
