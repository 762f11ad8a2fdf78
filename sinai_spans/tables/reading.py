"""Any file as a table, and the texts in it that are its posts.

The option names the format, or else the suffix, or else a signature that cannot be mistaken. Any other file is read
as lines. Text that looks like a comment and is not read gets a warning, so that no abuse passes in silence.
"""

import logging
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import IO, Any, NoReturn

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.bytes import is_pipe, is_plain_file, read_blocks, sample_beyond_ascii
from sinai_spans.io.text import Damaged, TextStream
from sinai_spans.tables.column_file import looks_like_column_file
from sinai_spans.tables.columns import (
    Keys,
    TextColumn,
    added_prefixes,
    choose_header,
    find_column,
    find_text,
    fold_name,
    has_text,
    is_comment_name,
    is_one_text,
    listing,
    nested_names,
    no_column,
    path_name,
    post_text,
    replaced,
    split_top_rows,
    strings_in,
    text_candidates,
    value_at,
)
from sinai_spans.tables.rows import (
    FORMATS,
    READ_FORMATS,
    SUFFIXES,
    BadRow,
    Cells,
    Expected,
    InputFormat,
    IsHeader,
    Location,
    Original,
    Request,
    Row,
    Shape,
    Table,
    as_bad_row,
    cell_text,
    first_row,
    look_ahead,
    refuse_row,
    suffix_of,
)
from sinai_spans.text.edits import apply_edits

log = logging.getLogger(__name__)

STDIN = Path("-")
_UNREAD = {
    "a PDF": rb"%PDF-\d",
    "a PNG image": rb"\x89PNG\r\n",
    "a JPEG image": rb"\xff\xd8\xff",
    "a GIF image": rb"GIF8[79]a.{0,9}[\x00-\x08]",
    "a WebP image": rb"RIFF....WEBP",
    "a TIFF image": rb"II\*\x00|MM\x00\*",
    "a BMP image": rb"BM....\x00\x00\x00\x00",
    "a photo, video or sound file": rb"\x00...ftyp|RIFF....(?:WAVE|AVI )|ID3[\x02-\x04]|OggS\x00",
    "an RTF document": rb"\{\\rtf1",
    "an SQLite database": rb"SQLite format 3\x00",
    "an archive of files": rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[ \x00]{2}|.{257}ustar\x0000",
    "an old or password-protected Excel or Word file": rb"\xd0\xcf\x11\xe0",
}
_HTML = re.compile(r"\s*<(?:!doctype\s+html|html\b)", re.IGNORECASE)
_XML = re.compile(r"\s*<(?:\?xml|!DOCTYPE|[\w:.-]+\s[^<>]*xmlns)")
_ROOT_ELEMENT = re.compile(r"\s*<([\w:.-]+)[^<>]*>[ \t]*\r?\n\s*<")
_JSON = re.compile(r'\s*(?:\[\s*(?:\{\s*"|\]\s*$|".*"\s*[,\]])|\{\s*")')
PUBTATOR_TITLE = re.compile(r"\s*[^\s|]+\|t\|")

MAX_WARNINGS = 10
# Marks that we or an annotation tool made, which quote the post.
_ANNOTATIONS = re.compile(r"(?:sinai\d*_|gold_)?(?:spans|span_texts|span_labels|annotations|predictions|decided_by)")
_LINK = re.compile(r"\w+://\S+")
_LETTER = re.compile(r"[^\W\d_]")
_SENTENCE = re.compile(r"(?:\b[^\W\d_]{1,30}[,.!?]? ){3}[^\W\d_]|[\u3040-\u30ff\u4e00-\u9fff]{8}")


@contextmanager
def open_table(path: Path, is_header: IsHeader, form: InputFormat | None = None, **options: Any) -> Iterator[Table]:
    """Open the file at a path, or stdin for `-`. The other arguments are those of `read_table`."""
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        source = "stdin" if path == STDIN else str(path)
        yield stack.enter_context(read_table(file, source, is_header, form, **options))


