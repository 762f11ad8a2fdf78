"""A small table, which the terminal, JSON, the report and pandas each show in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass

Cell = str | int | float | bool | None


@dataclass(frozen=True)
class Table:
    """Rows of cells under a title. The `columns` are named as JSON keys are."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def without(self, column: str) -> "Table":
        """The same table, less one of its columns."""
        kept = [index for index, name in enumerate(self.columns) if name != column]
        rows = [[row[index] for index in kept] for row in self.rows]
        return Table(self.title, [self.columns[index] for index in kept], rows)

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def headings(self) -> list[str]:
        return list(map(heading, self.columns))

    def text_rows(self) -> list[list[str]]:
        return [[_show(cell) for cell in row] for row in self.rows]


def heading(key: str) -> str:
    """A key as people read it: `span_f1` is "span F1"."""
    return " ".join(word.upper() if word in ("f1", "auc") else word for word in key.split("_"))


def _show(cell: Cell) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:.4f}"
    return "" if cell is None else str(cell)
