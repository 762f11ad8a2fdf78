"""The exports of Label Studio, Prodigy and doccano, in that order.

In Label Studio's tasks, each annotation is a rater, with its spans and its choices about the whole post. Each of
Prodigy's examples has the annotator's `answer`: accept, reject or ignore. doccano's lines count UTF-16 units, so that
an emoji is two, while our lines of that shape count code points.
"""

import logging
import re
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from sinai_spans.corpus.judged import KINDS, names_toxicity, opposite_verdict
from sinai_spans.corpus.labelled import (
    VERDICT_COLUMNS,
    LabelledTable,
    ParsedPosts,
    Unit,
    document_cell,
    faults_at,
    fits_words,
    parse_annotation,
    parse_cell,
    trimmed,
)
from sinai_spans.corpus.spans import Answers, gathered, marked_posts
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Annotation, LabelledSpan, Post, rated_post
from sinai_spans.tables.columns import fold_name, listing
from sinai_spans.tables.json import parse_json
from sinai_spans.tables.rows import Cells, Row, cell_text

log = logging.getLogger(__name__)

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

ANSWERS = frozenset({"accept", "reject", "ignore"})
_READ_KEYS = ("spans", "tokens", "answer", "_input_hash", "_task_hash", "_annotator_id", "_session_id")
_TIMESTAMP = re.compile(r"-?[0-9]{4}-[0-9]{2}-[0-9]{2}_[0-9]{2}-[0-9]{2}-[0-9]{2}$")

_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")
_CHOOSE = "To choose, give `evaluate` or `corpus convert` the option --input-offsets code-points or utf-16."
_UNCLEAR_UNIT = (
    "%s: the spans of this and %d more line(s) could count code points or doccano's UTF-16 units, and the two mark "
    f"different characters. They are read as %s. {_CHOOSE}"
)
_SHIFTED = (
    "doccano would shift the spans of %d line(s), since it counts an emoji as two. To import this file there, "
    "write it with --output-offsets utf-16."
)
_EMPTY_RATERS = (
    "%s: in %d post(s), a line with no span counts as a rater who found nothing, which takes gold spans from %d of "
    "them. doccano also writes such a line for a member who never saw the post. To leave these lines out, give "
    "`evaluate` or `corpus convert` the option --drop-empty-raters."
)


def read_label_studio(table: LabelledTable) -> ParsedPosts[Post]:
    """Read the spans of each task.

    Raises:
        InputError: The export lacks a text, has a span that does not fit its text, or has choices and no spans.
    """
    tasks = _tasks(table)
    controls = {control for task in tasks for choices in task.votes for control in choices}
    if controls and not any(any(task.raters) for task in tasks):
        raise InputError(
            f"{table.source} marks no spans, but has choices under {listing(sorted(controls))}. Posts that are judged "
            "as a whole serve for `evaluate` and `adapt`."
        )
    return marked_posts(table, tasks, table.key("annotations", "annotation_id"))


def label_studio_verdicts(table: LabelledTable) -> list[Answers] | None:
    """Read each annotation's choice about the whole post, or give None if there is none about toxicity."""
    is_full = table.span_column == "annotations"
    if is_full and not any('"result"' in cell_text(cell) for cell in table.cells("annotations", table.rows)):
        return None  # some other table's column of that name
    tasks = _tasks(table)
    control = _verdict_control(tasks, table.options.label_column, table.source)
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


def _tasks(table: LabelledTable) -> list[Answers]:
    """Each task's annotations that were not skipped. A vote has a rater's choices under each control's name."""
    key = table.key("annotations", "annotation_id") or ""
    tasks = []
    for row, text, where in table.entries():
        if _FILE_REFERENCE.fullmatch(text):
            raise InputError(
                f"{where}: the export lacks the task's text, and has only the address of its file, {excerpt(text)}. "
                "Put each file's text in the place of its address, or import the texts themselves into Label Studio."
            )
        if table.span_column == "annotations":
            listed = _objects(parse_cell(row.cells.get(key), where) or [], where)
            annotations = [_objects(each.get("result"), where) for each in listed if not each.get("was_cancelled")]
        else:
            annotations = (
                [list(_short_results(row.cells, table.text_column.path[0], where))] if row.cells.get(key) else []
            )
        raters = [trimmed(parse_annotation(_regions(results, where), text, where), text) for results in annotations]
        tasks.append(Answers(row, text, raters, list(map(_choices, annotations))))
    return gathered(table, tasks, by_id=True)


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


def _regions(results: list[Cells], where: str) -> list[Cells]:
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
        for value in [value for value in values if key in value] or values:
            labels = value.get(key)
            if isinstance(labels, list):  # A taxonomy gives the path to each label, whose last step is its name.
                labels = [label[-1] if isinstance(label, list) and label else label for label in labels]
            spans.append(value | {"labels": labels})
    return spans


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


