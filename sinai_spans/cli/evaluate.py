"""Commands on runs: `evaluate`, `analyze`, `compare` and `combine`."""

from pathlib import Path
from typing import Annotated

import typer

from sinai_spans import analysis
from sinai_spans.cli import labelled_options, options, shell
from sinai_spans.corpus.formats.labelled import ReadOptions
from sinai_spans.corpus.formats.predictions import lines, write_predictions
from sinai_spans.errors import InputError
from sinai_spans.evaluation.breakdown import analysis_tables
from sinai_spans.evaluation.combine import Method
from sinai_spans.evaluation.compare import Metric, comparison_tables
from sinai_spans.evaluation.gold import Level, read_span_gold
from sinai_spans.evaluation.label_map import parse_label_map
from sinai_spans.evaluation.post_results import Wish
from sinai_spans.evaluation.runs import open_run
from sinai_spans.evaluation.scoring import Candidate, Evaluation
from sinai_spans.evaluation.summary import headlines, result_tables
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Mode
from sinai_spans.reports.evaluating import evaluate_and_report
from sinai_spans.tables.reading import read_texts

Gold = Annotated[Path, typer.Argument(metavar="GOLD", help="A file of labelled posts, or - for stdin.")]
ModelOption = Annotated[Path | None, typer.Option(metavar="DIR", help="A saved model.")]
Predictions = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The output of detect, a column file, JSON, or a spans-pred.txt or its zip."),
]
ModeOption = Annotated[
    Mode | None, typer.Option(help="Default: benchmark for gold spans, moderation for judged posts.")
]
LevelOption = Annotated[
    Level | None, typer.Option(help="Score the spans, or the verdicts on whole posts. Default: what the gold has.")
]
By = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Also score each value of a column. Repeat for more.")
]
LabelMapOption = Annotated[
    list[str] | None,
    typer.Option(metavar="THEIRS=GOLD", help="Give a model's or a file's label the gold's name. Repeat for more."),
]
MinPrecision = Annotated[float | None, typer.Option(metavar="X", help="Recommend a threshold with this precision.")]
MaxFalseAlarms = Annotated[
    float | None, typer.Option(metavar="X", help="Recommend a threshold that flags at most this share of clean posts.")
]


def evaluate(
    gold: Gold,
    model: options.Model = None,
    predictions: Predictions = None,
    mode: ModeOption = None,
    threshold: options.Threshold = None,
    policy: options.PolicyFile = None,
    markup: options.MarkupOption = None,
    panel_size: options.PanelSize = None,
    early_exit: options.EarlyExitOption = "safe",
    threads: options.Threads = None,
    device: options.Device = None,
    trust_pickle: options.TrustPickle = False,
    as_json: options.Json = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page of analysis.")] = None,
    label_map: LabelMapOption = None,
    by: By = None,
    min_precision: MinPrecision = None,
    max_false_alarms: MaxFalseAlarms = None,
    level: LevelOption = None,
    column: options.Column = None,
    label_column: labelled_options.LabelColumn = None,
    input_offsets: labelled_options.InputOffsets = None,
    drop_empty_raters: labelled_options.DropEmptyRaters = False,
    tag_column: labelled_options.TagColumn = None,
) -> None:
    """Score a model or a predictions file against gold spans, or a model against posts judged as a whole.

    --model may also name a folder of `train --seeds`, for the mean and spread of its models.
    """
    choice = ModelChoice.of(
        model, early_exit=early_exit, panel_size=panel_size, threads=threads, device=device, trust_pickle=trust_pickle
    )
    shell.protect(report, gold, predictions, policy, choice.path)
    candidate = Candidate(choice, predictions, options.choose_policy(policy, markup, threshold=threshold))
    reading = ReadOptions(
        column=column,
        label_column=label_column,
        offsets=input_offsets,
        drop_empty_raters=drop_empty_raters,
        tag_column=tag_column,
    )
    wish = Wish(min_precision, max_false_alarms)
    evaluation = Evaluation(
        reading=reading, level=level, mode=mode, by=by or (), wish=wish, label_map=parse_label_map(label_map or ())
    )
    results = evaluate_and_report(evaluation, gold, candidate, report)
    if as_json:
        shell.print_json(results)
        return
    lines = headlines(results)
    width = max(len(name) for name, _ in lines) + 2
    shell.print_lines(f"{name:{width}}{value}\n" for name, value in lines)
    if tables := result_tables(results):
        print()
        shell.print_tables(tables)


def analyze(
    gold: Gold,
    model: ModelOption = None,
    predictions: Predictions = None,
    as_json: options.Json = False,
    trust_pickle: options.TrustPickle = False,
    tag_column: labelled_options.TagColumn = None,
) -> None:
    """Tabulate a corpus's toxic words and, given a model or predictions, their errors."""
    reading = ReadOptions(tag_column=tag_column)
    corpus = read_span_gold(gold, reading)
    choice = ModelChoice.of(model, trust_pickle=trust_pickle)
    run = Candidate(choice, predictions).run(corpus, "benchmark", reading) if model or predictions else None
    shell.print_tables(analysis_tables(corpus.posts, run), as_json=as_json)


def compare(
    gold: Gold,
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Models or predictions files.")],
    as_json: options.Json = False,
    metric: Annotated[
        Metric | None, typer.Option(help="Default: span_f1 for gold with labels or tokens, else f1.")
    ] = None,
    label_map: LabelMapOption = None,
    trust_pickle: options.TrustPickle = False,
    tag_column: labelled_options.TagColumn = None,
) -> None:
    """Rank runs, and test whether their differences are more than noise."""
    if len(runs) < 2:
        raise InputError("Name two or more runs to compare. For one, use `evaluate`.")
    renamed = parse_label_map(label_map or ())
    reading = ReadOptions(tag_column=tag_column)
    corpus = read_span_gold(gold, reading)
    opened = [open_run(path, corpus, reading, trust_pickle=trust_pickle) for path in runs]
    shell.print_tables(comparison_tables(corpus.posts, opened, metric, renamed), as_json=as_json)


def combine(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Models or predictions files.")],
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
