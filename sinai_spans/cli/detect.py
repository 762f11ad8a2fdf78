"""`detect` and `mask`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from sinai_spans.cli import options, shell
from sinai_spans.corpus.predictions import FILE_NAME
from sinai_spans.corpus.reading import corpus_files
from sinai_spans.errors import InputError, require_extra
from sinai_spans.jobs.folder import run_folder
from sinai_spans.jobs.job import InputChoice, Job, run_table
from sinai_spans.jobs.output import OUTPUT_SUFFIXES, DetectFormat
from sinai_spans.models.choice import ModelChoice
from sinai_spans.tables.reading import STDIN
from sinai_spans.tables.rows import TABLE_FORMATS, InputFormat, MaskFormat, Row, Shape, Table, suffix_of
from sinai_spans.text.masking import Mask, Style

Texts = Annotated[list[str] | None, typer.Argument(metavar="[TEXT...]")]
Input = Annotated[Path | None, typer.Option("--input", metavar="FILE", help="A file or folder, or - for stdin.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME",
        help="The text's column, or a path such as replies.text. Repeat for more. Default: one with a usual name.",
    ),
]
Sheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="A workbook's sheet. Default: the first with the text.")
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1250. By default, from the content.")]
InputFormatOption = Annotated[InputFormat | None, typer.Option(help="By default, from the input's suffix.")]
Rejects = Annotated[Path | None, typer.Option(metavar="FILE", help="Put bad rows here and go on.")]
Engine = Annotated[Literal["local", "ray"], typer.Option(help="ray: spread a folder's files over a Ray cluster.")]
Address = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="The Ray cluster. Default: start one here.")]


def detect(
    texts: Texts = None,
    source: Input = None,
    columns: Columns = None,
    output: options.Output = None,
    form: Annotated[DetectFormat | None, typer.Option("--format", help="By default, from --output; else text.")] = None,
    model: options.Model = None,
    mode: options.ModeOption = "moderation",
    threshold: options.Threshold = None,
    policy: options.PolicyFile = None,
    markup: options.MarkupOption = None,
    panel_size: options.PanelSize = None,
    early_exit: options.EarlyExitOption = "safe",
    threads: options.Threads = None,
    device: options.Device = None,
    trust_pickle: options.TrustPickle = False,
    input_format: InputFormatOption = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    rejects: Rejects = None,
    engine: Engine = "local",
    address: Address = None,
) -> None:
    """Mark the toxic characters of texts."""
    reading = InputChoice(tuple(columns or ()), input_format, sheet, encoding)
    in_parts = engine == "ray" or bool(source and source.is_dir() and not reading.names_a_corpus(source))
    chosen = choose_format(form, output, in_parts=in_parts) or ("" if in_parts else "text")
    are_text_files = all(path and suffix_of(path.name) == ".txt" for path in (source, output))
    if input_format == "conll" and not form and are_text_files:
        chosen = "conll"
    if rejects and chosen in ("semeval", "zip"):
        raise InputError("A submission numbers its posts in order, so it cannot leave out rows. Leave out --rejects.")
    choice = ModelChoice.of(
        model, early_exit=early_exit, panel_size=panel_size, threads=threads, device=device, trust_pickle=trust_pickle
    )
    job = Job(chosen, choice, options.choose_policy(policy, markup, mode, threshold), reading)
    _run(job, texts, source, output, rejects, policy, engine, address)


def mask(
    texts: Texts = None,
    source: Input = None,
    columns: Columns = None,
    output: options.Output = None,
    form: Annotated[
        MaskFormat | None, typer.Option("--format", help="By default, from --output; else the input's.")
    ] = None,
    style: Annotated[Style, typer.Option(help="*****, [removed] or i****.")] = "character",
    replacement: Annotated[str | None, typer.Option(metavar="TEXT", help="Another character or placeholder.")] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="NAME", help="Hide only this label. Repeat for more.")
    ] = None,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Keep every other byte of a text file, so that a site can import it.")
    ] = False,
    model: options.Model = None,
    mode: options.ModeOption = "moderation",
    threshold: options.Threshold = None,
    policy: options.PolicyFile = None,
    markup: options.MarkupOption = None,
    panel_size: options.PanelSize = None,
    early_exit: options.EarlyExitOption = "safe",
    threads: options.Threads = None,
    device: options.Device = None,
    trust_pickle: options.TrustPickle = False,
    input_format: InputFormatOption = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    rejects: Rejects = None,
    engine: Engine = "local",
    address: Address = None,
) -> None:
    """Hide the toxic characters of texts, and change nothing else."""
    in_parts = engine == "ray" or bool(source and source.is_dir())
    keeps_name = verbatim and output and suffix_of(output.name) not in OUTPUT_SUFFIXES
    chosen = choose_format(form, None if keeps_name else output, in_parts=in_parts)
    if chosen not in ("", "text", *TABLE_FORMATS):
        raise InputError(f"mask does not write {chosen}. Use detect, or another name for --output.")
    label_names = [name.strip() for item in labels or () for name in item.split(",")]
    hiding = Mask(style, replacement, label_names or None)
    choice = ModelChoice.of(
        model, early_exit=early_exit, panel_size=panel_size, threads=threads, device=device, trust_pickle=trust_pickle
    )
    reading = InputChoice(tuple(columns or ()), input_format, sheet, encoding)
    job = Job(chosen, choice, options.choose_policy(policy, markup, mode, threshold), reading, hiding, verbatim)
    _run(job, texts, source, output, rejects, policy, engine, address)


def _run(
    job: Job,
    texts: Sequence[str] | None,
    source: Path | None,
    output: Path | None,
    rejects: Path | None,
    policy_file: Path | None,
    engine: str,
    address: str | None,
) -> None:
    if bool(texts) == (source is not None):
        raise InputError("Give texts as arguments or a file with --input, one or the other. --input - reads stdin.")
    if address and engine != "ray":
        raise InputError("--address goes with --engine ray.")
    if output and rejects and output.resolve() == rejects.resolve():
        raise InputError("--output and --rejects name the same file.")
    for written in (output, rejects):
        shell.protect(written, source, policy_file, job.model.path, *(corpus_files(source) if source else ()))
    if engine == "ray":
        if source in (None, STDIN):
            raise InputError("The ray engine reads a folder or a file. Name one with --input.")
        require_extra("ray", "The ray engine", "ray", "pandas")
    if source is None:
        rows = (Row(number, 0, {"text": text}) for number, text in enumerate(texts or (), 1))
        run_table(job, Table("the arguments", "lines", Shape({"text": "text"}), rows), output, rejects)
    elif engine == "ray" or job.has_files_in(source):
        run_folder(job, source, output, rejects, engine, address)
    else:
        with job.open(source) as table:
            run_table(job, table, output, rejects)


def choose_format(form: str | None, output: Path | None, *, in_parts: bool) -> str:
    """The format that `--format` or the output's name asks for. It is empty where neither says."""
    suffix = suffix_of(output.name) if output else ""
    if in_parts:
        return form or ("parquet" if suffix == ".parquet" else "")
    if suffix == ".zip" and form not in (None, "semeval"):
        raise InputError("Only --format semeval writes a zip. Choose another name for --output.")
    if form and suffix != ".zip":
        return form
    if output and output.name == FILE_NAME:
        return "semeval"
    if suffix and suffix not in OUTPUT_SUFFIXES:
        raise InputError(f"No format goes with {suffix}. Use .csv, .xlsx, .jsonl or .html, or name one with --format.")
    return OUTPUT_SUFFIXES.get(suffix, "")
