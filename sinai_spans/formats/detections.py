"""A detection as the cells that we add to a row."""

from sinai_spans.formats.rows import Cells
from sinai_spans.spans import Detection

NESTED = ("toxic", "score", "spans", "label_scores")
FLAT = ("toxic", "score", "span_texts", "span_labels", "spans")


def nested(detection: Detection) -> Cells:
    spans = [
        {"start": span.start, "end": span.end, "text": span.text, "score": span.score, "label": span.label}
        for span in detection.spans
    ]
    return dict(zip(NESTED, (detection.toxic, detection.score, spans, detection.label_scores), strict=True))


def as_json(detection: Detection) -> Cells:
    cells = nested(detection)
    if not detection.label_scores:
        del cells["label_scores"]
    return cells


def whole(detection: Detection) -> Cells:
    return {"text": detection.text} | as_json(detection)


def flat(detection: Detection) -> Cells:
    """For a spreadsheet, where people read and filter the words and labels."""
    cells = nested(detection)
    cells["span_texts"] = " | ".join(span.text for span in detection.spans)
    cells["span_labels"] = " | ".join(dict.fromkeys(span.label for span in detection.spans))
    return {name: cells[name] for name in FLAT}
