"""The review page's download, read back to resume the work. `docs/review.md` describes it.

Each line has the post's own cells, then `text`, `label` and `spans` as in any labelled file, and then `sinai_review`.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from sinai_spans.corpus.formats.labelled import REVIEW_COLUMN, check_review_version
from sinai_spans.corpus.formats.span_cells import faults_at, parse_annotation
from sinai_spans.corpus.formats.verdicts import parse_verdict
from sinai_spans.errors import InputError
from sinai_spans.spans import Annotation
from sinai_spans.tables.columns import fold_name
from sinai_spans.tables.rows import Cells, Row, Table

OUR_COLUMNS = ("text", "label", "spans", REVIEW_COLUMN)
Decision = Literal["toxic", "clean"]


@dataclass(frozen=True)
class ReviewedPost:
    """A post with its file's own cells. `spans` are the moderator's, and None while they are the model's."""

    text: str
    row: int
    cells: Cells = field(hash=False)
    decision: Decision | None = None
    spans: Annotation | None = None


class Origin(BaseModel):
    """Where a review's posts were first read from."""

    file: str
    sheet: str = ""
    column: str = "text"


class _State(Origin):
    row: int
    renamed: dict[str, str] = {}  # the file's own name for each column that had one of ours
    draft: list[Any] | None = None  # spans that were edited on a post that is not judged toxic


def is_review(table: Table, first: Row) -> bool:
    """The first version has no mark but its name and its three keys."""
    is_first_version = table.source.endswith("-reviewed.jsonl") and list(first.cells) == ["id", "text", "label"]
    return isinstance(first.cells.get(REVIEW_COLUMN), dict) or is_first_version


def read_line(table: Table, row: Row, text: str) -> tuple[ReviewedPost, Origin]:
    """Read a line of either version, whose post is `text`. Raises InputError if it is damaged or newer."""
    where = table.where(row)
    if REVIEW_COLUMN not in row.cells:
        marked = parse_annotation(row.cells.get("label"), text, where)
        cells = {key: cell for key, cell in row.cells.items() if key != "label"}
        post = ReviewedPost(text, row.sheet_row, cells, "toxic" if marked else "clean", marked or None)
        return post, Origin(file=table.source.replace("-reviewed.", "."))
    check_review_version(row.cells[REVIEW_COLUMN], table, row)
    try:
        state = _State.model_validate(row.cells[REVIEW_COLUMN])
    except ValidationError:
        raise InputError(f"{where}: its {REVIEW_COLUMN} is damaged. Use the file as it was downloaded.") from None
    with faults_at(where):
        verdict = parse_verdict(row.cells.get("label"))
    decision: Decision | None = verdict and ("toxic" if verdict[0] else "clean")
    spans = (row.cells.get("spans") or []) if decision == "toxic" else state.draft
    is_text_its_own = state.column == "text" and "text" not in state.renamed.values()
    ours = set(OUR_COLUMNS) - {"text"} if is_text_its_own else set(OUR_COLUMNS)
    cells = {state.renamed.get(key, key): cell for key, cell in row.cells.items() if key not in ours}
    annotation = None if spans is None else parse_annotation(spans, text, where)
    post = ReviewedPost(text, state.row, cells, decision, annotation)
    return post, Origin(file=state.file, sheet=state.sheet, column=state.column)


def begin_line(post: ReviewedPost, column: str) -> tuple[Cells, dict[str, str]]:
    """A line's own cells and its `text`, and the old name of each cell that had to give way to one of ours."""
    cells = {}
    renamed: dict[str, str] = {}
    for key, cell in post.cells.items():
        name = key
        is_the_text = key == column == "text" and cell == post.text
        if fold_name(key) in OUR_COLUMNS and not is_the_text:
            while name in post.cells or name in renamed:
                name = f"original_{name}"
            renamed[name] = key
        cells[name] = cell
    return cells | {"text": post.text}, renamed
