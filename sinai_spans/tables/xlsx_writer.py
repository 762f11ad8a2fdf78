"""A table as a new Excel workbook."""

import shutil
import tempfile
import zipfile
from contextlib import suppress
from datetime import date, time, timedelta
from itertools import chain
from typing import IO, Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.drawing.spreadsheet_drawing import SpreadsheetDrawing
from openpyxl.worksheet._writer import WorksheetWriter
from openpyxl.writer.excel import ExcelWriter

from sinai_spans.errors import InputError
from sinai_spans.tables.rows import cell_text
from sinai_spans.tables.writing import Output
from sinai_spans.tables.xlsx import MAX_COLUMNS, MAX_ROWS, escape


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
