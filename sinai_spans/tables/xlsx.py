"""Reading and writing Excel workbooks, and what a sheet can hold."""

import logging
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import date, time, timedelta
from itertools import chain, islice, zip_longest
from typing import IO, Any, NamedTuple

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.text import Text
from openpyxl.drawing.spreadsheet_drawing import SpreadsheetDrawing
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._writer import WorksheetWriter
from openpyxl.writer.excel import ExcelWriter
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import MAX_XLSX_BYTES
from sinai_spans.io.text import encodable
from sinai_spans.tables import reading
from sinai_spans.tables.columns import Header, choose_header, listing, top_rows
from sinai_spans.tables.rows import HEADER_SEARCH_ROWS, BadRow, Request, Row, Shape, Table, cell_text, keyed, to_json
from sinai_spans.tables.writing import Output

log = logging.getLogger(__name__)
# These limits are Excel's own.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL = 32_767
# XML cannot hold control characters, and changes a carriage return, so the format spells them as _x000D_.
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_ESCAPES = re.compile("(?:_x[0-9A-Fa-f]{4}_)+")
Numbered = tuple[int, list[Any]]


class _Sheet(NamedTuple):
    title: str
    header: Header
    warning: str  # about the header
    rows: Iterator[Numbered]  # below the header
    stated_rows: int


def read(file: IO[bytes], request: Request) -> Table:
    sheets = list(_filled_sheets(file, request))
    sheet = _choose(sheets, request)
    if sheet.warning:
        log.warning("%s: %s.", request.source, sheet.warning)
    columns = keyed(sheet.header.cells)
    sheet_row = 0

    def rows() -> Iterator[Row | BadRow]:
        nonlocal sheet_row
        for number, (sheet_row, cells) in enumerate(sheet.rows, 1):
            skipped = sheet_row - number
            if len(cells) > len(columns):
                cause = "it has a cell under no heading. Give every column one"
                yield BadRow(number, sheet_row, cause, to_json(cells), skipped)
            else:
                size = sum(len(cell) for cell in cells if isinstance(cell, str))
                yield Row(number, sheet_row, dict(zip_longest(columns, cells)), size, skipped)

    def share_read() -> float | None:
        return min(sheet_row / sheet.stated_rows, 1) if sheet.stated_rows > 1 else None

    titles = [each.title for each in sheets]
    shape = Shape(columns, for_excel=True)
    in_doubt = sheet.header.may_be_post
    return Table(request.source, "xlsx", shape, rows(), share_read, sheet.title, titles, may_lack_header=in_doubt)


def _filled_sheets(file: IO[bytes], request: Request) -> Iterator[_Sheet]:
    """Give each sheet that holds anything, the visible ones first."""
    limit = request.limit or MAX_XLSX_BYTES
    with _reading(request.source):
        parts = zipfile.ZipFile(file).infolist()
        if not any(part.filename.startswith("xl/") for part in parts):
            reading.refuse(request.source, "a zip archive or a document that is not an Excel workbook")
        if sum(part.file_size for part in parts) > limit:
            raise InputError(f"{request.source} unpacks to over the limit of {limit // 2**20} MB. Save it as CSV.")
        sheets = sorted(_open(file, values=False).worksheets, key=lambda sheet: sheet.sheet_state != "visible")
    for sheet in sheets:
        stated_rows = sheet.max_row or 0
        rows = _filled_rows(file, sheet, request.source)
        top = list(islice(rows, HEADER_SEARCH_ROWS))
        candidates = top_rows((list(map(cell_text, cells)), number, number) for number, cells in top)
        if candidates:
            header, warning = choose_header(candidates, request)
            below = [(number, cells) for number, cells in top if number > header.sheet_row]
            yield _Sheet(sheet.title, header, warning, chain(below, rows), stated_rows)


def _choose(sheets: list[_Sheet], request: Request) -> _Sheet:
    """Choose the sheet that is asked for, or the first that has the header, or else the widest."""
    source = request.source
    if not sheets:
        raise InputError(f"{source} is empty. It needs a header that names its columns.")
    titles = listing(sheet.title for sheet in sheets)
    if request.sheet is not None:
        for sheet in sheets:
            if sheet.title.casefold() == request.sheet.casefold():
                return sheet
        raise InputError(f"{source} has no sheet {excerpt(request.sheet)} with rows. Its sheets are {titles}.")
    fitting = [sheet for sheet in sheets if sheet.header.has_names(request.is_header)]
    chosen = fitting[0] if fitting else max(sheets, key=lambda sheet: sheet.header.width)
    if len(fitting) > 1:
        message = "%s: only the sheet %s is read, though there are posts in %s too. Choose with --sheet."
        log.warning(message, source, excerpt(chosen.title), listing(sheet.title for sheet in fitting[1:]))
    elif len(sheets) > 1:
        log.warning("%s has the sheets %s. Only %s is read.", source, titles, excerpt(chosen.title))
    return chosen


