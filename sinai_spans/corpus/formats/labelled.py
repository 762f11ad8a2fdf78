"""What the readers of labelled posts share: their options, the table that they read, and the corpus that they give."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar, get_args

from sinai_spans.corpus.formats.span_cells import faults_at
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Post
from sinai_spans.tables.columns import find_column, listing
from sinai_spans.tables.reading import text_column
from sinai_spans.tables.rows import Row, Shape, Table, cell_text

Unit = Literal["code-points", "utf-16"]
AnyPost = TypeVar("AnyPost", bound=Post, covariant=True)
# Of each list, the first that a file has counts. `annotation_id` marks Label Studio's short exports.
SPAN_COLUMNS = ("spans", "sinai_spans", "annotations", "annotation_id", "entities", "label", "labels")
VERDICT_COLUMNS = ("label", "labels", "decision", "is_toxic", "toxic")
REVIEW_COLUMN = "sinai_review"  # marks the review page's download
REVIEW_VERSION = 2


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    column: str | None = None  # of the text
    label_column: str | None = None  # of a verdict on the whole post
    offsets: Unit | None = None  # what a file in doccano's shape counts; None to infer it from the spans
    drop_empty_raters: bool = False
    tag_column: int | None = None  # of a column file, from 1; or back from -1, the last that holds tags

    def __post_init__(self) -> None:
        if self.tag_column is not None and (type(self.tag_column) is not int or self.tag_column == 0):
            raise InputError(f"tag_column is the number of a column, counted from 1, and not {self.tag_column!r}.")
        if self.offsets not in (None, *get_args(Unit)):
            raise InputError(f"Unknown unit of offsets {self.offsets!r}. Use 'code-points' or 'utf-16'.")


@dataclass(frozen=True)
class WriteOptions:
    """What the writer of a corpus format is asked for."""

    target: str  # the format, as the user named it
    table_format: str  # the kind of file that holds it, such as jsonl
    labels: bool = False  # whether CoNLL keeps each span's label
    unit: Unit | None = None  # what doccano's offsets count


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
        rows = []
        for number, post in enumerate(posts, 1):
            document = {"document": post.document} if post.document else {}
            rows.append(PostRow(number, 0, {"text": post.text} | document, post=post))
        return cls.of(Table(source, "jsonl", Shape(None), iter(rows)))

    @property
    def has_ready_posts(self) -> bool:
        """Whether `of_posts` made this table, or it is empty."""
        return all(isinstance(row, PostRow) for row in self.rows)

    def ready_corpus(self) -> "Corpus[Post]":
        """The corpus of a table that `of_posts` made."""
        posts = [row.post for row in self.rows if isinstance(row, PostRow)]
        return Corpus(posts, [key for key in self.columns if key != "text"], self, self.rows)

    @property
    def source(self) -> str:
        return self.table.source

    def where(self, row: Row) -> str:
        return self.table.where(row)

    def key(self, name: str) -> str | None:
        return find_column(self.columns, name, self.source)

    def texts(self, column: str | None) -> tuple[list[str], str]:
        """Each row's text, and the key of the column that holds it."""
        wanted = column or ("text" if self.key("text") else None)
        found = text_column(self.table, wanted)
        texts = []
        for row in self.rows:
            with faults_at(self.where(row)):
                texts.append(found.read(row.cells))
        return texts, found.path[0]

    def cells(self, name: str, rows: Iterable[Row]) -> list[Any]:
        """A column that the user names. Dots lead into JSON objects, as in `meta.language`."""
        steps = [name] if self.key(name) else name.split(".")
        first, *inner = steps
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
class Corpus(Generic[AnyPost]):
    posts: list[AnyPost]
    unread: list[str]  # the file's other columns
    origin: LabelledTable | None = None  # None for posts that were never in a table
    rows: list[Row] = field(default_factory=list)  # the first that each post has there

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
        place = self.origin.where(self.rows[index]).removeprefix(self.origin.source).lstrip(", ")
        for key in ("id", "document"):
            name = cell_text(self.rows[index].cells.get(key)).strip()
            if name:
                return f"{place}, {key} {name}"
        return place


def check_review_version(state: Any, table: Table, row: Row) -> None:
    """Raise InputError if a row's cell `sinai_review` was written by a newer review page."""
    if isinstance(state, dict) and state.get("version", REVIEW_VERSION) != REVIEW_VERSION:
        raise InputError(f"{table.where(row)}: it comes from a newer review page. Upgrade sinai-spans.")


def table_of_records(records: Iterable[Any]) -> LabelledTable:
    """Make a table from dicts with a file's columns, or from pairs of a text and its label or spans."""
    rows = []
    for number, record in enumerate(records, 1):
        if isinstance(record, tuple | list) and len(record) == 2:
            record = {"text": record[0], "label": record[1]}
        if not isinstance(record, Mapping):
            raise InputError(
                f"Post {number} is a {type(record).__name__}. Give a dict with `text` and `label` or `spans`, "
                "a dict with `tokens` and `ner_tags`, or a pair of a text and its label."
            )
        rows.append(Row(number, 0, {str(key): _plain(cell) for key, cell in record.items()}))
    return LabelledTable.of(Table("the data", "jsonl", Shape(None), iter(rows)))


def _plain(cell: Any) -> Any:
    """Give tuples, sets and NumPy's values as JSON would hold them."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, Mapping):
        return {key: _plain(item) for key, item in cell.items()}
    return list(map(_plain, cell)) if isinstance(cell, list | tuple | set | frozenset) else cell
