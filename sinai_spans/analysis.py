"""Analyse, compare and combine runs. A run is the path of a model folder or of a predictions file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sinai_spans.corpus.formats.labelled import Corpus, ReadOptions
from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.evaluation.breakdown import analysis_tables
from sinai_spans.evaluation.combine import Method, combine_runs
from sinai_spans.evaluation.compare import Metric, comparison_tables
from sinai_spans.evaluation.gold import read_span_gold
from sinai_spans.evaluation.label_map import checked_label_map
from sinai_spans.evaluation.runs import file_run, open_run
from sinai_spans.evaluation.tables import Table
from sinai_spans.models.choice import names_a_model
from sinai_spans.spans import Post

if TYPE_CHECKING:
    import pandas

__all__ = ["analyze", "combine", "compare"]

_Path = str | os.PathLike[str]


def analyze(gold: _Path, run: _Path | None = None, *, tag_column: int | None = None) -> dict[str, "pandas.DataFrame"]:
    """Tables about a corpus and, given a run, about its errors there."""
    require_training_extra("analyze", "pandas")
    reading = ReadOptions(tag_column=tag_column)
    corpus = read_span_gold(gold, reading)
    opened = None if run is None else open_run(Path(run), corpus, reading)
    return _frames(analysis_tables(corpus.posts, opened))


def compare(
    gold: _Path,
    runs: Sequence[_Path],
    *,
    metric: Metric | None = None,
    label_map: Mapping[str, str] | None = None,
    trust_pickle: bool = False,
    tag_column: int | None = None,
) -> dict[str, "pandas.DataFrame"]:
    """The runs' `scores`, and the `differences` between each pair by a paired bootstrap.

    `label_map` renames the runs' labels to the gold's, as in `{"PER": "person"}`.
    """
    require_training_extra("compare", "pandas")
    renamed = checked_label_map(label_map)
    reading = ReadOptions(tag_column=tag_column)
    corpus = read_span_gold(gold, reading)
    opened = [open_run(path, corpus, reading, trust_pickle=trust_pickle) for path in _several(runs)]
    return _frames(comparison_tables(corpus.posts, opened, metric, renamed))


def combine(runs: Sequence[_Path], *, method: Method = "vote", texts: Sequence[str] | None = None) -> list[list[int]]:
    """The toxic offsets of each post by the runs together. Models among the runs need the `texts`."""
    paths = _several(runs)
    if texts is not None:
        corpus = Corpus([Post(text) for text in texts], [])
        opened = [open_run(path, corpus) for path in paths]
    elif folders := [path for path in paths if names_a_model(path)]:
        raise InputError(f"{folders[0]} is a model, so it needs texts to tag (--input FILE, or texts= in Python).")
    else:
        opened = [file_run(path, None) for path in paths]
    return [sorted(offsets) for offsets in combine_runs(opened, method)]


def _several(runs: Sequence[_Path]) -> list[Path]:
    if isinstance(runs, str | os.PathLike) or len(runs) < 2:
        raise InputError("Name two or more runs: model folders or predictions files.")
    return [Path(run) for run in runs]


def _frames(tables: dict[str, Table]) -> dict[str, "pandas.DataFrame"]:
    import pandas

    return {name: pandas.DataFrame(table.records(), columns=list(table.columns)) for name, table in tables.items()}
