"""What `mask` writes: each row with its abuse hidden, in its posts and wherever `detect` has quoted them.

Any other column stays as it is. The model reads a sample of those, and a warning names each one that it flags.
"""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO

from sinai_spans.errors import excerpt
from sinai_spans.jobs.output import Reject, RowResult, SourceTable, fitting
from sinai_spans.spans import Detection, Span
from sinai_spans.tables.columns import (
    Keys,
    added_prefixes,
    changes_at,
    fold_name,
    path_name,
    post_text,
    replaced,
    strings_in,
    value_at,
)
from sinai_spans.tables.json import on_one_line, rewrite, write_records
from sinai_spans.tables.reading import Posts
from sinai_spans.tables.rows import Cells, Changes, Location, Original, Row, to_json
from sinai_spans.tables.writing import text_writer, write_table
from sinai_spans.text.edits import Edit, apply_edits
from sinai_spans.text.masking import Mask

log = logging.getLogger(__name__)
Detect = Callable[[Sequence[str]], Iterable[Detection]]
JSON_FORMATS = ("json", "jsonl")

# How each of `detect`'s columns quotes a post's words.
_WHOLE_TEXT = re.compile("(.+)", re.DOTALL)
_TEXT_IN_JSON = re.compile(r'"text": ?("(?:[^"\\]|\\.)*+")')
_QUOTATIONS = {
    "spans": _TEXT_IN_JSON,
    "span_texts": re.compile(r"(.+?)(?: \| |\Z)", re.DOTALL),
    "reasons": re.compile(r"\b(?:block|slurs|every_swear_word): (.+?)(?: \| |\Z)", re.DOTALL),
}

FIRST_SAMPLED_ROWS = 500
SAMPLING_STEP = 50  # among the later rows
SAMPLED_CHARACTERS = 2000  # of a cell
_WORD = re.compile(r"[A-Za-z]{3}|[^\W\x00-\x7f]")


def write_masked(
    file: IO[bytes],
    form: str,
    origin: SourceTable,
    results: Iterable[RowResult],
    reject: Reject,
    mask: Mask,
    verbatim: bool,
) -> None:
    """Write the rows in the format `form`. With `verbatim`, every byte outside the spans stays."""
    put = text_writer(file)
    changed = ((result.row, _changes(mask, result)) for result in results)
    is_json_to_json = origin.form in JSON_FORMATS and form in JSON_FORMATS
    if origin.original and (verbatim or (is_json_to_json and form == origin.form)):
        _write_as_typed(file, origin.original, changed, same_encoding=verbatim and not file.isatty())
    elif is_json_to_json:
        records = (on_one_line(rewrite(row, changes)) for row, changes in changed)
        write_records(put, records, as_list=form == "json")
    elif form == "text":
        for result in results:
            put("".join(mask.apply(detection) + origin.shape.newline for detection in result.found.values()))
    else:
        rows = ((row, (_changed_cells(row.cells, changes), Cells())) for row, changes in changed)
        write_table(file, form, origin.shape, fitting(form, rows, reject))


def _changes(mask: Mask, result: RowResult) -> Changes:
    cells = result.row.cells
    changes: dict[Location, Sequence[Edit]] = {}
    for location, detection in result.found.items():
        changes.update(changes_at(cells, location, mask.edits(detection)))
    detection_by_text = {detection.text: detection for detection in result.found.values()}
    for location, text, quotation in _added_by_detect(cells, detection_by_text):
        if quotation:
            edits = _hidden_quotations(mask, text, quotation, result.found.values())
        else:
            edits = mask.edits(detection_by_text[text])
        changes.update(changes_at(cells, location, edits))
    return changes


def _added_by_detect(cells: Cells, posts: Iterable[str]) -> Iterator[tuple[Location, str, re.Pattern[str] | None]]:
    """Each text that `detect` has added to a row, with the pattern of its quotations, or None for a copy of a post."""
    quotations = {prefix + name: pattern for prefix in added_prefixes(cells) for name, pattern in _QUOTATIONS.items()}
    for location, keys, text in strings_in(cells) if quotations else ():
        quotation = quotations.get(fold_name(keys[0]))
        if quotation and keys[1:] in ((), ("text",)):
            yield location, text, _WHOLE_TEXT if keys[1:] else quotation
        elif len(keys) == 1 and text in posts:
            yield location, text, None


def _hidden_quotations(mask: Mask, text: str, quotation: re.Pattern[str], found: Iterable[Detection]) -> list[Edit]:
    """`detect` marked these words, so they are hidden whole. A mask of some labels hides those that it hides too."""
    hidden = [span.text for detection in found for span in mask.spans_to_hide(detection)]
    is_json = quotation is _TEXT_IN_JSON
    edits = []
    for match in quotation.finditer(text):
        words = _parsed(match[1]) if is_json else match[1]
        if mask.labels is None or any(words in other or other in words for other in hidden):
            whole = Detection(words, True, 1.0, (Span(0, len(words), words, 1.0),))
            masked = replace(mask, labels=None).apply(whole)
            edits.append(Edit(*match.span(1), to_json(masked) if is_json else masked))
    return edits


def _parsed(string: str) -> str:
    try:
        return str(json.loads(string, strict=False))
    except ValueError:
        return string[1:-1]


def _changed_cells(cells: Cells, changes: Changes) -> Cells:
    for location, edits in changes.items():
        cells = replaced(cells, location, apply_edits(post_text(value_at(cells, location)), edits))
    return cells


def _write_as_typed(
    file: IO[bytes], original: Original, rows: Iterable[tuple[Row, Changes]], *, same_encoding: bool
) -> None:
    put_utf8 = text_writer(file)

    def put(text: str, *, is_first: bool = False) -> object:
        return file.write(original.encode(text, is_first)) if same_encoding else put_utf8(original.plain(text))

    put(original.opening, is_first=True)
    for index, (row, changes) in enumerate(rows):
        # If the rows above it were rejected, the first to be written must lose the comma before it.
        before = row.before if index else row.before.replace(original.separator, "", 1)
        put(before + original.rewrite(row, changes))
    put(original.closing)


class OtherColumns:
    """Reads a sample of the columns that a job does not mask, and warns once of each in which it finds abuse."""

    def __init__(self, detect: Detect) -> None:
        self._detect = detect
        self._named: set[str] = set()

    def check(self, mask: Mask, origin: SourceTable, batch: Iterable[Posts]) -> None:
        sample: dict[tuple[Keys, str], Row] = {}
        for posts in batch:
            if posts.row.number <= FIRST_SAMPLED_ROWS or posts.row.number % SAMPLING_STEP == 0:
                for keys, text in self._unmasked(posts):
                    sample.setdefault((keys, text[:SAMPLED_CHARACTERS]), posts.row)
        detections = self._detect([text for _, text in sample])
        for ((keys, _), row), detection in zip(sample.items(), detections, strict=True):
            name = path_name(keys)
            if name not in self._named and mask.spans_to_hide(detection):
                self._named.add(name)
                message = "%s, row %d: the text at %s is flagged, and is not masked. To mask it too, give %s."
                options = origin.selection.options_with(keys)
                log.warning(message, origin.source, row.sheet_row, excerpt(name, 200), options)

    def _unmasked(self, posts: Posts) -> Iterator[tuple[Keys, str]]:
        cells = posts.row.cells
        masked = {*posts.texts, *(location for location, _, _ in _added_by_detect(cells, posts.texts.values()))}
        for location, keys, text in strings_in(cells):
            if location not in masked and path_name(keys) not in self._named and _WORD.search(text):
                yield keys, text
