"""The gold that a run is scored against: spans, or verdicts on whole posts."""

import filecmp
import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

from sinai_spans.corpus.formats.answer_columns import without_detections
from sinai_spans.corpus.formats.column_files import SeveralTagColumns
from sinai_spans.corpus.formats.judged import as_judged, is_mainly_judged, judged_corpus
from sinai_spans.corpus.formats.labelled import Corpus, LabelledTable, ReadOptions, table_of_records
from sinai_spans.corpus.formats.posts import open_labelled, span_corpus
from sinai_spans.errors import InputError
from sinai_spans.spans import JudgedPost, Post

log = logging.getLogger(__name__)
Level = Literal["spans", "posts"]
GoldSource = str | os.PathLike[str] | Iterable[Any]


def read_gold(
    source: GoldSource, options: ReadOptions, level: Level | None = None, runs: Sequence[Path] = ()
) -> tuple[Corpus[Post], Level]:
    """Read gold spans, or verdicts on whole posts.

    Args:
        source: A corpus's path, a data frame, or a list of posts, dicts or pairs.
        options: How to read it.
        level: Which of the two to read. By default, the gold's own columns decide.
        runs: What will be scored. A column file that is among them too is read as conlleval reads it.

    Returns:
        The corpus and its level. At the level of posts, each is a `JudgedPost`.
    """
    if level not in (None, *get_args(Level)):
        raise InputError(f"Unknown level {level!r}. Use 'spans' or 'posts'.")
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source).expanduser(), options, level, runs)
    records = _records(source)
    if not records or not all(isinstance(record, Post) for record in records):
        return _from_table(table_of_records(records), options, level)
    level = level or ("posts" if all(isinstance(post, JudgedPost) for post in records) else "spans")
    return Corpus(list(map(as_judged, records)) if level == "posts" else records, []), level


def read_span_gold(source: GoldSource, options: ReadOptions, runs: Sequence[Path] = ()) -> Corpus[Post]:
    """Read gold that must have spans, as `read_gold` does."""
    corpus, _ = read_gold(source, options, "spans", runs)
    return corpus


def read_training(paths: Iterable[Path], options: ReadOptions) -> list[Post]:
    """Read the posts of all the corpora that a model learnt from."""
    return [post for path in paths for post in read_span_gold(path, options).posts]


def _from_file(
    path: Path, options: ReadOptions, level: Level | None, runs: Sequence[Path]
) -> tuple[Corpus[Post], Level]:
    try:
        with open_labelled(path, options) as table:
            return _from_table(table, options, level)
    except SeveralTagColumns as error:
        if not any(path.is_file() and run.is_file() and filecmp.cmp(path, run, shallow=False) for run in runs):
            raise
        gold_column = error.columns[-2]
    log.info("%s: as in conlleval, the gold is the last column of tags but one, %d.", path, gold_column)
    return _from_file(path, replace(options, tag_column=gold_column), level, ())


def _records(source: Any) -> list[Any]:
    """The rows of a pandas or Polars frame, an Arrow table or a dict of columns. Anything else yields its own."""
    if isinstance(source, dict):
        if len({len(column) for column in source.values()}) > 1:
            raise InputError("The columns differ in length. For one post, give a list that holds its dict.")
        return [dict(zip(source, cells, strict=True)) for cells in zip(*source.values(), strict=True)]
    if hasattr(source, "iloc"):
        return list(source.astype(object).where(source.notna(), None).to_dict("records"))
    if hasattr(source, "to_dicts"):
        return list(source.to_dicts())
    if hasattr(source, "to_pylist"):
        return list(source.to_pylist())
    names = _numbered_tags(source)
    if names:
        return [row | {key: [names[key][tag] for tag in row[key]] for key in names} for row in source]
    return list(source)


def _numbered_tags(dataset: Any) -> dict[str, list[str]]:
    """A Hugging Face dataset numbers its tags, and keeps their names among its features."""
    items = {key: getattr(feature, "feature", None) for key, feature in getattr(dataset, "features", {}).items()}
    return {key: item.names for key, item in items.items() if item is not None and hasattr(item, "names")}


def _from_table(table: LabelledTable, options: ReadOptions, level: Level | None) -> tuple[Corpus[Post], Level]:
    table = without_detections(table)
    level = level or ("posts" if is_mainly_judged(table, options) else "spans")
    return (judged_corpus(table, options) if level == "posts" else span_corpus(table, options)), level
