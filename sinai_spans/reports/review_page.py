"""Detections as one self-contained page, worst posts first."""

import json
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from sinai_spans.reports.marks import Mark, marked_text
from sinai_spans.tables.rows import Listing, Marked, cell_text
from sinai_spans.tables.writing import text_writer


def write(file: IO[bytes], listing: Listing) -> None:
    """Write the page. A tagger with no post score neither flags nor scores a post, so only its spans are shown."""
    places = array("q")
    ranks = array("d")
    marked = 0
    # The posts wait on disk to be sorted.
    with tempfile.TemporaryFile() as spool:
        for post in listing.posts:
            places.append(spool.tell())
            ranks.append(-post.detection.score - 2 * post.detection.toxic)
            marked += post.detection.toxic
            spool.write(json.dumps(_shown(post)).encode() + b"\n")
        ordered = _read(spool, (places[index] for index in np.argsort(ranks, kind="stable")))
        loader = PackageLoader("sinai_spans.reports", "")
        page = Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("review_page.html")
        pieces = page.generate(
            title=listing.name, count=len(places), marked=marked, posts=ordered, has_post_score=listing.has_post_score
        )
        put = text_writer(file)
        for piece in pieces:
            put(piece)


def _shown(post: Marked) -> dict[str, Any]:
    """What the template needs of one post."""
    detection = post.detection
    others = {key: cell_text(cell) for key, cell in post.others.items()}
    return {
        "row": post.row.sheet_row,
        "toxic": detection.toxic,
        "score": detection.score,
        "spans": len(detection.spans),
        "reasons": detection.reasons,
        "others": [(key, text) for key, text in others.items() if text],
        "pieces": list(map(_piece, marked_text(detection))),
    }


def _piece(part: str | Mark) -> Any:
    """Text, or a mark as JSON can hold it."""
    if isinstance(part, str):
        return part
    return {"pieces": list(map(_piece, part.parts)), "label": part.span.label, "score": part.span.score}


def _read(spool: IO[bytes], places: Iterable[int]) -> Iterator[Any]:
    for place in places:
        spool.seek(place)
        yield json.loads(spool.readline())
