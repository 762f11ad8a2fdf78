"""What the readers of labelled posts share: their options, the table that they read, and the posts that they give.

A cell's spans are read here, in any of the spellings that people and annotation tools use.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar, get_args

from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import DEFAULT_LABEL, Annotation, JudgedPost, LabelledSpan, Offsets, Post, offsets_to_annotation
from sinai_spans.tables import csv, json
from sinai_spans.tables.columns import TextColumn, find_column, listing
from sinai_spans.tables.reading import text_column
from sinai_spans.tables.rows import Cells, Row, Shape, Table, cell_text

log = logging.getLogger(__name__)
Unit = Literal["code-points", "utf-16"]
AnyPost = TypeVar("AnyPost", bound=Post, covariant=True)
# Of each list, the first that a file has counts. `annotation_id` marks Label Studio's short exports.
SPAN_COLUMNS = ("spans", "sinai_spans", "annotations", "annotation_id", "entities", "label", "labels")
VERDICT_COLUMNS = ("label", "labels", "decision", "is_toxic", "toxic")
_EITHER_COLUMNS = ("entities", "label", "labels")  # under which a file may hold verdicts in place of spans
REVIEW_COLUMN = "sinai_review"  # marks the review page's download
REVIEW_VERSION = 2

# Thai, Lao, Burmese, Khmer, Japanese and Chinese, which put no spaces between words.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
# Where a span's quoted text may differ from the post's. Label Studio spells a line break as a backslash and an n.
_UNQUOTED = re.compile(r"\s|\\[nr]|[\ud800-\udfff\ufffd]")
_OFFSETS = re.compile(r"\[\s*+(?:-?(?:0|[1-9][0-9]{0,17})\s*+(?:,\s*+|(?=\])))*+\]")

_LIST_OF_SPANS = re.compile(r"\s*\[\s*(?:[\[{0-9]|\]|$)")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    column: str | None = None  # of the text
    label_column: str | None = None  # of a verdict on the whole post
    offsets: Unit | None = None  # what a file in doccano's shape counts; None to infer it from the spans
    drop_empty_raters: bool = False
    tag_column: int | None = None  # of a column file, counted from 1

    def __post_init__(self) -> None:
        if self.tag_column is not None and (type(self.tag_column) is not int or self.tag_column < 1):
            raise InputError(f"tag_column is the number of a column, counted from 1, and not {self.tag_column!r}.")
        if self.offsets not in (None, *get_args(Unit)):
            raise InputError(f"Unknown unit of offsets {self.offsets!r}. Use 'code-points' or 'utf-16'.")


@dataclass(frozen=True, slots=True)
class PostRow(Row):
    """A row for a post that has been read already, from a format that is no table."""

    post: Post = field(kw_only=True)


@dataclass(frozen=True)
class LabelledTable:
    """All rows of a file. A column counts if any row has it, since JSON leaves out what nobody has filled in."""

    table: Table
    rows: list[Row]
    columns: dict[str, str]
    options: ReadOptions = ReadOptions()

    @classmethod
    def of(cls, table: Table) -> "LabelledTable":
        rows = list(table.good_rows())
        table.rows = iter(rows)
        for row in rows:
            check_review_version(row.cells.get(REVIEW_COLUMN), table, row)
        return cls(table, rows, table.shape.columns or {key: key for row in rows for key in row.cells})

    @classmethod
    def of_posts(cls, posts: Sequence[Post], source: str) -> "LabelledTable":
        """A table with the `text` of each post, and its `document` if it has one."""
        rows = (
            PostRow(number, 0, {"text": post.text} | document_cell(post.document), post=post)
            for number, post in enumerate(posts, 1)
        )
        return cls.of(Table(source, "jsonl", Shape(None), rows))

    def with_cells(self, cells: Iterable[Cells]) -> "LabelledTable":
        """The same rows, each with other cells."""
        rows = [replace(row, cells=own) for row, own in zip(self.rows, cells, strict=True)]
        return self.of(replace(self.table, shape=replace(self.table.shape, columns=None), rows=iter(rows)))

    @property
    def source(self) -> str:
        return self.table.source

    def where(self, row: Row) -> str:
        return self.table.where(row)

    def key(self, *names: str) -> str | None:
        """The key of the first of these columns that the table has."""
        return next(filter(None, (find_column(self.columns, name, self.source) for name in names)), None)

    @property
    def is_review(self) -> bool:
        return REVIEW_COLUMN in self.columns

    @cached_property
    def span_column(self) -> str | None:
        """Our name for the column that holds spans."""
        names = filter(self.key, SPAN_COLUMNS)
        return next((name for name in names if name not in _EITHER_COLUMNS or not self._holds_verdicts(name)), None)

    @property
    def verdict_column(self) -> str | None:
        """The usual name of the column that says whether each post is toxic, if there is one. It may be blank."""
        for name in filter(self.key, VERDICT_COLUMNS):
            if self._holds_verdicts(name) or not any(cell_text(cell).strip() for cell in self.cells(name, self.rows)):
                return name
        return None

    def _holds_verdicts(self, name: str) -> bool:
        """Whether a `label` column judges whole posts. doccano and Label Studio keep lists of spans under that name."""
        texts = (cell_text(cell).strip() for cell in self.cells(name, self.rows))
        first = next((text for text in texts if text not in ("", "[]")), None)
        return first is not None and not _LIST_OF_SPANS.match(first)

    @cached_property
    def text_column(self) -> TextColumn:
        return text_column(self.table, self.options.column or ("text" if self.key("text") else None))

    def entries(self) -> list[tuple[Row, str, str]]:
        """Each row, with its text and its place for messages."""
        places = list(map(self.where, self.rows))
        column = self.text_column
        texts = []
        for row, where in zip(self.rows, places, strict=True):
            with faults_at(where):
                texts.append(column.read(row.cells))
        if self.table.form in ("csv", "tsv"):
            texts = self._with_typed_apostrophes(texts)
        return list(zip(self.rows, texts, places, strict=True))

    def _with_typed_apostrophes(self, texts: list[str]) -> list[str]:
        """Give back the apostrophes that were taken for guards against formulas, if the file's spans count them.

        Where the spans do not tell, a text that has no guard shows that the file's writer added none.
        """
        key = self.key(*SPAN_COLUMNS)
        formulas = [index for index, text in enumerate(texts) if csv.escape(text) != text]
        guarded = {index for index in formulas if "'" + texts[index].replace('"', '""') in self.rows[index].raw}
        if key is None or not guarded:
            return texts
        cells = [(self.rows[index].cells[key], texts[index]) for index in guarded]
        lead = sum(_cell_fits(cell, "'" + text) - _cell_fits(cell, text) for cell, text in cells)
        if lead < 0 or (lead == 0 and len(guarded) == len(formulas)):
            return texts
        message = "%s: the apostrophe that begins %d text(s) seems to be no guard against a formula, so it stays."
        log.warning(message, self.source, len(guarded))
        return ["'" + text if index in guarded else text for index, text in enumerate(texts)]

    def items_in(self, key: str) -> list[Any] | None:
        """The items of all the lists in a column, or None if it holds no list."""
        lists = []
        for row in self.rows:
            with suppress(ValueError):
                lists.append(list_in(row, key))
        return [item for each in lists for item in each] if lists else None

    def cells(self, name: str, rows: Iterable[Row]) -> list[Any]:
        """A column that the user names. Dots lead into JSON objects, as in `meta.language`."""
        first, *inner = [name] if self.key(name) else name.split(".")
        key = self.key(first)
        cells = [row.cells.get(key or "") for row in rows]
        for step in inner:
            cells = [cell.get(step) if isinstance(cell, dict) else None for cell in cells]
        if key is None or (inner and all(cell is None for cell in cells)):
            raise InputError(
                f"{self.source} has no column {excerpt(name)}. Its columns are {listing(self.columns.values())}."
            )
        return cells


@dataclass
class ParsedPosts(Generic[AnyPost]):
    """What a format's reader gives: the posts, and where in their table each came from. A `Corpus` builds on it."""

    posts: list[AnyPost]
    unread: list[str] = field(compare=False)  # the file's other columns
    origin: LabelledTable | None = field(default=None, compare=False)  # None for posts that were never in a table
    rows: list[Row] = field(default_factory=list, compare=False)  # the first that each post has there

    @property
    def is_judged(self) -> bool:
        """Whether each post has a verdict as a whole."""
        return all(isinstance(post, JudgedPost) for post in self.posts)

    def column(self, name: str) -> list[str]:
        """Each post's cell in a column that the user names."""
        if self.origin:
            return [cell_text(cell).strip() for cell in self.origin.cells(name, self.rows)]
        if not all(isinstance(getattr(post, name, None), str) for post in self.posts):
            raise InputError(f"The posts have no {excerpt(name)}. To keep other columns, give dicts or a data frame.")
        return [getattr(post, name) for post in self.posts]

    def place(self, index: int) -> str:
        """Where a person finds this post in its file."""
        if not self.origin:
            return f"post {index + 1}"
        row = self.rows[index]
        place = self.origin.where(row).removeprefix(self.origin.source).lstrip(", ")
        key = next(filter(row.stripped, ("id", "document")), None)
        return f"{place}, {key} {row.stripped(key)}" if key else place