def label_studio_result(span: LabelledSpan, text: str, from_name: str = "label", to_name: str = "text") -> Cells:
    """Spell a span of a text as Label Studio does, given the names of its <Labels> and its <Text>."""
    value = {"start": span.start, "end": span.end, "text": text[span.start : span.end], "labels": [span.label]}
    return {"from_name": from_name, "to_name": to_name, "type": "labels", "value": value}


def label_studio_records(posts: Sequence[Post]) -> Iterator[Cells]:
    """A task for each post."""
    for number, post in enumerate(posts, 1):
        annotations = [
            {"result": [label_studio_result(span, post.text) for span in annotation]} for annotation in post.annotations
        ]
        yield {"id": number, "data": {"text": post.text} | document_cell(post.document), "annotations": annotations}


def is_prodigy(table: LabelledTable) -> bool:
    """Whether a table's rows are Prodigy's examples."""
    if "answer" not in table.columns or table.columns.keys().isdisjoint({"spans", "_input_hash", "_task_hash"}):
        return False
    answers = [answer for answer in map(_answer, table.rows) if answer]
    return 2 * sum(answer in ANSWERS for answer in answers) > len(answers)


def _answer(row: Row) -> str:
    return row.stripped("answer").lower()


def _judges_whole_posts(table: LabelledTable) -> bool:
    has_categories = "accept" in table.columns or "label" in table.columns
    return has_categories and not any(row.cells.get("spans") for row in table.rows)


def read_prodigy(table: LabelledTable) -> ParsedPosts[Post]:
    """Read the accepted examples. Those of one input are one post, and each annotator is a rater of it.

    Raises:
        InputError: The examples judge whole posts, or a span does not fit its text.
    """
    if _judges_whole_posts(table):
        raise InputError(f"{table.source} judges whole posts and marks no spans. It serves for `evaluate` and `adapt`.")
    left_out = sum(_answer(row) != "accept" for row in table.rows)
    if left_out:
        log.warning("%s: left out %d example(s) that were not accepted.", table.source, left_out)
    answers = []
    for (_, text), rows in _by_input(table, "accept").items():
        raters: dict[str, Annotation] = {}
        for row in rows:  # Some recipes ask about one span at a time, so an annotator's examples count together.
            spans = _accepted_spans(row.cells.get("spans"), text, table.where(row))
            raters[_annotator(row)] = trimmed([*raters.get(_annotator(row), ()), *spans], text)
        tokens = _tokens(rows[0].cells.get("tokens"), text)
        answers.append(Answers(rows[0], text, list(raters.values()), [], tokens=tokens))
    return marked_posts(table, answers, *_READ_KEYS)


def _by_input(table: LabelledTable, wanted: str = "") -> dict[tuple[Hashable, str], list[Row]]:
    """The examples of each input, under its hash and its text. With a `wanted` answer, only those that have it."""
    groups: dict[tuple[Hashable, str], list[Row]] = {}
    for row, text, _ in table.entries():
        if wanted in ("", _answer(row)):
            groups.setdefault((row.stripped("_input_hash") or row.number, text), []).append(row)
    return groups


def _annotator(row: Row) -> str:
    """Prodigy names a session `DATASET-PERSON`. One that nobody has named is the owner's, and has its time instead."""
    session = cell_text(row.cells.get("_annotator_id") or row.cells.get("_session_id"))
    return "" if _TIMESTAMP.search(session) else session.partition("-")[2] or session


def _accepted_spans(cell: Any, text: str, where: str) -> Annotation:
    """A span may have an answer of its own."""
    spans = parse_cell(cell, where) if cell else []
    if isinstance(spans, list):
        spans = [span for span in spans if not isinstance(span, dict) or span.get("answer", "accept") == "accept"]
    return parse_annotation(spans or [], text, where)


def _tokens(cell: Any, text: str) -> tuple[tuple[int, int], ...] | None:
    """The tokens that the annotator chose among, if the example has them and they are in order within its text."""
    if not cell or not isinstance(cell, list) or not all(isinstance(token, dict) for token in cell):
        return None
    tokens = [(token.get("start"), token.get("end")) for token in cell]
    edges = [0, *(edge for token in tokens for edge in token), len(text)]
    if any(type(edge) is not int for edge in edges) or edges != sorted(edges):
        return None
    return tuple((start, end) for start, end in tokens if text[start:end].strip())


def prodigy_verdicts(table: LabelledTable) -> list[Answers] | None:
    """Read what the text classification recipes store, or give None for examples with spans."""
    if table.options.label_column or not _judges_whole_posts(table):
        return None
    answers = []
    for (_, text), rows in _by_input(table).items():
        latest = {(_annotator(row), row.stripped("label")): _vote(row) for row in rows if _vote(row) is not None}
        answers.append(Answers(rows[0], text, [], list(latest.values())))
    return answers


def _vote(row: Row) -> Any:
    """An example either lists the options that apply, or asks whether one label does."""
    answer = _answer(row)
    if "accept" in row.cells:
        return (row.cells["accept"] or "clean") if answer == "accept" else None
    if answer == "reject":
        return opposite_verdict(row.cells.get("label"))
    return row.cells.get("label") if answer == "accept" else None


