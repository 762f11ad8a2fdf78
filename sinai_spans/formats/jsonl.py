"""Detections as JSON, one post to a line."""

import json
from dataclasses import asdict

from sinai_spans.spans import Detection


def line(detection: Detection) -> str:
    record = asdict(detection)
    if not detection.label_scores:
        del record["label_scores"]
    # ASCII alone, so that no character of a post can end the line or command a terminal.
    return json.dumps(record) + "\n"
