"""Analyse, compare and combine runs. A run is a model or predictions, in any form that `evaluate` takes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Union

from sinai_spans.corpus.corpus import Corpus, open_corpus, several
from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.corpus.predictions import aligned_spans, read_tagged
from sinai_spans.detector import Detector
from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.evaluation.analyze import analysis_tables
from sinai_spans.evaluation.compare import Method, Metric, combine_runs, comparison_tables
from sinai_spans.evaluation.results import ResultTable
from sinai_spans.evaluation.runs import Run, files_of, in_gold_labels, is_model, open_run, read_gold
from sinai_spans.spans import Detection, Post, offsets_of

if TYPE_CHECKING:
    import pandas
    from flair.models import SequenceTagger

__all__ = ["analyze", "combine", "compare"]

_Path = str | os.PathLike[str]
_Posts = _Path | Iterable[Any]
_Run = Union[_Posts, Detector, "SequenceTagger"]


def analyze(
    gold: _Posts,
    run: _Run | None = None,
    *,
    train: _Posts = (),
    label_map: Mapping[str, str] | None = None,
    trust_pickle: bool = False,
    tag_column: int | None = None,
) -> dict[str, "pandas.DataFrame"]:
    """Describe a corpus and, given a run, its errors there.

    Args:
        gold: A corpus with spans, in any form that `read_corpus` takes.
        run: A model or predictions.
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
    return _frames(analysis_of(gold, run, train, label_map, ReadOptions(tag_column=tag_column), trust_pickle))


def analysis_of(
    gold: _Posts,
    run: _Run | None,
    train: _Posts,
    label_map: Mapping[str, str] | None,
    reading: ReadOptions,
    trust_pickle: bool,
) -> dict[str, ResultTable]:
    """The tables of `analyze` with their titles, which the command prints without pandas."""
    corpus = read_gold(gold, reading, "spans", [run])
    training = [post for source in several(train) for post in open_corpus(source, reading)]
    if run is None:
        return analysis_tables(corpus)
    (opened,) = in_gold_labels([open_run(run, corpus, trust_pickle=trust_pickle)], corpus, label_map)
    return analysis_tables(corpus, opened, training)


def compare(
    gold: _Posts,
    runs: Sequence[_Run],
    *,
    metric: Metric | None = None,
    label_map: Mapping[str, str] | None = None,
    trust_pickle: bool = False,
    tag_column: int | None = None,
) -> dict[str, "pandas.DataFrame"]:
    """Rank runs, and test whether their differences are more than noise.

    Args:
        gold: A corpus with spans, in any form that `read_corpus` takes.
        runs: Two or more models or predictions.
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
    return _frames(comparison_of(gold, runs, metric, label_map, ReadOptions(tag_column=tag_column), trust_pickle))


def comparison_of(
    gold: _Posts,
    runs: Sequence[_Run],
    metric: Metric | None,
    label_map: Mapping[str, str] | None,
    reading: ReadOptions,
    trust_pickle: bool,
) -> dict[str, ResultTable]:
    """The tables of `compare` with their titles. Runs that share a name are told apart by their places in `runs`."""
    runs = _several(runs)
    corpus = read_gold(gold, reading, "spans", runs)
    opened = [open_run(run, corpus, trust_pickle=trust_pickle) for run in runs]
    names = [run.name for run in opened]
    for index, name in enumerate(names):
        if names.count(name) > 1:
            opened[index] = replace(opened[index], name=f"{name} ({index + 1})")
    return comparison_tables(corpus, in_gold_labels(opened, corpus, label_map), metric)


def combine(runs: Sequence[_Run], *, method: Method = "vote", texts: Sequence[str] | None = None) -> list[list[int]]:
    """Merge the characters that several runs mark. The command `combine` also keeps their labels.

    Args:
        runs: Two or more models or predictions.
        method: `vote` keeps what more than half of the runs mark, `union` what any does and `intersection` what all do.
        texts: The posts, which are needed if a run is a model or is in memory.

    Returns:
        The marked offsets of each post.

    Raises:
        InputError: The runs are about different posts, or a model has no texts.

    Example:
        >>> analysis.combine(["runs/sinai-glove", "runs/sinai-bert"], method="union", texts=["You idiot."])
    """
    _, detections = combination_of(runs, method, None if texts is None else list(map(Post, texts)))
    return [sorted(offsets_of(detection.spans)) for detection in detections]


def combination_of(
    runs: Sequence[_Run], method: Method, posts: list[Post] | None
) -> tuple[list[Post], list[Detection]]:
    """The posts and their combined, labelled spans. Without `posts`, they are those of the first run that has texts."""
    runs = _several(runs)
    if posts is not None:
        opened = [open_run(run, Corpus(posts, [])) for run in runs]
    else:
        for run in runs:
            if is_model(run) or not isinstance(run, str | os.PathLike):
                what = f"{run} is a model" if isinstance(run, str | os.PathLike) else "A run is in memory"
                raise InputError(f"{what}, so it needs texts to tag (--input FILE, or texts= in Python).")
        paths = files_of(runs)
        files = [read_tagged(path, None, ReadOptions()) for path in paths]
        with_texts = [tagged for tagged in files if any(post.text for post in tagged)]
        posts = (with_texts or files)[0]
        opened = []
        for path, tagged in zip(paths, files, strict=True):
            own_spans = [post.spans for post in tagged]
            opened.append(
                Run(str(path), aligned_spans(tagged, posts, str(path)) if tagged in with_texts else own_spans)
            )
    return posts, combine_runs(opened, [post.text for post in posts], method)


def _several(runs: Iterable[_Run]) -> list[_Run]:
    listed = list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str) else []
    if len(listed) < 2:
        raise InputError("Name two or more runs, in a list. Each is a model or predictions. For one, use `evaluate`.")
    return listed


def _frames(tables: dict[str, ResultTable]) -> dict[str, "pandas.DataFrame"]:
    import pandas

    return {name: pandas.DataFrame(table.records(), columns=list(table.columns)) for name, table in tables.items()}
