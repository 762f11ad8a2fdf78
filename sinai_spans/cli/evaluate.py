"""Commands on runs: `evaluate`, `analyze`, `compare` and `combine`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from sinai_spans import analysis
from sinai_spans.cli import options, shell
from sinai_spans.errors import InputError
from sinai_spans.evaluation.breakdown import analysis_tables
from sinai_spans.evaluation.combine import Method
from sinai_spans.evaluation.compare import comparison_tables
from sinai_spans.evaluation.metric import score
from sinai_spans.evaluation.report import render_report
from sinai_spans.evaluation.runs import Run, file_run, model_run, open_run
from sinai_spans.formats.posts import read_posts
from sinai_spans.formats.predictions import lines, write_predictions
from sinai_spans.formats.reading import read_texts
from sinai_spans.io.files import write_text
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import BENCHMARK, Policy
from sinai_spans.spans import Post

Gold = Annotated[Path, typer.Argument(metavar="GOLD", help="A file of labelled posts, or - for stdin.")]
ModelOption = Annotated[Path | None, typer.Option(metavar="DIR", help="A saved model.")]
Predictions = Annotated[Path | None, typer.Option(metavar="FILE", help="A spans-pred.txt, or its zip.")]


def evaluate(
    gold: Gold,
    model: options.Model = None,
    predictions: Predictions = None,
    mode: options.ModeOption = "benchmark",
    threshold: options.Threshold = None,
    policy: options.PolicyFile = None,
    markup: options.MarkupOption = None,
    panel_size: options.PanelSize = None,
    early_exit: options.EarlyExitOption = "safe",
    threads: options.Threads = None,
    as_json: options.Json = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page of analysis.")] = None,
) -> None:
    """Score a model or a predictions file by the task's F1."""
    shell.protect(report, gold, predictions)
    posts = read_posts(gold)
    choice = ModelChoice.of(model, early_exit=early_exit, panel_size=panel_size, threads=threads)
    run = _run(posts, choice, predictions, options.choose_policy(policy, markup, mode, threshold))
    scores = score(posts, run.predictions)
    if report:
        write_text(report, render_report(gold, posts, run, scores))
    if as_json:
        shell.print_json(asdict(scores))
        return
    low, high = scores.f1_interval
    print(f"F1         {scores.f1:.4f}  (95% interval {low:.4f} to {high:.4f})")
    print(f"Precision  {scores.precision:.4f}\nRecall     {scores.recall:.4f}\nPosts      {scores.posts}")


def analyze(
    gold: Gold, model: ModelOption = None, predictions: Predictions = None, as_json: options.Json = False
) -> None:
    """Tabulate a corpus's toxic words and, given a model or predictions, their errors."""
    posts = read_posts(gold)
    run = _run(posts, ModelChoice.of(model), predictions) if model or predictions else None
    shell.print_tables(analysis_tables(posts, run), as_json=as_json)


def compare(
    gold: Gold,
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Model folders or predictions files.")],
    as_json: options.Json = False,
) -> None:
    """Rank runs, and test whether their differences are more than noise."""
    if len(runs) < 2:
        raise InputError("Name two or more runs to compare. For one, use `evaluate`.")
    posts = read_posts(gold)
    shell.print_tables(comparison_tables(posts, [open_run(path, posts) for path in runs]), as_json=as_json)


def combine(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Model folders or predictions files.")],
    method: Annotated[Method, typer.Option(help="A vote keeps what more than half of the runs mark.")] = "vote",
    source: options.Input = None,
    column: options.Column = None,
    output: options.Output = None,
) -> None:
    """Merge runs into one predictions file. Models need --input."""
    shell.protect(output, source, *runs)
    texts = read_texts(source, column) if source else None
    combined = map(frozenset, analysis.combine(runs, method=method, texts=texts))
    if output:
        write_predictions(output, combined)
    else:
        shell.print_lines(lines(combined))


def _run(posts: list[Post], model: ModelChoice, predictions: Path | None, policy: Policy = BENCHMARK) -> Run:
    if not predictions:
        return model_run(model, posts, policy)
    if model.location:
        raise InputError("Give --model or --predictions, not both. `compare` takes several runs.")
    if policy.overrules_model or policy.markup != "plain":
        raise InputError("--policy and --markup need a model: a predictions file holds finished answers.")
    if policy.threshold is not None or model.panel_size is not None:
        option = "--panel-size" if policy.threshold is None else "--threshold"
        raise InputError(f"{option} needs --model: a predictions file holds no probabilities.")
    return file_run(predictions, posts)
