"""Detections as a submission to the task."""

from collections.abc import Iterable
from typing import IO

from sinai_spans.corpus.formats import predictions
from sinai_spans.spans import offsets_of
from sinai_spans.tables.rows import Marked


def write_lines(file: IO[bytes], source: str, posts: Iterable[Marked]) -> None:
    predictions.write(file, (offsets_of(post.detection.spans) for post in posts), zipped=False)


def write_zip(file: IO[bytes], source: str, posts: Iterable[Marked]) -> None:
    predictions.write(file, (offsets_of(post.detection.spans) for post in posts), zipped=True)
