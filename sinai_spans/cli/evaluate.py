"""Commands on runs: `evaluate`, `analyze`, `compare` and `combine`."""

from pathlib import Path
from typing import Annotated

import typer

from sinai_spans import analysis, api
from sinai_spans.cli import options, shell
from sinai_spans.corpus.corpus import Level
from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.errors import InputError
from sinai_spans.evaluation.analyze import for_people
from sinai_spans.evaluation.results import ResultTable, headlines, result_tables
from sinai_spans.evaluation.runs import input_files
from sinai_spans.io.terminal import printable
from sinai_spans.jobs.job import InputChoice
from sinai_spans.jobs.output import write_found
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Mode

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
Train = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="The training corpus, to compare seen and unseen entities. Repeat for more."),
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
    train: Train = None,
    by: By = None,
    min_precision: MinPrecision = None,
    max_false_alarms: MaxFalseAlarms = None,
    level: LevelOption = None,
    column: options.Column = None,
    label_column: options.LabelColumn = None,
    input_offsets: options.InputOffsets = None,
    drop_empty_raters: options.DropEmptyRaters = False,
    tag_column: options.TagColumn = None,
) -> None:
    """Score a model or a predictions file against gold spans, or a model against posts judged as a whole.

    --model may also name a folder of `train --seeds`, for the mean and spread of its models.
    """
    choice = ModelChoice.of(
        model, early_exit=early_exit, panel_size=panel_size, threads=threads, device=device, trust_pickle=trust_pickle
    )
    shell.protect(report, policy)
    results = api.evaluate(
        gold,
        choice,
        predictions=predictions,
        policy=options.choose_policy(policy, markup, threshold=threshold),
        mode=mode,
        label_map=options.parse_label_map(label_map),
        by=by or (),
        min_precision=min_precision,
        max_false_alarms=max_false_alarms,
        level=level,
        column=column,
        label_column=label_column,
        input_offsets=input_offsets,
        drop_empty_raters=drop_empty_raters,
        tag_column=tag_column,
        report=report,
        train=train or (),
    )
    if as_json:
        shell.print_json(results)
        return
    lines = headlines(results)
    width = max(len(name) for name, _ in lines) + 2
    shell.print_lines(printable(f"{name:{width}}{value}") + "\n" for name, value in lines)
    tables = result_tables(results)
    if tables:
        print()
        shell.print_tables(tables)


def analyze(
    gold: Gold,
    model: ModelOption = None,
    predictions: Predictions = None,
    train: Train = None,
    label_map: LabelMapOption = None,
    as_json: options.Json = False,
    trust_pickle: options.TrustPickle = False,
    tag_column: options.TagColumn = None,
) -> None:
    """Tabulate a corpus's spans and, given a model or predictions, their errors."""
    renamed = options.parse_label_map(label_map)
    if (train or renamed) and not (model or predictions):
        raise InputError("--train and --label-map are about a tagger's errors. Add --model or --predictions.")
    if model and predictions:
        raise InputError("Give --model or --predictions, not both. `compare` takes several runs.")
    run = ModelChoice.of(model, trust_pickle=trust_pickle) if model else predictions
    tables = analysis.analysis_of(gold, run, train or (), renamed, ReadOptions(tag_column=tag_column), trust_pickle)
    shell.print_tables(tables if as_json else for_people(tables), as_json=as_json)


def compare(
    gold: Gold,
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Models or predictions files.")],
    as_json: options.Json = False,
    metric: Annotated[
        analysis.Metric | None, typer.Option(help="Default: span_f1 for gold with labels or tokens, else f1.")
    ] = None,
    label_map: LabelMapOption = None,
    trust_pickle: options.TrustPickle = False,
    tag_column: options.TagColumn = None,
) -> None:
    """Rank runs, and test whether their differences are more than noise."""
    renamed = options.parse_label_map(label_map)
    tables = analysis.comparison_of(gold, runs, metric, renamed, ReadOptions(tag_column=tag_column), trust_pickle)
    scores = tables["scores"]
    if not as_json and "span_f1" in scores.columns:  # The last column, F1, ignores labels and would flatter.
        tables["scores"] = ResultTable(scores.title, scores.columns[:-1], [row[:-1] for row in scores.rows])
    shell.print_tables(tables, as_json=as_json)


def combine(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Models or predictions files.")],
    method: Annotated[analysis.Method, typer.Option(help="A vote keeps what most of the runs mark.")] = "vote",
    source: options.Input = None,
    column: options.Column = None,
    output: options.Output = None,
) -> None:
    """Merge runs into one predictions file, in the format of --output's name. Models need --input."""
    shell.protect(output, *input_files([*runs, source]))
    posts = InputChoice((column,) if column else ()).posts_in(source) if source else None
    write_found(output, *analysis.combination_of(runs, method, posts))