def list_in(row: Row, key: str) -> list[Any]:
    """The list that a cell holds, as it is or as JSON. Raises ValueError with the cause."""
    cell = row.cells.get(key)
    value = json.parse_json(cell) if isinstance(cell, str) and cell.startswith("[") else cell
    if not isinstance(value, list):
        raise ValueError(f"its {excerpt(key)} is not a list, but {excerpt(cell_text(cell))}")
    return value


def document_cell(document: str) -> dict[str, str]:
    """The cell that names a post's document in a table, if it has one."""
    return {"document": document} if document else {}


def check_review_version(state: Any, table: Table, row: Row) -> None:
    """Raise InputError if a row's cell `sinai_review` was written by a newer review page."""
    if isinstance(state, dict) and state.get("version", REVIEW_VERSION) != REVIEW_VERSION:
        raise InputError(f"{table.where(row)}: it comes from a newer review page. Upgrade sinai-spans.")


def table_of_records(records: Iterable[Any]) -> LabelledTable:
    """Make a table from dicts with a file's columns, or from pairs of a text and its gold, or of tokens and tags."""
    rows = []
    for number, record in enumerate(records, 1):
        if isinstance(record, tuple | list) and len(record) == 2:
            keys = ("tokens", "ner_tags") if isinstance(record[0], list | tuple) else ("text", "label")
            record = dict(zip(keys, record, strict=True))
        if not isinstance(record, Mapping):
            raise InputError(
                f"Post {number} is a {type(record).__name__}. Give a dict with `text` and `label` or `spans`, "
                "a dict with `tokens` and `ner_tags`, or a pair of a text and its label."
            )
        rows.append(Row(number, 0, {str(key): plain_cell(cell) for key, cell in record.items()}))
    return LabelledTable.of(Table("the data", "jsonl", Shape(None), iter(rows)))


