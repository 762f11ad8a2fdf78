"""Which texts of a table are its posts: one column, or any number of columns and paths."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from sinai_spans.errors import excerpt
from sinai_spans.io.limits import MAX_ROW
from sinai_spans.tables.columns import (
    TextColumn,
    find_column,
    find_text,
    fold_name,
    is_one_text,
    no_column,
    post_text,
    text_candidates,
)
from sinai_spans.tables.nesting import path_name, strings_in, value_at
from sinai_spans.tables.rows import BadRow, Cells, Location, Row, Table, as_bad_row, first_row

SEARCH_ROWS = 1000  # for a path that not every row has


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

    def texts(self, cells: Cells) -> dict[Location, str]:
        """Give a row's posts by their locations, or raise ValueError with the cause."""
        if self.column:
            return {self.column.path: self.column.read(cells)}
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
    if not columns and not first:
        return Selection(TextColumn((wanted[0] if wanted else "text",)))
    cells = first.cells if first else {}
    if not wanted:
        return Selection(find_text(columns, cells, None, table.source, option))
    names = list(dict.fromkeys(_within_list(name, table, columns) for name in wanted))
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
    selection = _search(table, names)
    if selection:
        return selection
    raise no_column(columns, cells, f"no column {excerpt(names[0])} with text in it", table.source, option)


def _within_list(name: str, table: Table, columns: dict[str, str]) -> str:
    """A path may begin at a JSON file's outer object, or at the records of its list."""
    first, dot, rest = name.partition(".")
    is_from_outside = table.outer and dot and fold_name(first) == fold_name(table.outer.key) and first not in columns
    return rest if is_from_outside else name


def _search(table: Table, names: Sequence[str]) -> Selection | None:
    """Look for the first row where a name matches. A name that is no whole path there may end any path."""
    passed: list[Row | BadRow] = []
    size = 0
    found = None
    for row in islice(table.rows, SEARCH_ROWS):
        passed.append(row)
        size += len(row.raw) if isinstance(row, BadRow) else row.size
        paths = [path_name(keys) for _, keys, _ in strings_in(row.cells)] if isinstance(row, Row) else []
        selection = _selection_among(paths, names)
        if any(map(selection.name_for, paths)):
            found = selection
        if found or size > MAX_ROW:
            break
    table.rows = chain(passed, table.rows)
    return found


def _selection_among(paths: Sequence[str], names: Sequence[str]) -> Selection:
    path_by_folded = {fold_name(path): path for path in paths}
    wanted = [path_name((name,)) for name in names]
    whole = [path_by_folded[fold_name(name)] for name in wanted if fold_name(name) in path_by_folded]
    return Selection(paths=whole, endings=[name for name in wanted if fold_name(name) not in path_by_folded])
