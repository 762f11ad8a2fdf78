"""Excel workbooks."""

import logging
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, time, timedelta
from itertools import chain, islice
from typing import IO, Any

import openpyxl
from openpyxl.cell import WriteOnlyCell

from sinai_spans.errors import InputError, excerpt
from sinai_spans.formats.columns import fold_name, listing
from sinai_spans.formats.rows import HEADER_SEARCH_ROWS, BadRow, IsHeader, Row, Shape, Table, cell_text, keyed, to_json
from sinai_spans.io.streams import encodable

log = logging.getLogger(__name__)
MAX_ROWS, MAX_COLUMNS, MAX_CELL = 1_048_576, 16_384, 32_767  # Excel's own
# XML cannot hold control characters, and changes a carriage return, so the format spells them as _x000D_.
_UNSPELT = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_SPELT = re.compile("_x([0-9A-Fa-f]{4})_")
Numbered = tuple[int, list[Any]]


def read(file: IO[bytes], source: str, is_header: IsHeader, limit: int, wanted: str | None = None) -> Table:
    """The sheet that is `wanted`, or else the first that has the header."""
    with _reading(source):
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > limit:
            raise InputError(f"{source} unpacks to over the limit of {limit // 2**20} MB. Save it as CSV.")
        sheets = sorted(_open(file, values=False).worksheets, key=lambda sheet: sheet.sheet_state != "visible")
    candidates = []
    for sheet in sheets:
        expected, rows = sheet.max_row or 0, _filled_rows(file, sheet, source)
        top = list(islice(rows, HEADER_SEARCH_ROWS))
        for index, (_, cells) in enumerate(top):
            found = is_header({fold_name(cell_text(cell)) for cell in cells})
            candidates.append((found or len(cells) / (MAX_COLUMNS + 1), sheet.title, expected, top[index:], rows))
    if not candidates:
        raise InputError(f"{source} is empty. It needs a header that names its columns.")
    titles = list(dict.fromkeys(candidate[1] for candidate in candidates))
    if wanted is not None:
        candidates = [candidate for candidate in candidates if candidate[1].casefold() == wanted.casefold()]
        if not candidates:
            raise InputError(f"{source} has no sheet {excerpt(wanted)} with rows. Its sheets are {listing(titles)}.")
    _, title, expected, top, rows = max(candidates, key=lambda candidate: candidate[0])
    if len(titles) > 1 and wanted is None:
        log.warning("%s has several sheets. Only %s is read.", source, excerpt(title))
    columns, at = keyed([cell_text(cell) for cell in top[0][1]]), 0

    def body() -> Iterator[Row | BadRow]:
        nonlocal at
        for number, (at, cells) in enumerate(chain(top[1:], rows), 1):
            if len(cells) > len(columns):
                yield BadRow(
                    number, at, "it has a cell under no heading. Give every column one", to_json(cells), at - number
                )
            else:
                named = dict(zip(columns, chain(cells, [None] * len(columns)), strict=False))
                yield Row(number, at, named, sum(len(cell) for cell in cells if isinstance(cell, str)), at - number)

    shape = Shape(columns, for_excel=True)
    return Table(source, "xlsx", shape, body(), lambda: min(at / expected, 1) if expected > 1 else None, title, titles)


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
        return openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)


def _numbered(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # the size that a sheet states may be wrong
    return enumerate(sheet.iter_rows(), 1)


def _filled_rows(file: IO[bytes], sheet: Any, source: str) -> Iterator[Numbered]:
    """A formula counts as its stored result or, with none, as it was typed: "=you idiot" is a comment."""
    results = None
    with _reading(source):
        for at, cells in _numbered(sheet):
            if at > MAX_ROWS:
                raise InputError(f"{source} has a row past {MAX_ROWS:,}, the last of a sheet. Save it again.")
            values = [cell.value for cell in cells]
            if formulas := [index for index, cell in enumerate(cells) if cell.data_type == "f"]:
                results = results or _numbered(_open(file, values=True)[sheet.title])
                stored = next(row for number, row in results if number == at)
                for index in formulas:
                    if stored[index].value is not None and stored[index].data_type != "e":
                        values[index] = stored[index].value
            while values and values[-1] in (None, ""):
                values.pop()
            if values:
                yield at, [_SPELT.sub(_unspell, value) if isinstance(value, str) else value for value in values]


def _unspell(match: re.Match[str]) -> str:
    return chr(int(match[1], 16))


def _spell(text: str) -> str:
    return _UNSPELT.sub(lambda match: f"_x{ord(match[0]):04X}_", encodable(text))


def misfit(cells: Iterable[Any]) -> str:
    """Why a sheet cannot hold a row, if it cannot."""
    if any(len(_spell(cell_text(cell)).encode("utf-16-le")) > 2 * MAX_CELL for cell in cells):
        return f"a cell would pass xlsx's limit of {MAX_CELL:,} characters. Write CSV, JSONL or Parquet"
    return ""


def write(file: IO[bytes], headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Posts")
    sheet.freeze_panes = "A2"
    try:
        for count, row in enumerate(chain([headings], rows), 1):
            if count > MAX_ROWS or len(row) > MAX_COLUMNS:
                raise InputError(f"A sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Write CSV or Parquet.")
            sheet.append([_cell(sheet, value) for value in row])
    except BaseException:
        with suppress(Exception):
            sheet.close()
        raise
    book.save(file)


def _cell(sheet: Any, value: Any) -> Any:
    is_number = isinstance(value, int | float) and abs(value) < 1e15  # Excel would round a longer id
    is_time = isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)
    if value is None or is_number or is_time:
        return value
    cell = WriteOnlyCell(sheet, text := _spell(cell_text(value)))
    cell.data_type = "s"
    if text.startswith(("=", "+", "-", "@")):
        cell.quotePrefix = True  # it stays text when someone edits it
    return cell
