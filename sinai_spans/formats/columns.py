"""Columns by name: finding the text's, and naming ours."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from sinai_spans.errors import InputError, excerpt
from sinai_spans.formats.rows import Cells, IsHeader, cell_text
from sinai_spans.io.limits import MAX_POST

TEXT_NAMES = frozenset({"text", "comment", "comment_text", "body", "message", "content"})
NAMES_SHOWN = 40


def fold_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def has_text(column: str | None) -> IsHeader:
    wanted = TEXT_NAMES if column is None else {fold_name(column)}
    return lambda names: not names.isdisjoint(wanted)


def listing(names: Iterable[str]) -> str:
    shown = list(map(excerpt, names))
    return ", ".join(shown[:NAMES_SHOWN]) + (", ..." if len(shown) > NAMES_SHOWN else "")


def find_column(columns: Mapping[str, str], name: str, source: str) -> str | None:
    """The key of the column that is headed `name`, in any case and spacing."""
    keys = [key for key, heading in columns.items() if fold_name(heading) == fold_name(name)]
    if len(keys) > 1:
        keys = [key for key in keys if columns[key] == name]
        if len(keys) != 1:
            raise InputError(f"{source} has two columns named {name!r}. Rename one.")
    return keys[0] if keys else name if name in columns else None


@dataclass(frozen=True)
class TextColumn:
    """The keys that lead to a row's text: several where it is nested, as in Label Studio's `data.text`."""

    path: tuple[str, ...]

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def read(self, cells: Cells) -> str:
        """Raises ValueError with the cause."""
        value: Any = cells
        for key in self.path:
            if not isinstance(value, dict) or key not in value:
                raise ValueError(f"it has no {excerpt(self.name)}")
            value = value[key]
        return post_text(value)

    def replaced(self, cells: Cells, text: str) -> Cells:
        key, *rest = self.path
        return cells | {key: TextColumn(tuple(rest)).replaced(cells[key], text) if rest else text}


def post_text(value: Any) -> str:
    """A missing value is an empty post, and a number is read as it is written."""
    if isinstance(value, dict | list | tuple):
        raise ValueError("its text is a list or an object, not a string")
    text = value.decode() if isinstance(value, bytes) else cell_text(value)
    if len(text) > MAX_POST:
        raise ValueError(f"its text has {len(text):,} characters, over the limit of {MAX_POST:,} for a post")
    return text


def nested_names(cells: Cells) -> dict[str, tuple[str, str]]:
    return {f"{key}.{inner}": (key, inner) for key, cell in cells.items() if isinstance(cell, dict) for inner in cell}


def find_text(
    columns: Mapping[str, str], first: Cells, wanted: str | None, source: str, option: str = "--column NAME"
) -> TextColumn:
    """`first` is the first row. Its objects' keys count as columns too, under dotted names."""
    nested = nested_names(first)
    if wanted is not None:
        if (key := find_column(columns, wanted, source)) is not None:
            return TextColumn((key,))
        paths = [path for name, path in nested.items() if fold_name(wanted) in map(fold_name, (name, path[1]))]
        found = list(map(TextColumn, paths))
    else:
        keys = [key for key, name in columns.items() if fold_name(name) in TEXT_NAMES]
        keys = [key for key in keys if not isinstance(first.get(key), dict | list)]
        is_ours = len(keys) == 2 and keys[1] == "text" and any(key.endswith("spans") for key in first)
        if is_ours and cell_text(first[keys[0]]) == first["text"]:  # our JSON repeats the text under that name
            del keys[1]
        paths = [path for path in nested.values() if fold_name(path[1]) in TEXT_NAMES]
        found = [TextColumn((key,)) for key in keys] or list(map(TextColumn, paths))
    if len(found) == 1:
        return found[0]
    problem = "more than one column that could be the text" if found else "no column with a usual name for the text"
    problem = f"no column {excerpt(wanted)}" if wanted is not None and not found else problem
    raise InputError(f"{source} has {problem}. Its columns are {listing([*columns.values(), *nested])}. Use {option}.")


def free_names(ours: Sequence[str], taken: Iterable[str]) -> list[str]:
    """Our columns' names. If one is taken, all get a prefix."""
    used = set(map(fold_name, taken))
    prefixes = ("" if number == 0 else f"sinai{number if number > 1 else ''}_" for number in count())
    return next(names for prefix in prefixes if used.isdisjoint(names := [prefix + name for name in ours]))
