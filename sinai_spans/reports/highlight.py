"""Detections for a person to read, one post to a line."""

import os
import sys
from typing import IO

from sinai_spans.io.terminal import printable
from sinai_spans.reports.marks import Mark, marked_text
from sinai_spans.spans import DEFAULT_LABEL, Detection
from sinai_spans.tables.rows import Listing

BRACKETS = ("[[", "]]")
RED = ("\x1b[1;7;31m", "\x1b[0m")
NEUTRAL = ("\x1b[1;7m", "\x1b[0m")


def write(file: IO[bytes], listing: Listing) -> None:
    """Write each post on a line, with its spans in colour on a terminal and in brackets elsewhere."""
    colour = file is sys.stdout.buffer and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for post in listing.posts:
        file.write(line(post.detection, colour=colour, has_post_score=listing.has_post_score).encode())


def line(detection: Detection, *, colour: bool, has_post_score: bool = True) -> str:
    """One post's line.

    A tagger with no post score may mark names or anything else. Its spans are not shown in red, which would call the
    post toxic, and their labels follow the text.
    """
    style = BRACKETS
    if colour:
        style = RED if has_post_score else NEUTRAL
    parts = [_shown(part, style) for part in marked_text(detection)]
    labels = [span.label for span in detection.spans]
    if not has_post_score and set(labels) - {DEFAULT_LABEL}:
        parts.append(f"\t(labels: {printable(', '.join(labels))})")
    if detection.reasons:
        parts.append(f"\t(policy: {printable('; '.join(detection.reasons))})")
    return "".join(parts) + "\n"


def _shown(part: str | Mark, style: tuple[str, str]) -> str:
    """Colours do not nest, so a span inside another is always in brackets."""
    if isinstance(part, str):
        return printable(part)
    before, after = style
    return before + "".join(_shown(inner, BRACKETS) for inner in part.parts) + after
