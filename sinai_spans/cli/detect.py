"""Commands that write predictions: `detect` and `combine`."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

import typer

from sinai_spans import analysis
from sinai_spans.cli import shell
from sinai_spans.detector import Mode, load
from sinai_spans.errors import InputError
from sinai_spans.evaluation.combine import Method
from sinai_spans.formats import highlight, jsonl, predictions
from sinai_spans.progress import progress
from sinai_spans.spans import Detection, Offsets, offsets_of

Format = Literal["text", "jsonl", "semeval"]
Input = Annotated[Path | None, typer.Option("--input", metavar="FILE", help="A CSV or CoNLL file, or - for stdin.")]
Output = Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to stdout.")]
ModeOption = Annotated[Mode, typer.Option(help="With a post-level score: leave clean posts alone, or assume toxic.")]
Threshold = Annotated[
    float | None,
    typer.Option(metavar="X", help="The score that flags a post or, without moderation, a word."),
]
PanelSize = Annotated[
    int | None, typer.Option(metavar="N", help="For a rater model: mark what N raters would agree on.")
]


def detect(
    texts: Annotated[list[str] | None, typer.Argument(metavar="[TEXT...]")] = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder that `train` made.")] = None,
    source: Input = None,
    column: shell.Column = "text",
    output: Output = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="By default, from --output's name; else text.")
    ] = None,
    mode: ModeOption = "moderation",
    threshold: Threshold = None,
    panel_size: PanelSize = None,
) -> None:
    """Mark the toxic characters of texts."""
    if bool(texts) == (source is not None):
        raise InputError("Give texts as arguments or a file with --input, one or the other.")
    if model is None:
        raise InputError("Name a model with --model DIR. `sinai-spans train` makes one.")
    form = _choose_format(form, output)
    shell.protect(output, source)
    texts = shell.read_texts(source, column) if source else texts or []
    detections = load(model, panel_size=panel_size).detect_many(texts, mode=mode, threshold=threshold)
    on_terminal = output is None and sys.stdout.isatty()
    with nullcontext(lambda _: None) if on_terminal else progress("Tagging posts", len(texts)) as advance:

        def counted() -> Iterator[Detection]:
            for detection in detections:
                advance(1)
                yield detection

        if form == "semeval":
            _write_offsets(output, (offsets_of(detection.spans) for detection in counted()))
        elif form == "jsonl":
            shell.write_lines(output, map(jsonl.line, counted()))
        else:
            colour = on_terminal and not os.environ.get("NO_COLOR")
            shell.write_lines(output, (highlight.line(detection, colour=colour) for detection in counted()))


def combine(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Model folders or predictions files.")],
    method: Annotated[Method, typer.Option(help="A vote keeps what more than half of the runs mark.")] = "vote",
    source: Input = None,
    column: shell.Column = "text",
    output: Output = None,
) -> None:
    """Merge runs into one predictions file. Models need --input."""
    shell.protect(output, source, *runs)
    combined = analysis.combine(runs, method=method, texts=shell.read_texts(source, column) if source else None)
    _write_offsets(output, map(frozenset, combined))


def _write_offsets(output: Path | None, offsets: Iterable[Offsets]) -> None:
    if output:
        predictions.write_predictions(output, offsets)
    else:
        shell.write_lines(None, predictions.lines(offsets))


def _choose_format(form: Format | None, output: Path | None) -> Format:
    suffix = output.suffix.lower() if output else ""
    if suffix == ".zip" and form not in (None, "semeval"):
        raise InputError("Only --format semeval writes a zip. Choose another name for --output.")
    if form:
        return form
    if suffix == ".zip" or (output and output.name == predictions.FILE_NAME):
        return "semeval"
    if suffix not in ("", ".txt", ".jsonl"):
        raise InputError(f"No format goes with {suffix}. Use .txt, .jsonl or .zip, or name one with --format.")
    return "jsonl" if suffix == ".jsonl" else "text"
