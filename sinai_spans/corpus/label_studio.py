"""Label Studio's tasks, in which each annotation is a rater, with its spans and its choices about the whole post."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

from sinai_spans.corpus.labelled import (
    KINDS,
    VERDICT_COLUMNS,
    Judgement,
    LabelledTable,
    ParsedPosts,
    ReadOptions,
    WriteOptions,
    document_cell,
    names_toxicity,
    parse_annotation,
    parse_cell,
    trimmed,
)
from sinai_spans.corpus.spans import MarkedRow, gather_posts, span_key
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Annotation, LabelledSpan, Post
from sinai_spans.tables import json
from sinai_spans.tables.columns import fold_name, listing
from sinai_spans.tables.rows import Cells, Row, Shape, cell_text
from sinai_spans.tables.writing import write_table

FULL_COLUMN = "annotations"
SHORT_COLUMN = "annotation_id"  # of JSON-MIN and CSV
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
Choices = dict[str, list[str]]  # what one annotation chose, under the name of each control


class _Task(NamedTuple):
    """A row, with the spans and the choices of each annotation that was not skipped."""

    row: Row
    text: str
    raters: list[Annotation]
    choices: list[Choices]


def fits(table: LabelledTable) -> bool:
    """Whether a table is one of Label Studio's exports."""
    return span_key(table, (FULL_COLUMN, SHORT_COLUMN)) is not None


def read(table: LabelledTable, options: ReadOptions) -> ParsedPosts[Post]:
    """Read the spans of each task.

    Raises:
        InputError: The export lacks a text, has a span that does not fit its text, or has choices and no spans.
    """
    tasks, used = _read_tasks(table, options)
    controls = {control for task in tasks for choices in task.choices for control in choices}
    if controls and not _has_spans(tasks):
        raise InputError(
            f"{table.source} marks no spans, but has choices under {listing(sorted(controls))}. Posts that are judged "
            "as a whole serve for `evaluate` and `adapt`."
        )
    marked = [MarkedRow(task.row, task.text, task.raters) for task in tasks]
    return gather_posts(table, marked, options, used, from_tool=True)


def read_judgements(table: LabelledTable, options: ReadOptions) -> list[Judgement] | None:
    """Read each annotation's choice about the whole post, or give None if there is none about toxicity."""
    full_key = span_key(table, (FULL_COLUMN,))
    if full_key and not any('"result"' in cell_text(row.cells.get(full_key)) for row in table.rows):
        return None  # some other table's column of that name
    tasks, _ = _read_tasks(table, options)
    all_choices = [choices for task in tasks for choices in task.choices]
    control = verdict_control(all_choices, options.label_column, table.source, has_spans=_has_spans(tasks))
    if control is None:
        return None
    id_key = table.key("id") or "id"
    judgements: dict[Hashable, Judgement] = {}
    for row, text, raters, choices in tasks:
        identity = (cell_text(row.cells.get(id_key)) or row.number, text)
        earlier = judgements.get(identity, Judgement(row, text, []))
        votes = [*earlier.votes, *(chosen.get(control) for chosen in choices)]
        spans = [*earlier.raters, *(trimmed(annotation, text) for annotation in raters)]
        judgements[identity] = earlier._replace(votes=votes, raters=spans)
    return list(judgements.values())


def _has_spans(tasks: Sequence[_Task]) -> bool:
    return any(any(task.raters) for task in tasks)


def _read_tasks(table: LabelledTable, options: ReadOptions) -> tuple[list[_Task], list[str]]:
    """Every row's task, and the keys of the columns that were read."""
    full_key = span_key(table, (FULL_COLUMN,))
    short_key = table.key(SHORT_COLUMN) or SHORT_COLUMN
    texts, text_key = table.texts(options.column)
    tasks = []
    for row, text in zip(table.rows, texts, strict=True):
        where = table.where(row)
        if _FILE_REFERENCE.fullmatch(text):
            raise InputError(
                f"{where}: the export lacks the task's text, and has only the address of its file, {excerpt(text)}. "
                "Put each file's text in the place of its address, or import the texts themselves into Label Studio."
            )
        if full_key:
            annotations = _full_annotations(row.cells.get(full_key), where)
            choices = list(map(choices_in_results, annotations))
        else:
            annotations = [_short_results(row.cells, text_key, where)] if row.cells.get(short_key) else []
            choices = [choices_in_short_row(row.cells, text_key) for _ in annotations]
        raters = [parse_annotation(_spans(results, where), text, where) for results in annotations]
        tasks.append(_Task(row, text, raters, choices))
    return tasks, [text_key, full_key or short_key]


def _full_annotations(cell: Any, where: str) -> list[list[Cells]]:
    """The results of each annotation that was not skipped."""
    annotations = _objects(parse_cell(cell, where) or [], where)
    return [_objects(each.get("result"), where) for each in annotations if not each.get("was_cancelled")]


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


