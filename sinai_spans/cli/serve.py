"""`serve`."""

from pathlib import Path
from typing import Annotated

import typer

from sinai_spans.cli import options
from sinai_spans.errors import InputError, excerpt, require_extra
from sinai_spans.models.choice import ModelChoice
from sinai_spans.server.options import KEY_VARIABLE, Policies, ServerOptions, choose_access
from sinai_spans.spans import Markup


def serve(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    model: options.Model = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]FILE",
            help="A site's thresholds and word lists, in TOML. Repeat it with a NAME for each further community.",
        ),
    ] = None,
    markup: options.MarkupOption = None,
    early_exit: options.EarlyExitOption = "safe",
    workers: Annotated[int, typer.Option(metavar="N", min=1, help="Processes, each with a copy of the model.")] = 1,
    threads: Annotated[
        int | None, typer.Option(metavar="N", help="In each worker. Default: its share of the cores or CPU quota.")
    ] = None,
    device: options.Device = None,
    trust_pickle: options.TrustPickle = False,
    api_key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Keys, one to a line. Or set {KEY_VARIABLE}.")
    ] = None,
    no_api_key: Annotated[bool, typer.Option("--no-api-key", help="Let anyone who can reach --host use it.")] = False,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Answer to this Host header too. Repeat for more.")
    ] = None,
    cors: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="Let this site's pages call it. Repeat for more.")
    ] = None,
    max_queue: Annotated[
        int, typer.Option(metavar="N", min=1, help="Requests that a worker holds. More get 429.")
    ] = 256,
    shutdown_timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, max=3600, help="How long SIGTERM waits for unfinished requests.")
    ] = 8,
) -> None:
    """Start the API, the routes for OpenAI's, Perspective's and Label Studio's clients, and the moderator's page."""
    access = choose_access(host, api_key_file, no_key=no_api_key, allowed_hosts=allow_host or [], origins=cors or [])
    require_extra("serve", "The server", "fastapi", "fastapi_offline", "prometheus_client", "uvicorn")
    from sinai_spans.server.run import run_server

    choice = ModelChoice.of(model, early_exit=early_exit, threads=threads, device=device, trust_pickle=trust_pickle)
    policies = read_policies(policy or [], markup)
    run_server(ServerOptions(choice, policies, access, max_queue, workers, shutdown_timeout), host, port)


def read_policies(arguments: list[str], markup: Markup | None) -> Policies:
    """The policies of `--policy FILE` and each `--policy NAME=FILE`. A given `markup` replaces that of every file.

    Raises `InputError` if a file cannot be read, or if two files are given for one name or for the default.
    """
    files: dict[str | None, Path | None] = {}
    for argument in arguments:
        name, file = _split_name(argument)
        if name in files:
            which = "without a name" if name is None else f"with the name {excerpt(name)}"
            raise InputError(f"--policy is given twice {which}. Give each further file its own, as in NAME=FILE.")
        files[name] = file
    files.setdefault(None, None)
    return {name: options.choose_policy(file, markup) for name, file in files.items()}


def _split_name(argument: str) -> tuple[str | None, Path]:
    """A file's own path may hold an equals sign too."""
    if "=" not in argument or Path(argument).exists():
        return None, Path(argument)
    name, _, file = argument.partition("=")
    if not name or not file:
        raise InputError(f"--policy takes FILE or NAME=FILE, not {excerpt(argument)}.")
    return name, Path(file)
