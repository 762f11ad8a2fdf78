"""Analyse, compare and combine runs. A run is the path of a model or of a predictions file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sinai_spans.corpus.labelled import Corpus, ReadOptions
from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.evaluation.analyze import analysis_tables
from sinai_spans.evaluation.compare import Method, Metric, combine_runs, comparison_tables
from sinai_spans.evaluation.results import ResultTable
from sinai_spans.evaluation.runs import file_run, in_gold_labels, open_run, read_span_gold, read_training
from sinai_spans.io.files import as_paths
from sinai_spans.models.choice import names_a_model
from sinai_spans.spans import Post

if TYPE_CHECKING:
    import pandas

__all__ = ["analyze", "combine", "compare"]

_Path = str | os.PathLike[str]


def analyze(
    gold: _Path,
    run: _Path | None = None,
    *,
    train: _Path | Sequence[_Path] = (),
    label_map: Mapping[str, str] | None = None,
    trust_pickle: bool = False,
    tag_column: int | None = None,
) -> dict[str, "pandas.DataFrame"]:
    """Describe a corpus and, given a run, its errors there.

    Args:
        gold: A corpus with spans.
        run: A model or a predictions file.
        train: The corpora that the run learnt from, to compare the entities that it has seen with the others.
        label_map: The gold's name for each of the run's labels, as in `{"PER": "person"}`.
        trust_pickle: Whether to open a saved Flair tagger, which can run any code.
        tag_column: The column of tags in a column file that has several, counted from 1.

    Returns:
        The tables of `sinai-spans analyze --json`, by name.

    Raises:
        InputError: A file is faulty, or the run is about other posts.

    Example:
        >>> analysis.analyze("test.conll", "runs/ner", train="train.conll")["confusion_matrix"]
    """
    require_training_extra("analyze", "pandas")
    reading = ReadOptions(tag_column=tag_column)
    corpus = read_span_gold(gold, reading, as_paths(run or ()))
    training = read_training(as_paths(train), reading)
    if run is None:
        return _frames(analysis_tables(corpus))
    opened = open_run(Path(run).expanduser(), corpus, reading, trust_pickle=trust_pickle)
    (opened,) = in_gold_labels([opened], corpus.posts, label_map)
    return _frames(analysis_tables(corpus, opened, training))


def compare(
    gold: _Path,
    runs: Sequence[_Path],
    *,
    metric: Metric | None = None,
    label_map: Mapping[str, str] | None = None,
    trust_pickle: bool = False,
    tag_column: int | None = None,
) -> dict[str, "pandas.DataFrame"]:
    """Rank runs, and test whether their differences are more than noise.

    Args:
        gold: A corpus with spans.
        runs: Two or more models or predictions files.
        metric: `span_f1`, the default for gold with labels or tokens, or `f1`, the task's F1 of characters.
        label_map: The gold's name for each of the runs' labels, as in `{"PER": "person"}`.
        trust_pickle: Whether to open a saved Flair tagger, which can run any code.
        tag_column: The column of tags in a column file that has several, counted from 1.

    Returns:
        The runs' `scores`, best first, and the `differences` between each pair by a paired bootstrap.

    Raises:
        InputError: A file is faulty, or a run is about other posts.

    Example:
        >>> analysis.compare("test.conll", ["runs/ner", "tagged.conll"])["differences"]
    """
    require_training_extra("compare", "pandas")
    reading = ReadOptions(tag_column=tag_column)
    paths = _several(runs)
    corpus = read_span_gold(gold, reading, paths)
    opened = [open_run(path, corpus, reading, trust_pickle=trust_pickle) for path in paths]
    return _frames(comparison_tables(corpus.posts, in_gold_labels(opened, corpus.posts, label_map), metric))


def combine(runs: Sequence[_Path], *, method: Method = "vote", texts: Sequence[str] | None = None) -> list[list[int]]:
    """Merge the characters that several runs mark. Their labels are dropped.

    Args:
        runs: Two or more models or predictions files.
        method: `vote` keeps what more than half of the runs mark, `union` what any does and `intersection` what all do.
        texts: The posts, which are needed if a run is a model.

    Returns:
        The marked offsets of each post.

    Raises:
        InputError: The runs are about different posts, or a model has no texts.

    Example:
        >>> analysis.combine(["runs/sinai-glove", "runs/sinai-bert"], method="union", texts=["You idiot."])
    """
    paths = _several(runs)
    models = [path for path in paths if names_a_model(path)]
    if texts is not None:
        corpus = Corpus([Post(text) for text in texts], [])
        opened = [open_run(path, corpus) for path in paths]
    elif models:
        raise InputError(f"{models[0]} is a model, so it needs texts to tag (--input FILE, or texts= in Python).")
    else:
        opened = [file_run(path, None) for path in paths]
    return [sorted(offsets) for offsets in combine_runs(opened, method)]


def _several(runs: Sequence[_Path]) -> list[Path]:
    paths = as_paths(runs)
    if len(paths) < 2:
        raise InputError("Name two or more runs: model folders or predictions files.")
    return paths


def _frames(tables: dict[str, ResultTable]) -> dict[str, "pandas.DataFrame"]:
    import pandas

    return {name: pandas.DataFrame(table.records(), columns=list(table.columns)) for name, table in tables.items()}
