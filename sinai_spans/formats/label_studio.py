"""Label Studio's tasks, in which each annotation is a rater."""

from collections.abc import Iterable, Iterator
from typing import Any

from sinai_spans.errors import InputError
from sinai_spans.formats import json_records
from sinai_spans.formats.rows import Cells
from sinai_spans.formats.span_cells import parse_annotation
from sinai_spans.spans import Annotation, LabelledSpan, Post


def parse_annotations(annotations: Any, text: str, where: str) -> list[Annotation]:
    """Skipped annotations are left out, and so are results that mark no text, such as choices."""
    parsed = []
    for annotation in _objects(annotations, where):
        if not annotation.get("was_cancelled"):
            results = _objects(annotation.get("result"), where)
            values = [result.get("value") for result in results if result.get("type", "labels") == "labels"]
            parsed.append(parse_annotation(values, text, where))
    return parsed


def short_annotations(cells: Cells, text_key: str, where: str) -> list[Cells]:
    """A row of JSON-MIN or CSV is one annotation, with spans under the name of their control, if it has any."""
    results = []
    for cell in (cell for key, cell in cells.items() if key != text_key):
        if isinstance(cell, str) and cell.startswith("[{") and '"labels"' in cell:
            try:
                cell = json_records.parse(cell)
            except ValueError as error:
                raise InputError(f"{where}: cannot read its spans: {error}.") from None
        if isinstance(cell, list):
            results += [{"value": span} for span in cell if isinstance(span, dict) and "labels" in span]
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