@contextmanager
def read_table(
    file: IO[bytes],
    source: str,
    is_header: IsHeader,
    form: InputFormat | None = None,
    limit: int | None = None,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    verbatim: bool = False,
    expects: Expected = "posts",
) -> Iterator[Table]:
    """Read an open file as a table, whose rows are read as they are asked for.

    Args:
        file: The bytes, which may be compressed.
        source: The file's name, for messages and for its suffix.
        is_header: Says whether a row has the wanted column names.
        form: The format, if the user has named it.
        limit: The most bytes that a compressed file may unpack to.
        sheet: The sheet of a workbook.
        encoding: The text's encoding, if the user has named it.
        verbatim: Whether the table's `original` must encode each row's `raw` to exactly the bytes that it came from.
        expects: What the caller knows of the file. Only a corpus may be a column file under any name.

    Raises:
        InputError: The file is damaged, or in no format that is read.
    """
    request = Request(source, is_header, limit, sheet, expects)
    is_plain = is_plain_file(file)
    sample = sample_beyond_ascii(file) if is_plain else b""
    blocks = read_blocks(file, source, limit)
    head = next(blocks)
    blocks = chain([head], blocks)
    named = form or _binary_format(head, source) or SUFFIXES.get(suffix_of(source))
    with ExitStack() as stack:
        if named and FORMATS[named].magic:
            if not is_plain:  # The binary formats need a file that can seek.
                file = stack.enter_context(tempfile.TemporaryFile())
                file.writelines(blocks)
            table = FORMATS[named].read(file, request)
        else:
            stream = TextStream(blocks, source, encoding or "", sample, verbatim=verbatim)
            table = FORMATS[form or _text_format(stream, request, named)].read(stream, request)
            if verbatim and table.original:
                table.original.plain = stream.plain
                table.rows = (_without_stand_ins(row, stream) if stream.stand_ins else row for row in table.rows)
            table.is_live = is_pipe(file)
            with suppress(OSError):  # A file in memory has no size.
                size = 0 if table.is_live else os.fstat(file.fileno()).st_size
                table.share_read = lambda: file.tell() / size if size else None
        if sheet is not None and table.sheet is None:
            raise InputError(f"{source} is not a workbook, so it has no sheet to choose.")
        yield table


def _without_stand_ins(row: Row | BadRow, stream: TextStream) -> Row | BadRow:
    """Only a good row's `raw` is written back. The model and people get the real characters."""
    if isinstance(row, BadRow):
        return replace(row, raw=stream.plain(row.raw))
    cells = row.cells
    for location, _, text in strings_in(row.cells):
        if isinstance(value_at(cells, location), str):
            cells = replaced(cells, location, stream.plain(text))
    return replace(row, cells=cells)


def column_names(table: Table) -> list[str]:
    """The names that could be given for the text's column, for a person to choose from."""
    columns, cells = _columns_with_text(table, [])
    plain = [key for key in columns if not isinstance(cells.get(key), dict)]
    return [*plain, *nested_names(cells)]


def text_column(table: Table, wanted: str | None, option: str = "--column NAME") -> TextColumn:
    """Find the text in a table with one post in each row. `select_texts` also takes several, and those in lists."""
    columns, cells = _columns_with_text(table, [wanted] if wanted else [])
    if not columns and not first_row(table)[1]:
        return TextColumn((wanted or "text",))
    column = find_text(columns, cells, wanted, table.source, option)
    if table.may_lack_header and wanted is None:
        raise InputError(
            f"{table.source} may have no header, since its first row has {listing(columns.values())}. "
            f"If that is a post, add a header above it. Otherwise use {option}."
        )
    return column


def _columns_with_text(table: Table, names: Sequence[str]) -> tuple[dict[str, str], Cells]:
    """The columns and the cells of the first row that has a text under one of `names`, or under a usual name."""

    def has_a_text(row: Row) -> bool:
        own_columns = {key: key for key in row.cells}
        if text_candidates(own_columns, row.cells, names[0] if names else None, table.source):
            return True
        return bool(names and _selection_in(row.cells, names))

    columns, first = first_row(table)
    is_flat = table.shape.columns is not None and table.shape.schema is None
    row = first if is_flat else look_ahead(table, has_a_text) or first
    if row is None:
        return columns, {}
    return table.shape.columns or {key: key for key in row.cells}, row.cells


def table_texts(table: Table, column: str | None, option: str = "--column NAME") -> Iterator[str]:
    for item in select_texts(table, [] if column is None else [column], option).posts(table.rows):
        if isinstance(item, BadRow):
            refuse_row(table.source, item)
        yield from item.texts.values()


def read_texts(path: Path, column: str | None) -> list[str]:
    with open_table(path, has_text(column), expects="table" if column else "posts") as table:
        return list(table_texts(table, column))


def read_columns(path: Path, names: Sequence[str], optional: Sequence[str] = ()) -> Iterator[tuple[str, list[str]]]:
    """Where each row is, for messages, and its cells as text. An `optional` column that is absent has empty cells."""
    with open_table(path, set(map(fold_name, names)).issubset, expects="table") as table:
        columns, _ = first_row(table)
        keys = [find_column(columns, name, table.source) for name in (*names, *optional)]
        if None in keys[: len(names)]:
            needed = " and ".join(map(repr, names))
            raise InputError(f"{path} has no header with {needed}. Its columns are {listing(columns.values())}.")
        for row in table.good_rows():
            yield table.where(row), ["" if key is None else cell_text(row.cells.get(key)) for key in keys]


def refuse(source: str, kind: str) -> NoReturn:
    raise InputError(f"{source} is {kind}. Save the posts in a format that is read: {', '.join(READ_FORMATS)}.")


