"""A file that the page has sent, with the moderator's answers on how to read it."""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from sinai_spans.errors import InputError
from sinai_spans.tables.columns import has_text
from sinai_spans.tables.reading import read_table
from sinai_spans.tables.rows import BadRow, IsHeader, Row, Table, first_row

MAX_BYTES = 48 * 2**20
# The first row names the columns; or it is a post like the others; or the file is no table, and each line is a post.
Layout = Literal["header", "no-header", "lines"]
LAYOUTS: dict[str, tuple[Layout, ...]] = {
    "csv": ("header", "no-header", "lines"),
    "tsv": ("header", "no-header", "lines"),
    "xlsx": ("header", "no-header"),
}


@dataclass(frozen=True)
class Upload:
    """An answer that is None has not been given. The file is then read as the commands would read it."""

    content: bytes
    name: str
    sheet: str | None = None
    column: str | None = None
    encoding: str | None = None
    layout: Layout | None = None

    @contextmanager
    def table(self) -> Iterator[Table]:
        """The file's rows. Raises `InputError` if it cannot be read."""
        if not self.content.removeprefix(b"\xef\xbb\xbf").strip():
            raise InputError(f"{self.name} is empty.")
        if self.layout == "no-header":
            with self._read(self._finder_of_first_row()) as table:
                yield _with_header_as_row(table)
        else:
            with self._read(has_text(self.column)) as table:
                yield table

    def _read(self, is_header: IsHeader) -> AbstractContextManager[Table]:
        file = io.BytesIO(self.content)
        form: Literal["lines"] | None = "lines" if self.layout == "lines" else None
        return read_table(file, self.name, is_header, form, MAX_BYTES, sheet=self.sheet, encoding=self.encoding)

    def _finder_of_first_row(self) -> IsHeader:
        """A test for the header under which the reader takes the very first row, and so passes over no post.

        Where no row is named, the reader judges the delimiter best, but it may take the first rows for a title.
        """
        with self._read(_no_row) as table:
            _, second = first_row(table)
        starts_at_top = second is not None and second.skipped == 1
        return _no_row if starts_at_top else _any_row


def _no_row(names: set[str]) -> bool:
    return False


def _any_row(names: set[str]) -> bool:
    return True


def _with_header_as_row(table: Table) -> Table:
    """The table with its headings as its first row, under the names "Column 1" and so on, or "text" for a lone one."""
    if table.form not in LAYOUTS:
        return table
    headings = table.shape.columns or {}
    names = [f"Column {number}" for number in range(1, len(headings) + 1)]
    if len(names) == 1:
        names = ["text"]

    def rows() -> Iterator[Row | BadRow]:
        yield Row(1, 1, dict(zip(names, headings.values(), strict=True)))
        for row in table.rows:
            if isinstance(row, BadRow):
                yield row
            else:
                yield replace(row, cells=dict(zip(names, row.cells.values(), strict=True)))

    shape = replace(table.shape, columns={name: name for name in names})
    return replace(table, shape=shape, rows=rows(), original=None)
