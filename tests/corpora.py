"""Small corpora on disk."""

import csv

from sinai_spans import read_corpus
from sinai_spans.corpus.labelled import LabelledTable, ReadOptions
from sinai_spans.corpus.reading import span_corpus
from sinai_spans.spans import offsets_to_ranges
from sinai_spans.tables.column_file import sentences
from sinai_spans.tables.rows import Shape, Table


def read_judged(path, column=None, label_column=None):
    return read_corpus(path, level="posts", column=column, label_column=label_column).posts


def parse_conll(content):
    table = LabelledTable.of(Table("a.conll", "conll", Shape(None), sentences(content.split("\n"), "a.conll")))
    return span_corpus(table, ReadOptions()).posts if table.rows else []


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def write_rater_folder(folder, posts):
    """Three raters agree on each post."""
    write_csv(folder / "comments.csv", [["comment_id", "comment_text"], *enumerate(post.text for post in posts)])
    pairs = [(f"{id_}-{rater}", id_) for id_ in range(len(posts)) for rater in range(3)]
    write_csv(folder / "annotations.csv", [["annotation", "comment_id"], *pairs])
    spans = [(name, *span, "Insult") for name, id_ in pairs for span in offsets_to_ranges(posts[id_].offsets)]
    write_csv(folder / "spans.csv", [["annotation", "start", "end", "type"], *spans])
