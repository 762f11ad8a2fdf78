"""A small table, which the terminal, JSON, the report and pandas each show in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass

Cell = str | int | float | bool | None


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def headings(self) -> list[str]:
        return [column.replace("_", " ").replace("f1", "F1").replace("auc", "AUC") for column in self.columns]

    def text_rows(self) -> list[list[str]]:
        return [[_show(cell) for cell in row] for row in self.rows]


def _show(cell: Cell) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:.4f}"
    return "" if cell is None else str(cell)