class _WorkbookReader(ExcelReader):
    def read_strings(self) -> None:
        """openpyxl's own deletes every "x005F_", after which a typed "_x000D_" looks like a carriage return."""
        table = self.package.find(SHARED_STRINGS)
        if table is None:
            return
        with self.archive.open(table.PartName[1:]) as part:
            for _, node in iterparse(part):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    self.shared_strings.append(Text.from_tree(node).content)
                    node.clear()


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl reports a damaged workbook in many ways
        raise InputError(f"Cannot read {source} as a workbook: {str(error)[:200]}. Save it as xlsx or CSV.") from error


def _open(file: IO[bytes], *, values: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
        reader = _WorkbookReader(file, read_only=True, data_only=values, keep_links=False)
        reader.read()
        return reader.wb


def _numbered(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # the size that a sheet states may be wrong
    return enumerate(sheet.iter_rows(), 1)


def _filled_rows(file: IO[bytes], sheet: Any, source: str) -> Iterator[Numbered]:
    """A formula counts as its stored result or, with none, as it was typed: "=you idiot" is a comment."""
    results = None
    with _reading(source):
        for sheet_row, cells in _numbered(sheet):
            if sheet_row > MAX_ROWS:
                raise InputError(f"{source} has a row past {MAX_ROWS:,}, the last of a sheet. Save it again.")
            values = [cell.value for cell in cells]
            formulas = [index for index, cell in enumerate(cells) if cell.data_type == "f"]
            if formulas:
                results = results or _numbered(_open(file, values=True)[sheet.title])
                stored = next(row for number, row in results if number == sheet_row)
                for index in formulas:
                    if stored[index].value is not None and stored[index].data_type != "e":
                        values[index] = stored[index].value
            while values and values[-1] in (None, ""):
                values.pop()
            if values:
                yield sheet_row, [_ESCAPES.sub(_unescaped, one) if isinstance(one, str) else one for one in values]


def _unescaped(match: re.Match[str]) -> str:
    """A run of escapes is UTF-16, in which an emoji takes two."""
    return bytes.fromhex(re.sub("[_x]", "", match[0])).decode("utf-16-be", "surrogatepass")


def escape(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", encodable(text))


def why_unwritable(cells: Iterable[Any]) -> str:
    """Say why a sheet cannot hold a row, or nothing if it can."""
    if any(len(escape(cell_text(cell)).encode("utf-16-le")) > 2 * MAX_CELL for cell in cells):
        return f"a cell would pass xlsx's limit of {MAX_CELL:,} characters. Write CSV, JSONL or Parquet"
    return ""


def write(file: IO[bytes], output: Output) -> None:
    """Left to itself, openpyxl keeps the rows in a named temporary file, which a killed job would leave behind."""
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Posts")
    sheet.freeze_panes = "A2"
    with output.as_grid() as grid, tempfile.TemporaryFile() as spool:
        sheet._writer = WorksheetWriter(sheet, spool)
        sheet._writer.write_top()
        try:
            for count, row in enumerate(chain([grid.headings], grid.rows), 1):
                if count > MAX_ROWS or len(row) > MAX_COLUMNS:
                    raise InputError(
                        f"A sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Write CSV or Parquet."
                    )
                sheet.append([_cell(sheet, value) for value in row])
        except BaseException:
            with suppress(Exception):
                sheet.close()
            raise
        sheet.close()
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            _SpooledWriter(book, archive).save()


class _SpooledWriter(ExcelWriter):
    def write_worksheet(self, sheet: Any) -> None:
        spool = sheet._writer.out
        sheet._drawing = SpreadsheetDrawing()
        sheet._rels = sheet._writer._rels
        with self._archive.open(sheet.path[1:], "w", force_zip64=spool.tell() > 2**30) as part:
            spool.seek(0)
            shutil.copyfileobj(spool, part)
        self.manifest.append(sheet)


def _cell(sheet: Any, value: Any) -> Any:
    is_number = isinstance(value, int | float) and abs(value) < 1e15  # Excel would round a longer id
    is_time = isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)
    if value is None or is_number or is_time:
        return value
    text = escape(cell_text(value))
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    if text.startswith(("=", "+", "-", "@")):
        cell.quotePrefix = True  # it stays text when someone edits it
    return cell