def _short_results(cells: Cells, text_key: str, where: str) -> list[Cells]:
    """A row of JSON-MIN or CSV is one annotation, with spans under the name of their control, if it has any."""
    results = []
    for cell in (cell for key, cell in cells.items() if key != text_key):
        if isinstance(cell, str) and cell.startswith("[{") and any(f'"{key}"' in cell for key in LABEL_KEYS):
            cell = parse_cell(cell, where)
        if isinstance(cell, list):
            results += [{"value": span} for span in cell if isinstance(span, dict) and span.keys() & set(LABEL_KEYS)]
    return results


def _objects(value: Any, where: str) -> list[Cells]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise InputError(f"{where}: its annotations are not as Label Studio writes them. Export the project as JSON.")
    return value


def result(span: LabelledSpan, text: str, from_name: str = "label", to_name: str = "text") -> Cells:
    """Spell a span of a text as Label Studio does, given the names of its <Labels> and its <Text>."""
    value = {"start": span.start, "end": span.end, "text": text[span.start : span.end], "labels": [span.label]}
    return {"from_name": from_name, "to_name": to_name, "type": "labels", "value": value}


def write(file: IO[bytes], posts: Sequence[Post], options: WriteOptions) -> Iterator[str]:
    """Write a task for each post. Nothing of the spans is lost, so there is nothing to report."""
    write_table(file, options.table_format, Shape(None), ((record, {}) for record in _records(posts)))
    return iter(())


def _records(posts: Iterable[Post]) -> Iterator[Cells]:
    for number, post in enumerate(posts, 1):
        annotations = [{"result": [result(span, post.text) for span in annotation]} for annotation in post.annotations]
        yield {"id": number, "data": {"text": post.text} | document_cell(post), "annotations": annotations}


def choices_in_results(results: Iterable[Cells]) -> Choices:
    """The choices among the results of an annotation in the full export. Those about a span are left out."""
    choices: Choices = {}
    for result in results:
        value = result.get("value")
        if isinstance(value, dict) and "choices" in value and "start" not in value:
            choices[cell_text(result.get("from_name")) or "choices"] = _names(value)
    return choices


def choices_in_short_row(cells: Cells, text_key: str) -> Choices:
    """A row of JSON-MIN or CSV does not tell choices from the task's own data, so any plain cell could be one."""
    others = {key: cell for key, cell in cells.items() if key != text_key and fold_name(key) not in _BOOKKEEPING}
    choices = {key: _names(cell) for key, cell in others.items()}
    return {key: names for key, names in choices.items() if names}


def _names(cell: Any) -> list[str]:
    """One choice is written as it is, and several as `{"choices": [...]}`, which CSV holds as text."""
    if isinstance(cell, str) and cell.startswith(('{"choices"', "[{")):
        try:
            cell = json.parse_json(cell)
        except ValueError:
            return [cell]
    if isinstance(cell, dict):
        cell = cell.get("choices")
    items = cell if isinstance(cell, list) else [cell]
    names = [cell_text(item).strip() for item in items if not isinstance(item, dict)]
    return [name for name in names if name]


def verdict_control(choices: Sequence[Choices], wanted: str | None, source: str, *, has_spans: bool) -> str | None:
    """Give the name of the control that says whether a post is toxic, or None if the export has none.

    Args:
        choices: Those of every annotation.
        wanted: The name that the user gave with `--label-column`.
        source: The file's name, for messages.
        has_spans: Whether the export also marks spans, from which a verdict can be had otherwise.

    Raises:
        InputError: Several controls could be the verdict, or the export has only choices and none plainly is.
    """
    values: dict[str, set[str]] = {}
    for chosen in choices:
        for control, names in chosen.items():
            values.setdefault(control, set()).update(names)
    if wanted:
        return next((control for control in values if fold_name(control) == fold_name(wanted)), None)
    candidates = _candidates(values, has_spans=has_spans)
    if len(candidates) == 1:
        return candidates[0]
    if candidates or (values and not has_spans):
        raise InputError(
            f"{source} has choices under {listing(candidates or values)}, and it is not clear which says whether a "
            "post is toxic. Name it with --label-column."
        )
    return None


def _candidates(values: Mapping[str, set[str]], *, has_spans: bool) -> list[str]:
    """A control that offers only kinds of toxicity never calls a post clean, so it is the last resort."""
    of_kinds = [control for control, names in values.items() if all(fold_name(name) in KINDS for name in names)]
    plain = [
        control
        for control, names in values.items()
        if control not in of_kinds and (fold_name(control) in VERDICT_COLUMNS or any(map(names_toxicity, names)))
    ]
    return plain if plain or has_spans else of_kinds
