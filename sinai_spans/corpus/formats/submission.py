"""Detections as a submission to the task."""

from typing import IO

from sinai_spans.corpus.formats import predictions
from sinai_spans.spans import offsets_of
from sinai_spans.tables.rows import Listing


def write_lines(file: IO[bytes], listing: Listing) -> None:
    predictions.write(file, (offsets_of(post.detection.spans) for post in listing.posts), zipped=False)


def write_zip(file: IO[bytes], listing: Listing) -> None:
    predictions.write(file, (offsets_of(post.detection.spans) for post in listing.posts), zipped=True)
