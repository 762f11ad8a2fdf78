"""A table's columns: finding its header and delimiter, the text's column or nested path, and names for ours."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, islice
from typing import Any

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import MAX_POST, MAX_ROW
from sinai_spans.tables.rows import HEADER_SEARCH_ROWS, Cells, Changes, IsHeader, Location, Request, cell_text
from sinai_spans.text.edits import Edit, edits_of_piece

TEXT_NAMES = frozenset({"text", "comment", "comment_text", "body", "message", "content"})
# A name that ends in one of these is taken to hold something that a person wrote, though not to be the post.
_OTHER_NAMES = {"comments", "messages", "reply", "replies", "selftext", "tweet", "caption", "review", "msg"}
COMMENT_WORDS = TEXT_NAMES | _OTHER_NAMES
_VERSION_WORDS = frozenset({"original", "display", "html", "raw", "plain", "rendered", "entities"})  # as in `body_html`
NAMES_SHOWN = 40
MAX_PREFIXES = 6  # the runs of `detect` over one file whose columns are recognised

Keys = tuple[str, ...]  # a location without its positions in lists

DELIMITERS = ",;\t|"
NAME = re.compile(r"(?:[^\W\d][\w.-]*(?: \w+){0,2})?")  # up to three words, or pandas' empty heading of its index
_ONE_WORD = re.compile("[A-Za-z_]*")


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

    def is_in(self, cells: Cells) -> bool:
        """Whether a row has this column. JSON leaves out the text of a message that is only a photo."""
        try:
            value_at(cells, self.path)
        except (KeyError, TypeError):
            return False
        return True

    def read(self, cells: Cells) -> str:
        """Give a row's text, or raise ValueError with the cause."""
        if not self.is_in(cells):
            raise ValueError(f"it has no {excerpt(self.name)}")
        return post_text(value_at(cells, self.path))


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
    return ("", "sinai_")[attempt] if attempt < 2 else f"sinai{attempt}_"


def free_names(ours: Sequence[str], taken: Iterable[str]) -> list[str]:
    """Name our columns. If one name is taken, all get a prefix."""
    used = set(map(fold_name, taken))
    attempts = ([prefix + name for name in ours] for prefix in map(added_prefix, count()))
    return next(names for names in attempts if used.isdisjoint(names))


def added_prefixes(names: Iterable[str]) -> list[str]:
    """The prefix of each set of columns that `detect` has added to a table with these names, the latest last."""
    folded = set(map(fold_name, names))
    prefixes = map(added_prefix, range(MAX_PREFIXES))
    return [
        prefix
        for prefix in prefixes
        if {f"{prefix}toxic", f"{prefix}score", f"{prefix}spans"} <= folded or f"{prefix}span_texts" in folded
    ]


def is_pieces(value: Any) -> bool:
    """Whether a list is one text in pieces, as Telegram stores a message with a link or a bold word."""
    objects = [item for item in value if not isinstance(item, str)] if isinstance(value, list) else []
    return bool(objects) and all(map(_is_piece, objects))


def _is_piece(item: Any) -> bool:
    """A record with other keys, such as an id or an author, is a message of its own."""
    if not (isinstance(item, dict) and "type" in item and isinstance(item.get("text"), str)):
        return False
    return item.keys() <= {"type", "text", "href", "user_id", "document_id", "language", "collapsed"}


def joined(pieces: Sequence[Any]) -> str:
    return "".join(piece if isinstance(piece, str) else piece["text"] for piece in pieces)


def strings_in(value: Any, location: Location = (), keys: Keys = ()) -> Iterator[tuple[Location, Keys, str]]:
    """Every text in a value, in the file's order."""
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for step, item in items:
        if not isinstance(item, str | dict | list):
            continue
        inner_location = (*location, step)
        inner_keys = (*keys, step) if isinstance(step, str) else keys
        if isinstance(item, str):
            yield inner_location, inner_keys, item
        elif isinstance(item, list) and is_pieces(item) and _holds_pieces(step):
            yield inner_location, inner_keys, joined(item)
        else:
            yield from strings_in(item, inner_location, inner_keys)


def _holds_pieces(key: str | int) -> bool:
    """Under a name such as `messages`, the same list would be several posts."""
    return isinstance(key, str) and (not key.endswith("s") or key.endswith("entities"))


