"""`corpus fetch`, `check`, `audit`, `convert` and `export`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from sinai_spans import api
from sinai_spans.cli import options, shell
from sinai_spans.corpus import task
from sinai_spans.corpus.corpus import open_corpus
from sinai_spans.corpus.labelled import ReadOptions, Unit
from sinai_spans.corpus.reading import corpus_files
from sinai_spans.corpus.tools import Target, check_file, convert_corpus, overlaps, target_of
from sinai_spans.errors import InputError
from sinai_spans.io.files import writable
from sinai_spans.io.terminal import printable
from sinai_spans.moderator.train.fetch import fetch_recipe_sources
from sinai_spans.spans import DEFAULT_LABEL
from sinai_spans.tables.rows import SUFFIXES, TABLE_FORMATS, Shape, suffix_of
from sinai_spans.tables.writing import Record, open_output, write_table

log = logging.getLogger(__name__)
app = shell.new_app("Fetch, check, audit and convert labelled posts.")
ROWS_SHOWN = 10
Labels = Annotated[bool, typer.Option("--labels", help="In CoNLL, keep the exact edges of toxic spans.")]


@app.command()
def fetch(
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where to put the files.")] = Path("corpus"),
    source: Annotated[
        str,
        typer.Option(metavar="URL|DIR", help="A copy of the task's files. Implies --task-only.", show_default=False),
    ] = task.UPSTREAM,
    task_only: Annotated[bool, typer.Option("--task-only", help="Leave out the default recipe's sources.")] = False,
) -> None:
    """Download the task's files, its rater files and the sources of the default recipe, at pinned versions."""
    for path in task.fetch(output, source) + task.fetch_raters(output, source):
        print(path)
    if source == task.UPSTREAM and not task_only:
        for path in fetch_recipe_sources(output):
            print(path)


@app.command()
def check(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    as_json: options.Json = False,
    input_offsets: options.InputOffsets = None,
    drop_empty_raters: options.DropEmptyRaters = False,
    tag_column: options.TagColumn = None,
) -> None:
    """Report counts, offsets out of range, spans that cut a word, and texts shared between files."""
    reading = ReadOptions(offsets=input_offsets, drop_empty_raters=drop_empty_raters, tag_column=tag_column)
    corpora = {str(path): open_corpus(path, reading, warn=False).posts for path in files}
    checks = [check_file(name, posts) for name, posts in corpora.items()]
    shared = overlaps(corpora)
    if as_json:
        shell.print_json({"files": list(map(asdict, checks)), "shared_texts": list(map(asdict, shared))})
        return
    for found in checks:
        print(found.file)
        print(f"  posts: {found.posts} ({found.posts_without_spans} with no span, {found.repeated_texts} repeated)")
        if found.documents:
            print(f"  documents: {found.documents}")
        print(f"  spans: {found.spans} ({found.toxic_share:.1%} of characters)")
        if found.labels.keys() - {DEFAULT_LABEL}:
            print(printable("  labels: " + ", ".join(f"{label} {count}" for label, count in found.labels.items())))
        if found.overlapping_spans:
            print(f"  spans inside or overlapping another: {found.overlapping_spans}")
        print(f"  offsets out of range: {found.offsets_out_of_range}{_rows(found.rows_out_of_range)}")
        print(f"  spans that cut a word: {found.spans_cutting_a_word}{_rows(found.rows_cutting_a_word)}")
    for overlap in shared:
        print(
            f"Texts shared by {' and '.join(overlap.files)}: {overlap.identical} "
            f"({overlap.ignoring_case_and_spacing} ignoring case and spacing)"
        )


@app.command()
def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    output: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table of suspects, in any table's format.")],
    recipe: Annotated[str, typer.Option(metavar="NAME", help="What to train on each fold.")] = "ner",
    overrides: options.Overrides = None,
    folds: Annotated[int, typer.Option(metavar="N", help="The number of models to train.")] = 3,
    tag_column: options.TagColumn = None,
) -> None:
    """Rank the labels that are probably wrong, by models that did not learn from them."""
    from sinai_spans.training.recipe import split_override

    form = SUFFIXES.get(suffix_of(output.name))
    if form not in TABLE_FORMATS:
        raise InputError(f"The suspects are a table. End the name of --output in one of: {', '.join(TABLE_FORMATS)}.")
    shell.protect(output, *corpus_files(file))
    corpus = api.read_corpus(file, level="spans", tag_column=tag_column)
    writable(output)
    suspects = api.audit(corpus, recipe, dict(map(split_override, overrides or [])), folds=folds)
    rows: list[Record] = [(row, {}) for row in suspects.to_dict("records")]
    with open_output(output, form) as table:
        write_table(table, form, Shape({name: name for name in suspects}), rows)
    counts = "".join(f", {count:,} {kind}" for kind, count in suspects["kind"].value_counts().items())
    print(f"Wrote {output}: {len(suspects):,} suspects{counts}. The likeliest errors are first.")


@app.command()
def export(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    output: Annotated[Path | None, typer.Option(metavar="FILE.conll", help="Write here, not to stdout.")] = None,
    labels: Labels = False,
    input_offsets: options.InputOffsets = None,
    drop_empty_raters: options.DropEmptyRaters = False,
    tag_column: options.TagColumn = None,
) -> None:
    """Write words, offsets and BIO tags as CoNLL."""
    convert(
        file,
        output,
        "conll",
        labels=labels,
        input_offsets=input_offsets,
        drop_empty_raters=drop_empty_raters,
        tag_column=tag_column,
    )


@app.command()
def convert(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    output: options.Output = None,
    target: Annotated[Target | None, typer.Option("--format", help="By default, from --output's name.")] = None,
    column: options.Column = None,
    labels: Labels = False,
    input_offsets: options.InputOffsets = None,
    output_offsets: Annotated[
        Unit | None, typer.Option(help="For doccano's format. doccano itself needs utf-16. Default: code-points.")
    ] = None,
    drop_empty_raters: options.DropEmptyRaters = False,
    tag_column: options.TagColumn = None,
    label_map: options.LabelMap = None,
) -> None:
    """Write labelled posts in another format, and say what it cannot hold."""
    target = target or target_of(output)
    shell.protect(output, *corpus_files(file))
    corpus = api.read_corpus(
        file,
        label_map=options.parse_label_map(label_map),
        level="spans",
        column=column,
        input_offsets=input_offsets,
        drop_empty_raters=drop_empty_raters,
        tag_column=tag_column,
    )
    for loss in convert_corpus(corpus, output, target, labels=labels, unit=output_offsets):
        log.warning("%s", loss)


def _rows(rows: list[int]) -> str:
    shown = ", ".join(map(str, rows[:ROWS_SHOWN])) + (", ..." if len(rows) > ROWS_SHOWN else "")
    return f" (row{'s' * (len(rows) > 1)} {shown})" if rows else ""
