"""Writing the task's table: a `spans` column of character offsets and a `text` column."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from sinai_spans.corpus.formats.labelled import WriteOptions
from sinai_spans.errors import InputError
from sinai_spans.spans import DEFAULT_LABEL, Post, offsets_of, offsets_to_ranges
from sinai_spans.tables import delimited
from sinai_spans.tables.columns import listing
from sinai_spans.tables.registry import FORMATS
from sinai_spans.tables.rows import Cells, Shape
from sinai_spans.tables.writing import write_table


def render(posts: Iterable[Post]) -> str:
    """Give the posts as the text of a CSV file."""
    output = io.StringIO()
    delimited.write(output.write, ["spans", "text"], ([sorted(post.offsets), post.text] for post in posts))
    return output.getvalue()


def write(file: IO[bytes], posts: Sequence[Post], options: WriteOptions) -> Iterator[str]:
    """Write lists of offsets in a table, and yield a sentence for each kind of thing that is lost."""
    is_rated = options.target != "semeval" and any(len(post.raters) > 1 for post in posts)
    rows = list(_offset_rows(posts, is_rated=is_rated))
    why_unwritable = FORMATS[options.table_format].why_unwritable
    for number, row in enumerate(rows, 1):
        cause = why_unwritable(row.values()) if why_unwritable else ""
        if cause:
            raise InputError(f"Row {number}: {cause}.")
    write_table(file, options.table_format, Shape({key: key for key in rows[0]}), ((row, {}) for row in rows))
    labels = named_labels(posts)
    if labels:
        yield f"{options.target} cannot hold the labels {listing(labels)}. doccano and label-studio can."
    if not is_rated:
        yield from lost_raters(posts, options.target)
    yield from lost_edges(posts, options.target)


def _offset_rows(posts: Sequence[Post], *, is_rated: bool) -> Iterator[Cells]:
    for number, post in enumerate(posts, 1):
        if not is_rated:
            yield {"spans": sorted(post.offsets), "text": post.text}
            continue
        for rater, annotation in enumerate(post.annotations, 1):
            yield {"spans": sorted(offsets_of(annotation)), "text": post.text, "post": number, "rater": rater}


def named_labels(posts: Sequence[Post]) -> list[str]:
    """The labels other than `toxic` that any rater has used."""
    labels = {span.label for post in posts for annotation in post.raters for span in annotation}
    return sorted(label for label in labels if label.lower() != DEFAULT_LABEL)


def lost_raters(posts: Sequence[Post], target: str) -> Iterator[str]:
    """Say what is lost in a format that holds only the gold, if anything is."""
    rated = sum(len(post.raters) > 1 for post in posts)
    if rated:
        yield f"{target} cannot hold several raters, so {rated} post(s) keep only the spans that half of theirs chose."


def lost_edges(posts: Sequence[Post], target: str) -> Iterator[str]:
    """Say what is lost in a format that holds only which characters are marked, if anything is."""
    annotations = [annotation for post in posts for annotation in post.raters]
    merged = sum(len(offsets_to_ranges(offsets_of(annotation))) < len(annotation) for annotation in annotations)
    if merged:
        yield f"{target} cannot keep apart spans that touch or overlap. They are merged in {merged} annotation(s)."
