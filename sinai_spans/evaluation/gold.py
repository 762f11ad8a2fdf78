"""The gold that a run is scored against: spans, or verdicts on whole posts."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args

from sinai_spans.corpus.formats.answer_columns import without_detections
from sinai_spans.corpus.formats.judged import as_judged, is_mainly_judged, judged_corpus
from sinai_spans.corpus.formats.labelled import Corpus, LabelledTable, ReadOptions, table_of_records
from sinai_spans.corpus.formats.posts import open_labelled, span_corpus
from sinai_spans.errors import InputError
from sinai_spans.spans import JudgedPost, Post

Level = Literal["spans", "posts"]
GoldSource = str | os.PathLike[str] | Iterable[Any]


def read_gold(source: GoldSource, options: ReadOptions, level: Level | None = None) -> tuple[Corpus[Post], Level]:
    """Without a `level`, the gold's own columns decide it. At the level of posts, each is a `JudgedPost`."""
    if level not in (None, *get_args(Level)):
        raise InputError(f"Unknown level {level!r}. Use 'spans' or 'posts'.")
    if isinstance(source, str | os.PathLike):
        with open_labelled(Path(source).expanduser(), options) as table:
            return _from_table(table, options, level)
    records = _records(source)
    if not records or not all(isinstance(record, Post) for record in records):
        return _from_table(table_of_records(records), options, level)
    level = level or ("posts" if all(isinstance(post, JudgedPost) for post in records) else "spans")
    return Corpus(list(map(as_judged, records)) if level == "posts" else records, []), level


def read_span_gold(source: GoldSource, options: ReadOptions) -> Corpus[Post]:
    """Read gold that must have spans."""
    corpus, _ = read_gold(source, options, "spans")
    return corpus


def _records(source: Any) -> list[Any]:
    """The rows of a pandas or Polars frame, an Arrow table or a dict of columns. Anything else yields its own."""
    if isinstance(source, dict):
        if len({len(column) for column in source.values()}) > 1:
            raise InputError("The columns differ in length. For one post, give a list that holds its dict.")
        return [dict(zip(source, cells, strict=True)) for cells in zip(*source.values(), strict=True)]
    if hasattr(source, "iloc"):
        return list(source.astype(object).where(source.notna(), None).to_dict("records"))
    if names := _numbered_tags(source):
        return [row | {key: [names[key][tag] for tag in row[key]] for key in names} for row in source]
    return list(next((getattr(source, name)() for name in ("to_dicts", "to_pylist") if hasattr(source, name)), source))


def _numbered_tags(dataset: Any) -> dict[str, list[str]]:
    """A Hugging Face dataset numbers its tags, and keeps their names among its features."""
    items = {key: getattr(feature, "feature", None) for key, feature in getattr(dataset, "features", {}).items()}
    return {key: item.names for key, item in items.items() if item is not None and hasattr(item, "names")}


def _from_table(table: LabelledTable, options: ReadOptions, level: Level | None) -> tuple[Corpus[Post], Level]:
    table = without_detections(table)
    level = level or ("posts" if is_mainly_judged(table, options) else "spans")
    return (judged_corpus(table, options) if level == "posts" else span_corpus(table, options)), level