def _binary_format(head: bytes, source: str) -> str | None:
    """The binary format whose first bytes these are, if any. One that is not read is refused by name."""
    for kind, signature in _UNREAD.items():
        if re.match(signature, head, re.DOTALL):
            refuse(source, kind)
    return next((row.name for row in FORMATS.values() if row.magic and head.startswith(row.magic)), None)


def _refuse_markup(stream: TextStream) -> None:
    """Comments may hold tags too, so a file is refused only if its name or its first tag is that of a document."""
    suffix = suffix_of(stream.source)
    if _HTML.match(stream.head):
        refuse(stream.source, "an HTML page")
    if suffix == ".xml" or _XML.match(stream.head) or (suffix != ".txt" and _ROOT_ELEMENT.match(stream.head)):
        refuse(stream.source, "XML")


def _text_format(stream: TextStream, request: Request, named: str | None) -> str:
    """Settle the format of a text file that no option names, given the one that its suffix has `named`."""
    _refuse_markup(stream)
    if named not in (None, "tsv"):
        return named
    if not named and _JSON.match(stream.head):
        return "json"
    if not named and PUBTATOR_TITLE.match(stream.head):  # The readers of corpora take it from its lines.
        return "lines"
    if request.expects in ("corpus", "posts") and looks_like_column_file(stream.head):
        if request.expects == "corpus":
            return "conll"
        message = "%s looks like a column file. To read its sentences, give --input-format conll, or name it .conll."
        log.warning(message, stream.source)
    return named or _table_or_lines(stream, request)


def _table_or_lines(stream: TextStream, request: Request) -> str:
    """A header that names the text is a table's signature. A `.txt` file is lines unless columns are asked for."""
    top = split_top_rows(stream.head)
    header = choose_header(top, request)[0] if top else None
    if header is None or not header.has_names(request.is_header):
        return "lines"
    if header.above and (header.width == 1 or not header.fits_rows_below):
        return "lines"
    if request.expects != "posts":
        return "csv"
    if not header.fits_rows_below:
        return "lines"
    is_prose = header.reads_as_prose and any(" " in cell.strip() for cell in header.cells)
    is_plain = (header.follows_gap or not header.above) and not (is_prose or header.may_be_post)
    if is_plain and suffix_of(stream.source) != ".txt":
        return "csv"
    message = "%s is read as one post to a line. If line %d is the header of a table, give --input-format csv."
    log.warning(message, stream.source, header.last_line)
    return "lines"


def read_plain_lines(stream: TextStream, request: Request) -> Table:
    newline = "\r\n" if stream.head.partition("\n")[0].endswith("\r") else "\n"
    shape = Shape({"text": "text"}, for_excel=stream.is_from_windows, newline=newline)
    original = Original(stream.encode, lambda row, changes: apply_edits(row.raw, changes.get(("text",), ())))
    return Table(stream.source, "lines", shape, _rows(stream), original=original)


def _rows(stream: TextStream) -> Iterator[Row | BadRow]:
    for number, line in enumerate(stream.lines(), 1):
        if isinstance(line, Damaged):
            yield BadRow(number, number, line.cause, line)
        else:
            yield Row(number, number, {"text": line.rstrip("\r\n")}, len(line), raw=line)


@dataclass(frozen=True, slots=True)
class Posts:
    """A row, and the text at each of its locations that is a post."""

    row: Row
    texts: dict[Location, str]


@dataclass(frozen=True)
class Selection:
    """With a `column`, each row has exactly one post. Otherwise it has one for each text that a name matches."""

    column: TextColumn | None = None
    paths: Sequence[str] = ()  # which begin at the row
    endings: Sequence[str] = ()  # of paths that begin anywhere

    @property
    def names(self) -> list[str]:
        return [self.column.name] if self.column else [*self.paths, *self.endings]

    def name_for(self, path: str) -> str | None:
        """The name that matches a path, if one does."""
        if path in self.paths:
            return path
        return next((name for name in self.endings if f".{fold_name(path)}".endswith(f".{fold_name(name)}")), None)

    def name_to_add(self, keys: Keys) -> str:
        """The name that selects the text at these keys too. A reply to a reply, outside any list, needs them all."""
        return ".".join(keys) if path_name(keys) in self.names else path_name(keys)

    def options_with(self, keys: Keys) -> str:
        """The options that select these posts, and the text at these keys too."""
        return " ".join(f"--column {shlex.quote(name[:200])}" for name in [*self.names, self.name_to_add(keys)])

    def texts(self, cells: Cells) -> dict[Location, str]:
        """Give a row's posts by their locations, or raise ValueError with the cause."""
        if self.column:
            return {self.column.path: self.column.read(cells) if self.column.is_in(cells) else ""}
        return {at: post_text(text) for at, keys, text in strings_in(cells) if self.name_for(path_name(keys))}

    def posts(self, rows: Iterable[Row | BadRow]) -> Iterator[Posts | BadRow]:
        for row in rows:
            try:
                yield row if isinstance(row, BadRow) else Posts(row, self.texts(row.cells))
            except ValueError as error:
                assert isinstance(row, Row)
                yield as_bad_row(row, str(error))


