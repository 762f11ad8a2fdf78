"""Detections for a person to read, one post to a line."""

import os
import re
import sys
from collections.abc import Iterable
from typing import IO

from sinai_spans.spans import Detection
from sinai_spans.tables.rows import Marked

# Controls, line separators, direction overrides and lone surrogates: a terminal would obey or choke on them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def write(file: IO[bytes], source: str, posts: Iterable[Marked]) -> None:
    colour = file is sys.stdout.buffer and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for post in posts:
        file.write(line(post.detection, colour=colour).encode())


def line(detection: Detection, *, colour: bool) -> str:
    before, after = ("\x1b[1;7;31m", "\x1b[0m") if colour else ("[[", "]]")
    parts, position = [], 0
    for span in detection.spans:
        parts += [printable(detection.text[position : span.start]), before, printable(span.text), after]
        position = span.end
    note = f"\t(policy: {', '.join(detection.decided_by)})" if detection.decided_by else ""
    return "".join(parts) + printable(detection.text[position:]) + note + "\n"
