"""Small corpora on disk."""

import csv

from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.corpus.predictions import without_detections
from sinai_spans.corpus.reading import judged_corpus, open_labelled
from sinai_spans.spans import offsets_to_ranges


def read_judged(path, column=None, label_column=None):
    options = ReadOptions(column=column, label_column=label_column)
    with open_labelled(path, options) as table:
        return judged_corpus(without_detections(table, label_column), options).posts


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