def select_texts(table: Table, wanted: Sequence[str], option: str = "--column NAME") -> Selection:
    """With nothing `wanted`, the one column that has a usual name for the text."""
    columns, first = first_row(table)
    if not wanted or not (columns or first):
        return Selection(text_column(table, wanted[0] if wanted else None, option))
    names = list(dict.fromkeys(_within_list(name, table, columns) for name in wanted))
    columns, cells = _columns_with_text(table, names)
    found = text_candidates(columns, cells, names[0], table.source) if len(names) == 1 else []
    if len(found) == 1 and (not cells or is_one_text(value_at(cells, found[0].path))):
        return Selection(found[0])
    keys = {name: find_column(columns, name, table.source) for name in names}
    is_flat = table.shape.columns is not None and table.shape.schema is None
    missing = [name for name, key in keys.items() if key is None]
    if is_flat and missing:
        raise no_column(columns, cells, f"no column {excerpt(missing[0])}", table.source, option)
    if all(key is not None and not isinstance(cells.get(key), dict | list) for key in keys.values()):
        return Selection(paths=[path_name((key,)) for key in keys.values() if key is not None])
    row = look_ahead(table, lambda row: _selection_in(row.cells, names))
    selection = _selection_in(row.cells, names) if row else None
    if selection:
        return selection
    raise no_column(columns, cells, f"no column {excerpt(names[0])} with text in it", table.source, option)


def _within_list(name: str, table: Table, columns: dict[str, str]) -> str:
    """A path may begin at a JSON file's outer object, or at the records of its list."""
    first, dot, rest = name.partition(".")
    is_from_outside = table.outer and dot and fold_name(first) == fold_name(table.outer.key) and first not in columns
    return rest if is_from_outside else name


def _selection_in(cells: Cells, names: Sequence[str]) -> Selection | None:
    """The selection of these names, if one matches in a row. A name that is no whole path there may end any path."""
    paths = [path_name(keys) for _, keys, _ in strings_in(cells)]
    path_by_folded = {fold_name(path): path for path in paths}
    wanted = [path_name((name,)) for name in names]
    whole = [path_by_folded[fold_name(name)] for name in wanted if fold_name(name) in path_by_folded]
    selection = Selection(paths=whole, endings=[name for name in wanted if fold_name(name) not in path_by_folded])
    return selection if any(map(selection.name_for, paths)) else None


def watched(table: Table, selection: Selection, *, copies: bool) -> Iterator[Posts | BadRow]:
    """The table's posts, with a warning for each path that holds other comment-like text.

    With `copies`, that includes a second copy of a post, which matters where the post is masked and the copy is not.
    """
    warned: set[str] = set()
    unmatched = set(selection.endings)
    without_text = 0

    def check(keys: Keys, text: str, where: str) -> None:
        if path_name(keys) not in warned and len(warned) < MAX_WARNINGS and _looks_like_comment(keys, text):
            warned.add(path_name(keys))
            name = excerpt(selection.name_to_add(keys), 200)
            message = "%s, %s: the text at %s is not read. If it is a comment, give %s."
            log.warning(message, table.source, where, name, selection.options_with(keys))

    for item in selection.posts(table.rows):
        if isinstance(item, Posts):
            cells = item.row.cells
            without_text += not item.texts or bool(selection.column and not selection.column.is_in(cells))
            for location, keys, text in strings_in(cells):
                if location in item.texts:
                    unmatched.discard(selection.name_for(path_name(keys)) if unmatched else None)
                elif text not in item.texts.values() or (copies and not added_prefixes(cells)):
                    check(keys, text, f"row {item.row.sheet_row}")
        yield item
    for _, keys, text in strings_in(table.outer.cells if table.outer else {}):
        if is_comment_name(keys[-1]):
            check(keys, text, "outside its list")
    if unmatched and table.shape.columns is None:
        log.warning("%s has no text at %s.", table.source, listing(sorted(unmatched)))
    if without_text:
        log.warning("%s: %d row(s) have no text at %s.", table.source, without_text, listing(selection.names))


def _looks_like_comment(keys: Keys, text: str) -> bool:
    if _ANNOTATIONS.fullmatch(fold_name(keys[0])):
        return False
    if is_comment_name(keys[-1]):
        return bool(_LETTER.search(text)) and not _LINK.fullmatch(text)
    return len(text) >= 8 and bool(_SENTENCE.search(text, 0, 200))