def read_doccano(table: LabelledTable) -> ParsedPosts[Post]:
    """Read the lines in code points. Those with the same `id` and text are the raters of one post."""
    key = table.key(table.span_column or "") or ""
    lines = []
    for row, text, where in table.entries():
        cell = parse_cell(row.cells.get(key), where)
        if cell and isinstance(cell, frozenset):
            raise InputError(f"{where}: {key!r} holds numbers, not spans. Name a column of offsets `spans`.")
        spans = [] if isinstance(cell, frozenset) else cell
        lines.append((where, text, parse_annotation(spans, text, where, slack=len(_TWO_UNITS.findall(text)))))
    unit = table.options.offsets or _guess_unit(lines, table.source)
    answers = []
    for row, (where, text, given) in zip(table.rows, lines, strict=True):
        spans = from_utf16(given, text) if unit == "utf-16" else given
        if spans is None:
            raise InputError(f"{where}: in UTF-16 units, a span ends inside a character or outside the text.")
        if any(span.end > len(text) for span in spans):
            raise InputError(
                f"{where}: a span is not inside the text's {len(text)} characters. "
                f"It may count doccano's UTF-16 units. {_CHOOSE}"
            )
        answers.append(Answers(row, text, [trimmed(spans, text)], []))
    corpus = marked_posts(table, gathered(table, answers, by_id=True), key)
    # doccano exports every example for every member, so one who did nothing looks like one who marked nothing.
    mixed = [post for post in corpus.posts if any(post.raters) and not all(post.raters)]
    if mixed:
        changed = sum(rated_post(post.text, filter(None, post.raters)).offsets != post.offsets for post in mixed)
        log.warning(_EMPTY_RATERS, table.source, len(mixed), changed)
    return corpus


def doccano_records(posts: Sequence[Post], unit: Unit | None) -> Iterator[Cells]:
    """A line for each rater of each post. A warning says if doccano or our own reader would take the wrong unit."""
    fitting = []
    for number, post in enumerate(posts, 1):
        for annotation in post.annotations:
            spans = to_utf16(annotation, post.text) if unit == "utf-16" else annotation
            yield {"id": number, "text": post.text, "label": list(map(list, spans))} | document_cell(post.document)
            if _depends_on_unit(spans, post.text):
                fitting.append(_fitting_units(spans, post.text))
    if fitting and unit is None:
        log.warning(_SHIFTED, len(fitting))
    if fitting and _likelier_unit(fitting) != (unit or "code-points"):
        log.warning("The spans do not show their unit. Read the file with --input-offsets %s.", unit or "code-points")


def to_utf16(spans: Annotation, text: str) -> Annotation:
    """Count spans in UTF-16 units."""
    wide = [match.start() for match in _TWO_UNITS.finditer(text)]
    return tuple(
        LabelledSpan(start + bisect_left(wide, start), end + bisect_left(wide, end), label)
        for start, end, label in spans
    )


def from_utf16(spans: Annotation, text: str) -> Annotation | None:
    """Count spans in code points. Gives None if one reaches outside the text, or ends inside a character."""
    wide = [match.start() + before for before, match in enumerate(_TWO_UNITS.finditer(text))]
    counted = tuple(
        LabelledSpan(start - bisect_left(wide, start), end - bisect_left(wide, end), label)
        for start, end, label in spans
    )
    return counted if to_utf16(counted, text) == spans and all(span.end <= len(text) for span in counted) else None


def _guess_unit(lines: Sequence[tuple[str, str, Annotation]], source: str) -> Unit:
    """Infer a file's unit from the place, text and spans of each line, and warn of those that this leaves in doubt."""
    fitting = {where: _fitting_units(spans, text) for where, text, spans in lines if _depends_on_unit(spans, text)}
    unit = _likelier_unit(list(fitting.values()))
    if unit == "utf-16":
        log.warning("%s: its spans fit their words as doccano's UTF-16 units, and so are read as those.", source)
    # A line that fits neither way merely cuts a word, if other lines have settled the unit.
    settled = [{unit}, set()] if {unit} in fitting.values() else []
    unclear = [where for where, units in fitting.items() if units not in settled]
    if unclear:
        log.warning(_UNCLEAR_UNIT, unclear[0], len(unclear) - 1, unit)
    return unit


def _likelier_unit(fitting: list[set[Unit]]) -> Unit:
    """UTF-16 only if more lines fit their words that way alone than as code points alone."""
    return "utf-16" if fitting.count({"utf-16"}) > fitting.count({"code-points"}) else "code-points"


def _fitting_units(spans: Annotation, text: str) -> set[Unit]:
    readings: dict[Unit, Annotation | None] = {"code-points": spans, "utf-16": from_utf16(spans, text)}
    return {unit for unit, reading in readings.items() if reading is not None and fits_words(reading, text)}


def _depends_on_unit(spans: Annotation, text: str) -> bool:
    return bool(spans and _TWO_UNITS.search(text, 0, max(span.end for span in spans)))