@lru_cache(4096)
def path_name(keys: Keys) -> str:
    """The name for `--column`. A stretch that repeats counts once, so `replies.text` names replies at any depth."""
    steps: list[str] = []
    for step in ".".join(keys).split("."):
        steps.append(step)
        for length in range(1, min(len(steps) // 2, 8) + 1):
            if steps[-length:] == steps[-2 * length : -length]:
                del steps[-length:]
                break
    return ".".join(steps)


def location_name(location: Location) -> str:
    """Spell a location for people, as in `replies[2].text`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).removeprefix(".")


def nested_names(cells: Cells, outer: Keys = ()) -> dict[str, Keys]:
    """The values that objects alone lead to, under dotted names. A row has at most one of each."""
    names: dict[str, Keys] = {}
    for key, cell in cells.items():
        if isinstance(cell, dict):
            names |= nested_names(cell, (*outer, key))
        elif outer:
            names[".".join((*outer, key))] = (*outer, key)
    return names


def value_at(value: Any, location: Location) -> Any:
    for step in location:
        value = value[step]
    return value


def replaced(value: Any, location: Location, new: Any) -> Any:
    """A copy with `new` at a location. It shares all else with the original."""
    copy = value.copy()
    copy[location[0]] = replaced(value[location[0]], location[1:], new) if location[1:] else new
    return copy


def changes_at(cells: Cells, location: Location, edits: Sequence[Edit]) -> Changes:
    """A post's edits, for each string that holds a part of it."""
    if not edits:
        return {}
    value = value_at(cells, location)
    if not isinstance(value, list):
        return {location: edits}
    changes: dict[Location, Sequence[Edit]] = {}
    start = 0
    for index, piece in enumerate(value):
        inner: Location = (index,) if isinstance(piece, str) else (index, "text")
        length = len(value_at(value, inner))
        own_edits = list(edits_of_piece(edits, start, length))
        if own_edits:
            changes[location + inner] = own_edits
        start += length
    return changes


@dataclass(frozen=True)
class Header:
    """A row near the top of a table, which may be its header."""

    cells: list[str]
    sheet_row: int
    above: Sequence["Header"] = field(repr=False)  # the rows that hold anything
    below: Sequence[list[str]] = field(repr=False)
    last_line: int = 0
    delimiter: str = ""

    def has_names(self, is_header: IsHeader) -> bool:
        return is_header(set(map(fold_name, self.cells)))

    @property
    def width(self) -> int:
        """Up to its last filled cell."""
        return max(index for index, cell in enumerate(self.cells, 1) if cell.strip())

    @property
    def follows_gap(self) -> bool:
        return bool(self.above) and self.above[-1].sheet_row < self.sheet_row - 1

    @property
    def reads_as_prose(self) -> bool:
        """Whether a space follows a delimiter, as in "Forum posts, April"."""
        return any(cell.startswith(" ") for cell in self.cells[1:])

    @property
    def fits_rows_below(self) -> bool:
        """Whether the next row has as many cells, and most of those after it. The last may have been cut short."""
        fits = [len(cells) == len(self.cells) for cells in self.below]
        return not fits or (fits[0] and 2 * sum(fits) > len(fits[:-1]))

    @property
    def categories(self) -> list[str] | None:
        """The cells in line with a name such as "comment", if each is one word, as in a column of types."""
        index = next((index for index, cell in enumerate(self.cells) if fold_name(cell) in TEXT_NAMES), None)
        if index is None or self.width == 1:
            return None
        others = [*(row.cells for row in self.above if row.width >= self.width), *self.below]
        column = [cells[index].strip() for cells in others if index < len(cells) and cells != self.cells]
        return column if all(map(_ONE_WORD.fullmatch, column)) else None

    @property
    def may_be_post(self) -> bool:
        """Whether it begins with an id, or has a usual name for the text only as its type."""
        categories = self.categories
        if categories is None:
            return re.fullmatch("[1-9][0-9]*", self.cells[0].strip()) is not None
        has_only_names = all(NAME.fullmatch(cell.strip()) for cell in self.cells)
        return not has_only_names or not TEXT_NAMES.isdisjoint(map(fold_name, categories))


def top_rows(rows: Iterable[tuple[list[str], int, int]], delimiter: str = "") -> list[Header]:
    """Each row comes as its cells, its number in a spreadsheet and its last line."""
    filled = [row for row in rows if any(cell.strip() for cell in row[0])]
    found: list[Header] = []
    for index, (cells, number, line) in enumerate(filled):
        found.append(Header(cells, number, found[:], [row[0] for row in filled[index + 1 :]], line, delimiter))
    return found


def split_top_rows(head: str, delimiters: str = DELIMITERS) -> list[Header]:
    """The first rows of a text, as each delimiter would split them: the earliest first, and then the widest."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))
    declared = re.match(r'"?sep=(.)"?(?:\r|\n)', head)
    found = []
    for delimiter in declared[1] if declared else delimiters:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
        rows = enumerate(islice(reader, bool(declared), HEADER_SEARCH_ROWS + 1), 1)  # Excel hides a `sep=` line
        found += top_rows(((cells, number, reader.line_num) for number, cells in rows), delimiter)
    return sorted(found, key=lambda row: (row.last_line, -len(row.cells)))


def choose_header(rows: Sequence[Header], request: Request) -> tuple[Header, str]:
    """The header, and a sentence to warn with if a row below it might be the header instead.

    The header is the first row with the wanted names, and the rows above it are a title. Where one of those could be
    the header too, only the caller's own names settle it, since the rows between the two would be lost.
    """
    if request.expects == "no-header":
        delimiter = _likeliest(rows).delimiter
        return next(row for row in rows if row.delimiter == delimiter), ""
    named = (row for row in rows if row.has_names(request.is_header))
    header = next((row for row in named if not (row.above and row.may_be_post and _rival(row, rows))), None)
    if header is None:
        return _likeliest(rows), ""
    rival = _rival(header, rows) if request.expects == "posts" else None
    if rival is None:
        return header, ""
    return rival, f"row {rival.sheet_row} is taken for the header. If row {header.sheet_row} is, name its --column"


def _rival(header: Header, rows: Sequence[Header]) -> Header | None:
    """A row above the header that is as wide as it, under any delimiter, and is not set apart as a title is."""
    if header.follows_gap and not header.categories:
        return None
    splits = [row for row in rows if row.last_line == header.last_line and row.width > 1] or [header]
    wide = (above for row in splits for above in row.above if above.width >= row.width)
    return next((above for above in wide if header.reads_as_prose or not above.reads_as_prose), None)


def _likeliest(rows: Sequence[Header]) -> Header:
    """The header of a table that lacks the wanted names, so that an error can list those that it has."""
    wide = [row for row in rows if row.width > 1 and row.below and (not row.delimiter or row.fits_rows_below)]
    without_figures = [row for row in wide if not any(cell[:1].isdigit() for cell in row.cells)]
    return [*without_figures, *wide, *rows][0]
