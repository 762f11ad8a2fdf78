"""Label Studio's tasks, in which each annotation is a rater, with its spans and its choices about the whole post."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from sinai_spans.corpus.judged import KINDS, names_toxicity
from sinai_spans.corpus.labelled import (
    VERDICT_COLUMNS,
    LabelledTable,
    ParsedPosts,
    ReadOptions,
    document_cell,
    faults_at,
    parse_annotation,
    parse_cell,
    trimmed,
)
from sinai_spans.corpus.spans import Answers, gathered, marked_posts
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import LabelledSpan, Post
from sinai_spans.tables.columns import fold_name, listing
from sinai_spans.tables.json import parse_json
from sinai_spans.tables.rows import Cells, cell_text

# The keys under which a result's value names its labels.
LABEL_KEYS = ("labels", "hypertextlabels", "htmllabels", "paragraphlabels", "taxonomy")
# What a task holds in place of its text, where that is in an uploaded file or in a bucket.
_FILE_REFERENCE = re.compile(
    r"(?:https?://[^/\s]+)?/data/(?:upload/[0-9]+/|local-files/?\?d=)[^\n]+"
    r"|upload/[0-9]+/\S+"
    r"|(?:s3|gs|azure-blob)://\S+"
    r"|https?://\S+\.txt"
)
# The columns that every short export has, which are nobody's choice.
_BOOKKEEPING = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")


def read(table: LabelledTable, options: ReadOptions) -> ParsedPosts[Post]:
    """Read the spans of each task.

    Raises:
        InputError: The export lacks a text, has a span that does not fit its text, or has choices and no spans.
    """
    tasks, used = _tasks(table, options)
    controls = {control for task in tasks for choices in task.votes for control in choices}
    if controls and not any(any(task.raters) for task in tasks):
        raise InputError(
            f"{table.source} marks no spans, but has choices under {listing(sorted(controls))}. Posts that are judged "
            "as a whole serve for `evaluate` and `adapt`."
        )
    return marked_posts(table, tasks, options, used)


def read_verdicts(table: LabelledTable, options: ReadOptions) -> list[Answers] | None:
    """Read each annotation's choice about the whole post, or give None if there is none about toxicity."""
    is_full = table.span_column == "annotations"
    if is_full and not any('"result"' in cell_text(cell) for cell in table.cells("annotations", table.rows)):
        return None  # some other table's column of that name
    tasks, _ = _tasks(table, options)
    control = _verdict_control(tasks, options.label_column, table.source)
    if control is None:
        return None
    return [task._replace(votes=[choices.get(control) for choices in task.votes]) for task in tasks]


def _verdict_control(tasks: Sequence[Answers], wanted: str | None, source: str) -> str | None:
    """The name of the control that says whether a post is toxic. Raises InputError if that is not clear."""
    offered: dict[str, set[str]] = {}
    for choices in (choices for task in tasks for choices in task.votes):
        for control, names in choices.items():
            offered.setdefault(control, set()).update(names)
    if wanted:
        return next((control for control in offered if fold_name(control) == fold_name(wanted)), None)
    has_spans = any(any(task.raters) for task in tasks)
    # A control that offers only kinds of toxicity never calls a post clean, so it is the last resort.
    of_kinds = [control for control, names in offered.items() if all(fold_name(name) in KINDS for name in names)]
    plain = [
        control
        for control, names in offered.items()
        if control not in of_kinds and (fold_name(control) in VERDICT_COLUMNS or any(map(names_toxicity, names)))
    ]
    candidates = plain if plain or has_spans else of_kinds
    if len(candidates) > 1 or (offered and not candidates and not has_spans):
        raise InputError(
            f"{source} has choices under {listing(candidates or offered)}, and it is not clear which says whether a "
            "post is toxic. Name it with --label-column."
        )
    return candidates[0] if candidates else None


def _tasks(table: LabelledTable, options: ReadOptions) -> tuple[list[Answers], list[str]]:
    """The tasks, and the keys of the columns that were read. A vote has a rater's choices under each control's name."""
    key = table.key("annotations", "annotation_id") or ""
    texts, text_key = table.texts(options.column)
    tasks = []
    for row, text in zip(table.rows, texts, strict=True):
        where = table.where(row)
        if _FILE_REFERENCE.fullmatch(text):
            raise InputError(
                f"{where}: the export lacks the task's text, and has only the address of its file, {excerpt(text)}. "
                "Put each file's text in the place of its address, or import the texts themselves into Label Studio."
            )
        if table.span_column == "annotations":
            listed = _objects(parse_cell(row.cells.get(key), where) or [], where)
            annotations = [_objects(each.get("result"), where) for each in listed if not each.get("was_cancelled")]
        else:
            annotations = [list(_short_results(row.cells, text_key, where))] if row.cells.get(key) else []
        raters = [trimmed(parse_annotation(_spans(results, where), text, where), text) for results in annotations]
        tasks.append(Answers(row, text, raters, list(map(_choices, annotations))))
    return gathered(table, tasks, by_id=True), [text_key, key]


def _objects(value: Any, where: str) -> list[Cells]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise InputError(f"{where}: its annotations are not as Label Studio writes them. Export the project as JSON.")
    return value


def _short_results(cells: Cells, text_key: str, where: str) -> Iterator[Cells]:
    """A row of JSON-MIN or CSV is one annotation, with a cell for each control. Any plain cell could be a choice."""
    for key, cell in cells.items():
        if key == text_key or fold_name(key) in _BOOKKEEPING:
            continue
        if isinstance(cell, str) and cell.startswith(('{"choices"', '[{"')):
            with faults_at(f"{where}, column {excerpt(key)}"):
                cell = parse_json(cell)
        value = cell if isinstance(cell, dict) else {"choices": cell}
        if _names(value):
            yield {"from_name": key, "value": {"choices": _names(value)}}
        for span in cell if isinstance(cell, list) else ():
            if isinstance(span, dict) and span.keys() & set(LABEL_KEYS):
                yield {"value": span}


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


def _choices(results: Sequence[Cells]) -> dict[str, list[str]]:
    """What an annotation chose under each control. Choices about a span are left out."""
    choices = {}
    for result in results:
        value = result.get("value")
        if isinstance(value, dict) and "choices" in value and "start" not in value:
            choices[cell_text(result.get("from_name")) or "choices"] = _names(value)
    return choices


def _names(value: Cells) -> list[str]:
    chosen = value.get("choices")
    items = chosen if isinstance(chosen, list) else [chosen]
    return list(filter(None, (cell_text(item).strip() for item in items if not isinstance(item, dict))))


def result(span: LabelledSpan, text: str, from_name: str = "label", to_name: str = "text") -> Cells:
    """Spell a span of a text as Label Studio does, given the names of its <Labels> and its <Text>."""
    value = {"start": span.start, "end": span.end, "text": text[span.start : span.end], "labels": [span.label]}
    return {"from_name": from_name, "to_name": to_name, "type": "labels", "value": value}


def records(posts: Sequence[Post]) -> Iterator[Cells]:
    """A task for each post."""
    for number, post in enumerate(posts, 1):
        annotations = [{"result": [result(span, post.text) for span in annotation]} for annotation in post.annotations]
        yield {"id": number, "data": {"text": post.text} | document_cell(post), "annotations": annotations}
