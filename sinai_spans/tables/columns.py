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
from sinai_spans.io.files import MAX_POST
from sinai_spans.tables.rows import HEADER_SEARCH_ROWS, Cells, Changes, IsHeader, Location, cell_text
from sinai_spans.text.edits import Edit, edits_of_piece

TEXT_NAMES = frozenset({"text", "comment", "comment_text", "body", "message", "content"})
# A name that ends in one of these is taken to hold something that a person wrote, though not to be the post.
_OTHER_NAMES = {"comments", "messages", "reply", "replies", "selftext", "tweet", "caption", "review", "msg"}
COMMENT_WORDS = TEXT_NAMES | _OTHER_NAMES
_VERSION_WORDS = frozenset({"original", "display", "html", "raw", "plain", "rendered", "entities"})  # as in `body_html`
NAMES_SHOWN = 40

Keys = tuple[str, ...]  # a location without its positions in lists

DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"\s*[+-]?\d[\d.,:/ -]*")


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


def is_pieces(value: Any) -> bool:
    """Whether a list is one text in pieces, as Telegram stores a message with a link or a bold word."""
    if not isinstance(value, list) or all(isinstance(item, str) for item in value):
        return False
    return all(isinstance(item, str) or _is_piece(item) for item in value)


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
    value = value_at(cells, location)
    if not isinstance(value, list):
        return {location: edits} if edits else {}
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

    @property
    def width(self) -> int:
        """Up to its last filled cell."""
        return max(index for index, cell in enumerate(self.cells, 1) if cell.strip())

    @property
    def follows_gap(self) -> bool:
        return bool(self.above) and self.above[-1].sheet_row < self.sheet_row - 1


def top_rows(rows: Iterable[tuple[list[str], int, int]], delimiter: str = "") -> list[Header]:
    """Each row comes as its cells, its number in a spreadsheet and its last line."""
    filled = [row for row in rows if any(cell.strip() for cell in row[0])]
    found: list[Header] = []
    for index, (cells, number, line) in enumerate(filled):
        found.append(Header(cells, number, found[:], [row[0] for row in filled[index + 1 :]], line, delimiter))
    return found


def split_top_rows(head: str, delimiters: str = DELIMITERS) -> list[Header]:
    """The first rows of a text, as each delimiter would split them: the earliest first, and then the widest."""
    declared = re.match(r'"?sep=(.)"?(?:\r|\n)', head)
    found = []
    for delimiter in declared[1] if declared else delimiters:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
        rows = enumerate(islice(reader, bool(declared), HEADER_SEARCH_ROWS + 1), 1)  # Excel hides a `sep=` line
        found += top_rows(((cells, number, reader.line_num) for number, cells in rows), delimiter)
    return sorted(found, key=lambda row: (row.last_line, -len(row.cells)))


def _first_named(rows: Sequence[Header], is_header: IsHeader) -> Header | None:
    """The first row with the wanted names. Below the top, one with a whole number in it is data."""
    named = (row for row in rows if is_header(set(map(fold_name, row.cells))))
    return next((row for row in named if not (row.above and any(map(str.isdigit, row.cells)))), None)


def _rival_above(header: Header, rows: Sequence[Header]) -> Header | None:
    """A row further up that could be the header too. Then `header` may be data, with a cell such as "comment"."""
    splits = [row for row in rows if row.last_line == header.last_line and row.width > 1]
    if not splits:  # a single column, where only an empty row tells a title from a header
        return header.above[0] if header.above and not header.follows_gap else None
    for row in splits:
        for above in row.above:
            if above.width >= row.width and not _is_note(above) and not _is_title_of(above, row):
                return above
    return None


def _is_title_of(above: Header, row: Header) -> bool:
    """Whether a line such as "Forum posts, April" has cells only by chance. It takes two of these three signs."""
    reads_as_prose = _has_space_after_delimiter(above) and not _has_space_after_delimiter(row)
    has_figure = any(cell[:1].isdigit() for cell in above.cells)
    signs = [reads_as_prose or has_figure, row.follows_gap, _heads_numbers(row)]
    return sum(signs) >= 2


def _has_space_after_delimiter(row: Header) -> bool:
    return any(cell.startswith(" ") for cell in row.cells[1:])


def _heads_numbers(row: Header) -> bool:
    """Whether one of its cells is a word with only numbers below it, which a row of data would not have."""
    return any(heading.strip() and not _NUMBER.fullmatch(heading) for heading in _above_numbers(row))


def _above_numbers(row: Header) -> list[str]:
    """The cells that have only numbers below them."""
    columns = zip(*(cells for cells in row.below if len(cells) == len(row.cells)), strict=True)
    return [cell for cell, column in zip(row.cells, columns, strict=False) if all(map(_NUMBER.fullmatch, column))]


def _is_note(row: Header) -> bool:
    """A title, or a label with its value, such as "Exported" and "2024-05-01"."""
    filled = [cell.strip() for cell in row.cells if cell.strip()]
    if len(filled) == 2:
        return filled[0].endswith(":") or (filled[1][0].isdigit() and not filled[0].isdigit())
    return len(filled) == 1 and row.width != 2  # pandas leaves the heading of its index empty


def find_header(head: str, is_header: IsHeader) -> Header | None:
    """A row is the header only if nothing above it could be."""
    rows = split_top_rows(head)
    header = _first_named(rows, is_header)
    return None if header is None or _rival_above(header, rows) else header


def _guess_header(rows: Sequence[Header]) -> Header:
    """Guess the header of a table that lacks the wanted names, so that an error can list those that it has."""
    wide = (row for row in rows if row.width > 1 and row.below and len(row.below[0]) <= len(row.cells))
    return next((row for row in wide if not _is_note(row) and (not row.delimiter or fits_rows_below(row))), rows[0])


def fits_rows_below(header: Header) -> bool:
    """Whether the next row has as many cells, and most of those after it. The last may have been cut short."""
    fits = [len(cells) == len(header.cells) for cells in header.below]
    return not fits or (fits[0] and 2 * sum(fits) > len(fits[:-1]))


def plainly_heads_a_table(header: Header) -> bool:
    """Lines of prose have commas too, and one of them may begin with the word "Content"."""
    if not fits_rows_below(header):
        return False
    if header.delimiter == "\t" or _above_numbers(header):
        return True
    reads_as_prose = any(cell.startswith(" ") or cell.endswith((".", "!")) for cell in header.cells)
    is_set_apart = header.follows_gap or all(len(row.cells) == len(header.cells) for row in header.above)
    return is_set_apart and not reads_as_prose


def choose_header(rows: Sequence[Header], is_header: IsHeader) -> tuple[Header, str]:
    """The header, and a sentence to warn with if a row below it might be the header instead."""
    header = _first_named(rows, is_header)
    if header is None:
        return _guess_header(rows), ""
    rival = _rival_above(header, rows)
    if rival is None:
        return header, ""
    warning = f"row {rival.sheet_row} is taken for the header. If row {header.sheet_row} is, delete the rows above it"
    return rival, warning