def plain_cell(cell: Any) -> Any:
    """Give tuples, sets and NumPy's values as JSON would hold them."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, Mapping):
        return {key: plain_cell(item) for key, item in cell.items()}
    return list(map(plain_cell, cell)) if isinstance(cell, list | tuple | set | frozenset) else cell


@contextmanager
def faults_at(where: str) -> Iterator[None]:
    """Turn a ValueError that gives only a cause into an InputError that also says `where`."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from None


def parse_offsets(value: str, where: str) -> Offsets:
    """Read a list such as `[4, 5, 6]`, or raise an InputError that begins with `where`."""
    value = value.strip()
    if not _OFFSETS.fullmatch(value):
        raise InputError(f"{where}: {excerpt(value)} is not a list of offsets. Write [4, 5, 6], or [] for none.")
    return frozenset(map(int, value[1:-1].replace(",", " ").split()))


def parse_cell(value: Any, where: str) -> Any:
    """Give a list of offsets as a set, and any other cell that holds JSON as its value."""
    if isinstance(value, str):
        if not value.lstrip().removeprefix("[").lstrip().startswith(("[", "{")):
            return parse_offsets(value, where)
        with faults_at(f"{where}: cannot read the spans {excerpt(value)}"):
            return json.parse_json(value)
    return frozenset(value) if isinstance(value, list) and all(type(item) is int for item in value) else value


