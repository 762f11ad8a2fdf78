"""Columns by name: finding the text's, and naming ours."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.limits import MAX_POST
from sinai_spans.tables.nesting import is_pieces, joined, nested_names, path_name, strings_in
from sinai_spans.tables.rows import Cells, IsHeader, cell_text

TEXT_NAMES = frozenset({"text", "comment", "comment_text", "body", "message", "content"})
# A name that ends in one of these is taken to hold something that a person wrote, though not to be the post.
_OTHER_NAMES = {"comments", "messages", "reply", "replies", "selftext", "tweet", "caption", "review", "msg"}
COMMENT_WORDS = TEXT_NAMES | _OTHER_NAMES
_VERSION_WORDS = frozenset({"original", "display", "html", "raw", "plain", "rendered", "entities"})  # as in `body_html`
NAMES_SHOWN = 40


@lru_cache(4096)
def fold_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _words(name: str) -> list[str]:
    """Give the words of `user_comment`, `User comment` or `userComment`."""
    return [word.casefold() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]


@lru_cache(4096)
def is_comment_name(name: str) -> bool:
    words = [word for word in _words(name) if word not in _VERSION_WORDS]
    return bool(words) and words[-1] in COMMENT_WORDS


def has_text(*columns: str | None) -> IsHeader:
    """A header has one of `columns`, or the key that such a path begins with. With none, it has a usual name."""
    named = [name for column in columns if column is not None for name in (column, column.partition(".")[0])]
    wanted = set(map(fold_name, named)) or TEXT_NAMES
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
    if keys:
        return keys[0]
    return name if name in columns else None


@dataclass(frozen=True)
class TextColumn:
    """The keys that lead to a row's text: several where it is nested, as in Label Studio's `data.text`."""

    path: tuple[str, ...]

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def read(self, cells: Cells) -> str:
        """Give a row's text, or raise ValueError with the cause."""
        value: Any = cells
        for key in self.path:
            if not isinstance(value, dict) or key not in value:
                raise ValueError(f"it has no {excerpt(self.name)}")
            value = value[key]
        return post_text(value)


def post_text(value: Any) -> str:
    """A missing value is an empty post, and a number is read as it is written."""
    if is_pieces(value):
        value = joined(value)
    if isinstance(value, dict | list | tuple):
        raise ValueError("its text is a list or an object, not a string")
    text = value.decode() if isinstance(value, bytes) else cell_text(value)
    if len(text) > MAX_POST:
        raise ValueError(f"its text has {len(text):,} characters, over the limit of {MAX_POST:,} for a post")
    return text


def text_candidates(columns: Mapping[str, str], first: Cells, wanted: str | None, source: str) -> list[TextColumn]:
    """List the columns that could be the text. The keys of objects in the `first` row count too, under dotted names."""
    nested = nested_names(first)
    if wanted is None:
        keys = _usual_text_keys(columns, first)
        names = TEXT_NAMES
        paths = []
    else:
        key = find_column(columns, wanted, source)
        keys = [] if key is None else [key]
        names = frozenset({fold_name(wanted)})
        paths = [path for name, path in nested.items() if fold_name(name) in names]
    one_level_down = [path for path in nested.values() if len(path) == 2 and fold_name(path[1]) in names]
    return list(map(TextColumn, [(key,) for key in keys] or paths or one_level_down))


def _usual_text_keys(columns: Mapping[str, str], first: Cells) -> list[str]:
    keys = [key for key, name in columns.items() if fold_name(name) in TEXT_NAMES and is_one_text(first.get(key))]
    is_our_output = len(keys) == 2 and keys[1] == "text" and any(key.endswith("spans") for key in first)
    if is_our_output and cell_text(first[keys[0]]) == first["text"]:  # Our JSON repeats the text under that name.
        del keys[1]
    if [fold_name(columns[key]) for key in keys] == ["content"]:  # It often names what the comments are about.
        keys += [key for key in columns if key not in keys and _is_rival(columns[key], first.get(key))]
    return keys


def is_one_text(value: Any) -> bool:
    """Whether a cell can be read as one post, which an object or a list of several texts cannot."""
    return is_pieces(value) or not isinstance(value, dict | list)


def _is_rival(name: str, value: Any) -> bool:
    return isinstance(value, str | None) and _words(name)[-1] in TEXT_NAMES - {"content"}


def find_text(
    columns: Mapping[str, str], first: Cells, wanted: str | None, source: str, option: str = "--column NAME"
) -> TextColumn:
    found = text_candidates(columns, first, wanted, source)
    if len(found) == 1:
        return found[0]
    if found:
        problem = "more than one column that could be the text"
    elif wanted is None:
        problem = "no column with a usual name for the text"
    else:
        problem = f"no column {excerpt(wanted)}"
    raise no_column(columns, first, problem, source, option)


def no_column(columns: Mapping[str, str], first: Cells, problem: str, source: str, option: str) -> InputError:
    """The error that lists the columns, and the paths to nested texts with the likeliest first."""
    paths = dict.fromkeys(path_name(keys) for _, keys, _ in strings_in(first) if len(keys) > 1)
    nested = sorted(paths, key=lambda path: not is_comment_name(path.rpartition(".")[2]))
    return InputError(f"{source} has {problem}. Its columns are {listing([*columns.values(), *nested])}. Use {option}.")


def added_prefix(attempt: int) -> str:
    """The prefix for our columns' names: none at first, then `sinai_`, `sinai2_` and so on."""
    if attempt < 2:
        return "sinai_" if attempt else ""
    return f"sinai{attempt}_"


def free_names(ours: Sequence[str], taken: Iterable[str]) -> list[str]:
    """Name our columns. If one name is taken, all get a prefix."""
    used = set(map(fold_name, taken))
    attempts = ([prefix + name for name in ours] for prefix in map(added_prefix, count()))
    return next(names for names in attempts if used.isdisjoint(names))
