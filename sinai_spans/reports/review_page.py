"""Detections as one self-contained page, worst posts first."""

import json
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from sinai_spans.spans import Detection
from sinai_spans.tables.rows import Marked, cell_text
from sinai_spans.tables.writing import text_writer


def write(file: IO[bytes], title: str, posts: Iterable[Marked]) -> None:
    """Each post comes with its row's number and other cells. They wait on disk to be sorted."""
    with tempfile.TemporaryFile() as spool:
        places, ranks = array("q"), array("d")
        flagged = 0
        for number, cells, detection in posts:
            places.append(spool.tell())
            ranks.append(-detection.score - 2 * detection.toxic)
            flagged += detection.toxic
            others = [(key, text) for key, cell in cells.items() if (text := cell_text(cell))]
            post = {"row": number, "toxic": detection.toxic, "score": detection.score, "others": others}
            post["decided_by"] = detection.decided_by
            spool.write(json.dumps(post | {"pieces": list(_pieces(detection))}).encode() + b"\n")
        ordered = _read(spool, (places[index] for index in np.argsort(ranks, kind="stable")))
        loader = PackageLoader("sinai_spans.reports", "")
        page = Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("review_page.html")
        put = text_writer(file)
        for piece in page.generate(title=title, count=len(places), flagged=flagged, posts=ordered):
            put(piece)


def _pieces(detection: Detection) -> Iterator[tuple[str, str, float]]:
    position = 0
    for span in detection.spans:
        yield detection.text[position : span.start], "", 0.0
        yield span.text, span.label, span.score
        position = span.end
    yield detection.text[position:], "", 0.0


def _read(spool: IO[bytes], places: Iterable[int]) -> Iterator[Any]:
    for place in places:
        spool.seek(place)
        yield json.loads(spool.readline())
