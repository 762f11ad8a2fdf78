"""Label Studio's tasks, in which each annotation is a rater."""

from collections.abc import Iterable, Iterator
from typing import Any

from sinai_spans.corpus.formats.span_cells import parse_annotation
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Annotation, LabelledSpan, Post
from sinai_spans.tables import json_records
from sinai_spans.tables.rows import Cells, cell_text

# The keys under which a result's value names its labels.
LABEL_KEYS = ("labels", "hypertextlabels", "htmllabels", "paragraphlabels", "taxonomy")


def parse_annotations(annotations: Any, text: str, where: str) -> list[Annotation]:
    """Skipped annotations are left out, and so are results that mark no text, such as choices."""
    parsed = []
    for annotation in _objects(annotations, where):
        if not annotation.get("was_cancelled"):
            results = _objects(annotation.get("result"), where)
            parsed.append(parse_annotation(_spans(results, where), text, where))
    return parsed


def _spans(results: list[Cells], where: str) -> list[Cells]:
    """Several results can describe one region of the text. The first of `LABEL_KEYS` among them gives its labels."""
    regions: dict[str, list[Cells]] = {}
    for result in results:
        value = result.get("value")
        if not isinstance(value, dict):
            if result.get("type", "labels") == "labels":
                raise InputError(f"{where}: one of its results has no value. Export the project as JSON.")
        elif "startOffset" in value or "paragraphlabels" in value:
            kind = excerpt(cell_text(result.get("type") or next((key for key in LABEL_KEYS if key in value), "")))
            raise InputError(
                f"{where}: its {kind} spans count from an element of a page or a turn of a dialogue, not from the "
                "start of a text, so they cannot be read. Label plain text, with <Text> and <Labels>."
            )
        elif "start" in value or result.get("type") == "labels":
            regions.setdefault(cell_text([value.get("start"), value.get("end")]), []).append(value)
    spans = []
    for values in regions.values():
        key = next((key for key in LABEL_KEYS if any(key in value for value in values)), "labels")
        named = [value for value in values if key in value] or values
        spans += [value | {"labels": _label_names(value.get(key))} for value in named]
    return spans


def _label_names(labels: Any) -> Any:
    """A taxonomy gives the path to each label, whose last step is its name."""
    if not isinstance(labels, list):
        return labels
    return [label[-1] if isinstance(label, list) and label else label for label in labels]


def short_annotations(cells: Cells, text_key: str, where: str) -> list[Cells]:
    """A row of JSON-MIN or CSV is one annotation, with spans under the name of their control, if it has any."""
    results = []
    for cell in (cell for key, cell in cells.items() if key != text_key):
        if isinstance(cell, str) and cell.startswith("[{") and any(f'"{key}"' in cell for key in LABEL_KEYS):
            try:
                cell = json_records.parse(cell)
            except ValueError as error:
                raise InputError(f"{where}: cannot read its spans: {error}.") from None
        if isinstance(cell, list):
            results += [{"value": span} for span in cell if isinstance(span, dict) and span.keys() & set(LABEL_KEYS)]
    return [{"result": results}] if cells.get("annotation_id") else []


def _objects(value: Any, where: str) -> list[Cells]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise InputError(f"{where}: its annotations are not as Label Studio writes them. Export the project as JSON.")
    return value


def result(mark: LabelledSpan, text: str, from_name: str = "label", to_name: str = "text") -> Cells:
    value = {"start": mark.start, "end": mark.end, "text": text[mark.start : mark.end], "labels": [mark.label]}
    return {"from_name": from_name, "to_name": to_name, "type": "labels", "value": value}


def records(posts: Iterable[Post]) -> Iterator[Cells]:
    for number, post in enumerate(posts, 1):
        annotations = [{"result": [result(mark, post.text) for mark in annotation]} for annotation in post.annotations]
        yield {"id": number, "data": {"text": post.text}, "annotations": annotations}