def parse_annotation(spans: Any, text: str, where: str, *, slack: int = 0) -> Annotation:
    """Each span is `[start, end, label]`, or an object with `start` or `start_offset`, and so on.

    A span may end up to `slack` past the text, where the caller has yet to settle what the offsets count.
    """
    if not isinstance(spans, list):
        raise InputError(f"{where}: {excerpt(cell_text(spans))} is not a list of spans. Write [] for none.")
    return tuple(sorted({each for span in spans for each in _labelled_spans(span, text, where, slack)}))


def spans_in_cell(cell: Any, text: str, where: str) -> Annotation:
    """The spans of a cell that holds them in either form: as offsets, or as labelled spans."""
    value = parse_cell(cell, where)
    spans = list(map(list, offsets_to_annotation(value))) if isinstance(value, frozenset) else value
    return parse_annotation(spans, text, where)


def _cell_fits(cell: Any, text: str) -> bool:
    try:
        spans = spans_in_cell(cell, text, "")
    except InputError:
        return False
    return fits_words(spans, text) and all(re.match(r"\S*\w", text[start:end]) for start, end, _ in spans)


def fits_words(spans: Iterable[LabelledSpan], text: str) -> bool:
    """Whether each span lies inside the text, and runs from the start of a word to the end of one."""
    return all(
        0 <= start < end <= len(text)
        and not (text[start].isspace() or text[end - 1].isspace())
        and not (is_inside_word(text, start) or is_inside_word(text, end))
        for start, end, _ in spans
    )


def is_inside_word(text: str, offset: int) -> bool:
    """Whether an offset cuts a word. In a script that is written without spaces, a word may end anywhere."""
    pair = text[offset - 1 : offset + 1] if 0 < offset < len(text) else ""
    return pair.isalnum() and not UNSPACED.search(pair)


def trimmed(spans: Iterable[LabelledSpan], text: str) -> Annotation:
    """The spans without the white space that a mouse takes along, since no tagger's span begins or ends with it."""
    kept = set()
    for start, end, label in spans:
        covered = text[start:end]
        if covered.strip():
            first = end - len(covered.lstrip())
            kept.add(LabelledSpan(first, first + len(covered.strip()), label))
    return tuple(sorted(kept))


def _labelled_spans(span: Any, text: str, where: str, slack: int) -> list[LabelledSpan]:
    fields = span if isinstance(span, dict) else {}
    if isinstance(span, list) and len(span) in (2, 3):
        fields = dict(zip(("start", "end", "label"), span, strict=False))
    bounds = [fields.get(key, fields.get(f"{key}_offset")) for key in ("start", "end")]
    # An offset that has passed through a data frame or a spreadsheet may be written as 4.0.
    start, end = (int(bound) if isinstance(bound, float) and bound.is_integer() else bound for bound in bounds)
    labels = fields.get("labels", fields.get("label"))
    quoted = fields.get("text")
    if type(start) is not int or type(end) is not int:
        raise InputError(f'{where}: {excerpt(cell_text(span))} is not a span. Write it like [4, 9, "insult"].')
    if not 0 <= start <= end <= len(text) + slack:
        raise InputError(
            f"{where}: the span from {start} to {end} is not inside the text's {len(text)} characters. "
            "Offsets count code points, and the end is exclusive."
        )
    if isinstance(quoted, str) and _UNQUOTED.sub("", quoted) != _UNQUOTED.sub("", text[start:end]):
        raise InputError(
            f"{where}: the span from {start} to {end} holds {excerpt(text[start:end])}, not {excerpt(quoted)}. "
            "Offsets count code points of the unaltered text."
        )
    names = [cell_text(label).strip() for label in (labels if isinstance(labels, list) else [labels])]
    return [LabelledSpan(start, end, name or DEFAULT_LABEL) for name in names or [""] if start < end]
