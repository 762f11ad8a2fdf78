"""Column files as other tools write them: a token on each row, with its tag, and a blank line between posts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, Self

from sinai_spans.corpus.formats.token_tags import TaggedSentence, spaced_words, tagged_posts, text_of
from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.limits import MAX_POST
from sinai_spans.spans import Post
from sinai_spans.text.tags import looks_prefixed

DOCUMENT_START = "-DOCSTART-"
SAMPLE_ROWS = 1000  # from which a file's layout is told
_KEYED_COMMENT = re.compile(r"# ?[\w.]+ ?= ")


class SeveralTagColumns(InputError):
    """A column file has several columns of tags, and none was chosen. `columns` holds their numbers, from 1."""

    columns: Sequence[int] = ()


def is_tag(name: str) -> bool:
    return name == "O" or looks_prefixed(name)


class ColumnRow(NamedTuple):
    line: int
    cells: list[str]
    begins_post: bool


@dataclass(frozen=True)
class Layout:
    width: int
    token_column: int
    tag_columns: list[int]  # the last is the one that is read

    @classmethod
    def of(cls, sample: Sequence[ColumnRow]) -> Self:
        """What most rows agree on, so that a faulty row is reported as such."""
        width = Counter(len(row.cells) for row in sample).most_common(1)[0][0]
        rows = [row for row in sample if len(row.cells) == width]
        token_column = 1 if width > 2 and _are_numbered(rows) else 0
        tag_columns = [
            column
            for column in range(token_column + 1, width)
            if 2 * sum(is_tag(row.cells[column]) for row in rows) > len(rows)
        ]
        return cls(width, token_column, tag_columns)

    def read(self, row: ColumnRow, tag_index: int) -> tuple[str, str]:
        """Raises ValueError with the cause."""
        if len(row.cells) < 2:
            raise ValueError(f"{excerpt(row.cells[0])} is not a token and its tag, with a tab or a space between them")
        if len(row.cells) != self.width:
            raise ValueError(
                f"{excerpt(' '.join(row.cells))} has {len(row.cells)} columns, and other rows have {self.width}. "
                "Where a token holds a space, put tabs between the columns"
            )
        return row.cells[self.token_column], row.cells[tag_index]


def _are_numbered(rows: Sequence[ColumnRow]) -> bool:
    """Whether the first column counts each post's tokens, from 0 or 1."""
    previous = 0
    for row in rows:
        if row.cells[0] not in (("0", "1") if row.begins_post else (str(previous + 1),)):
            return False
        previous = int(row.cells[0])
    return True


def is_column_file(head: str) -> bool:
    """Whether a text plainly begins as a column file does. Lines such as "So do I" are not enough."""
    sample = list(islice(_rows(re.split(r"\r\n|\r|\n", head)), SAMPLE_ROWS))
    if len(sample) < 2 or not (layout := Layout.of(sample)).tag_columns:
        return False
    tags = [row.cells[layout.tag_columns[-1]] for row in sample if len(row.cells) == layout.width]
    has_header = len(sample[0].cells) != layout.width or not is_tag(tags[0])
    plain_tags = sum(tag == "O" or (len(tag) > 2 and is_tag(tag)) for tag in tags)
    return not has_header and 2 * plain_tags > len(sample)


def parse(lines: Iterable[str], source: str, tag_column: int | None = None) -> list[Post]:
    """A post's text is its tokens, joined by spaces. `tag_column` counts from 1, or from -1 for the last."""
    rows = _rows(lines)
    if not (sample := list(islice(rows, SAMPLE_ROWS))):
        return []
    layout = Layout.of(sample)
    tag_index = _tag_index(layout, source, tag_column)
    blocks: list[list[ColumnRow]] = []
    for row in chain(sample, rows):
        if row.begins_post:
            blocks.append([])
        blocks[-1].append(row)
    return tagged_posts([_sentence(block, layout, tag_index, source) for block in blocks])


def _tag_index(layout: Layout, source: str, tag_column: int | None) -> int:
    if tag_column is not None:
        if abs(tag_column) > layout.width:
            raise InputError(f"{source} has {layout.width} columns, so it has no column {tag_column}.")
        return tag_column - 1 if tag_column > 0 else tag_column
    if len(layout.tag_columns) > 1:
        numbers = [index + 1 for index in layout.tag_columns]
        error = SeveralTagColumns(
            f"{source} has tags in the columns {' and '.join(map(str, numbers))}. Choose one with --tag-column N."
        )
        error.columns = numbers
        raise error
    return layout.tag_columns[0] if layout.tag_columns else -1


def _sentence(rows: Sequence[ColumnRow], layout: Layout, tag_index: int, source: str) -> TaggedSentence:
    places = [f"{source}, line {row.line}" for row in rows]
    pairs = []
    for row, place in zip(rows, places, strict=True):
        try:
            pairs.append(layout.read(row, tag_index))
        except ValueError as error:
            raise InputError(f"{place}: {error}.") from None
    words = spaced_words([token for token, _ in pairs])
    if words[-1].end > MAX_POST:
        raise InputError(
            f"{places[0]}: the post is longer than the limit of {MAX_POST:,} characters. "
            "Put a blank line between posts."
        )
    return TaggedSentence(text_of(words), words, [tag for _, tag in pairs], places)


def _rows(lines: Iterable[str]) -> Iterator[ColumnRow]:
    begins_post = True
    for number, line in enumerate(lines, 1):
        cells = _cells(line.rstrip(" \t\r\n"))
        if not cells or cells[0].startswith(DOCUMENT_START):
            begins_post = True
        elif not (begins_post and _is_comment(line, cells)):
            yield ColumnRow(number, cells, begins_post)
            begins_post = False


def _cells(line: str) -> list[str]:
    """Only tabs and plain spaces part columns, since a no-break space can be a token. Between tabs, so can a space."""
    if "\t" in line:
        return [cell.strip(" ") or cell for cell in line.split("\t") if cell]
    return [cell for cell in line.split(" ") if cell]


def _is_comment(line: str, cells: Sequence[str]) -> bool:
    """A row whose token is `#` has a tag, and a comment has none."""
    return bool(_KEYED_COMMENT.match(line)) or (line.startswith(("# ", "#\t")) and not any(map(is_tag, cells[1:])))
