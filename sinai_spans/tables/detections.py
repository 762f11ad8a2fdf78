"""A detection as the cells that we add to a row."""

from sinai_spans.spans import Detection, Span
from sinai_spans.tables.rows import Cells

NESTED = ("toxic", "score", "spans", "label_scores")
FLAT = ("toxic", "score", "span_texts", "span_labels", "spans")
OF_POLICY = ("decided_by", "reasons")  # further columns, only under a policy that can overrule the model


def columns(*, is_nested: bool, overruled: bool) -> tuple[str, ...]:
    names = NESTED if is_nested else FLAT
    return (*names, *OF_POLICY) if overruled else names


def score_column(kind: str) -> str:
    """Name the column of a kind's score. Under its bare name, such as `insult`, it would pass for people's rating."""
    return f"{kind}_score"


def nested(detection: Detection, *, overruled: bool = False) -> Cells:
    spans = list(map(_span, detection.spans))
    cells = dict(zip(NESTED, (detection.toxic, detection.score, spans, detection.label_scores), strict=True))
    if overruled:
        cells |= {"decided_by": list(detection.decided_by), "reasons": list(detection.reasons)}
    return cells


def _span(span: Span) -> Cells:
    cells = {"start": span.start, "end": span.end, "text": span.text, "score": span.score, "label": span.label}
    return cells | {"decided_by": span.decided_by} if span.decided_by else cells


def as_json(detection: Detection) -> Cells:
    cells = nested(detection, overruled=bool(detection.decided_by))
    if not detection.label_scores:
        del cells["label_scores"]
    return cells


def whole(detection: Detection) -> Cells:
    return {"text": detection.text} | as_json(detection)


def flat(detection: Detection, *, overruled: bool = False) -> Cells:
    """For a spreadsheet, where people read and filter the words, the labels and each kind's score."""
    cells = nested(detection)
    cells["span_texts"] = " | ".join(span.text for span in detection.spans)
    cells["span_labels"] = " | ".join(dict.fromkeys(span.label for span in detection.spans))
    cells["decided_by"] = " | ".join(detection.decided_by)
    cells["reasons"] = " | ".join(detection.reasons)
    own = {name: cells[name] for name in columns(is_nested=False, overruled=overruled)}
    return own | {score_column(kind): score for kind, score in detection.label_scores.items()}
