"""Label Studio's choices about a whole post, and which of them is the verdict."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sinai_spans.corpus.formats.labelled import VERDICT_COLUMNS
from sinai_spans.corpus.formats.verdicts import KINDS, names_toxicity
from sinai_spans.errors import InputError
from sinai_spans.tables import json_records
from sinai_spans.tables.columns import fold_name, listing
from sinai_spans.tables.rows import Cells, cell_text

# The columns that every short export has, which are nobody's choice.
_BOOKKEEPING = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")

Choices = dict[str, list[str]]  # what one annotation chose, under the name of each control


def in_results(results: Iterable[Cells]) -> Choices:
    """The choices among the results of an annotation in the full export. Those about a span are left out."""
    choices: Choices = {}
    for result in results:
        value = result.get("value")
        if isinstance(value, dict) and "choices" in value and "start" not in value:
            choices[cell_text(result.get("from_name")) or "choices"] = _names(value)
    return choices


def in_short_row(cells: Cells, text_key: str) -> Choices:
    """A row of JSON-MIN or CSV does not tell choices from the task's own data, so any plain cell could be one."""
    others = {key: cell for key, cell in cells.items() if key != text_key and fold_name(key) not in _BOOKKEEPING}
    choices = {key: _names(cell) for key, cell in others.items()}
    return {key: names for key, names in choices.items() if names}


def _names(cell: Any) -> list[str]:
    """One choice is written as it is, and several as `{"choices": [...]}`, which CSV holds as text."""
    if isinstance(cell, str) and cell.startswith(('{"choices"', "[{")):
        try:
            cell = json_records.parse(cell)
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
