"""The tags of a column file: which column holds them, and the spans that they mark.

`tables.token_lines` has already gathered the file's lines into sentences, and found their tokens.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import cast

from sinai_spans.corpus.formats.labelled import Corpus, LabelledTable, ReadOptions
from sinai_spans.corpus.formats.token_tags import TaggedSentence, tagged_posts
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import Post
from sinai_spans.tables.rows import Row
from sinai_spans.tables.token_layout import is_plain_tag
from sinai_spans.tables.token_lines import SentenceRow
from sinai_spans.text.tags import TagCodec, is_outside, looks_prefixed

NO_VALUE = "_"
Columns = dict[int, list[str]]  # under each column's number, from 1, its cell on every line of the file

_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]+)?")


class SeveralTagColumns(InputError):
    """A column file has several columns of tags, and none was chosen. `columns` holds their numbers, from 1."""

    columns: Sequence[int] = ()


def fits(table: LabelledTable) -> bool:
    """Whether a table was read from a column file."""
    return table.table.form == "conll"


def read(table: LabelledTable, options: ReadOptions) -> Corpus[Post]:
    """Read a post from each sentence. Its text is its tokens, joined by spaces."""
    columns = columns_of(table)
    return read_column(table, columns, choose_column(columns, options.tag_column, table.source))


def sentences_of(table: LabelledTable) -> list[SentenceRow]:
    """The rows of a table that `fits`."""
    return cast(list[SentenceRow], table.rows)


def columns_of(table: LabelledTable) -> Columns:
    """The columns that could hold tags."""
    sentences = sentences_of(table)
    layout = sentences[0].layout
    lines = [line for sentence in sentences for line in sentence.token_lines]
    return {index + 1: [line.cells[index] for line in lines] for index in layout.tag_columns}


def choose_column(
    columns: Columns, wanted: int | None, source: str, could_be_bare: Callable[[int], bool] = lambda number: True
) -> int:
    """Give the number of the column of tags that is to be read.

    Args:
        columns: The columns that could hold tags.
        wanted: The user's choice, from 1. A negative number counts back through the columns that hold tags.
        source: The file's name, for messages.
        could_be_bare: Whether a column may hold a label for every token, such as its part of speech. Those columns
            count only where none marks spans.

    Raises:
        SeveralTagColumns: There is more than one candidate, and none is `wanted`.
        InputError: There is no candidate, or no such column as the one that is `wanted`.
    """
    if not columns:
        raise InputError(f"{source} has tokens and no column of tags. Put each token's tag after it, on its line.")
    if wanted is not None and wanted > 0:
        if wanted not in columns:
            raise InputError(
                f"{source} has no tags in column {wanted}. --tag-column counts all columns from 1, and here takes "
                f"{_described(columns, list(columns))}."
            )
        return wanted
    candidates = [number for number, cells in columns.items() if _marks_spans(cells)]
    if not candidates:
        candidates = [number for number, cells in columns.items() if could_be_bare(number) and _has_labels(cells)]
    if len(candidates) < abs(wanted or 1):
        raise InputError(
            f"{source} has {len(candidates) or 'no'} column that plainly holds tags. Choose one with --tag-column N: "
            f"{_described(columns, list(columns))}."
        )
    if wanted is None and len(candidates) > 1:
        error = SeveralTagColumns(
            f"{source} has several columns of tags. Choose one with --tag-column N (tag_column in Python): "
            f"{_described(columns, candidates)}."
        )
        error.columns = candidates
        raise error
    return candidates[wanted or 0]


def _marks_spans(cells: Sequence[str]) -> bool:
    """Whether a column has prefixes, or leaves many tokens outside any span."""
    if 10 * cells.count("O") >= len(cells) and "O" in cells:
        return True
    marking = [cell for cell in cells if not is_outside(cell)]
    is_mostly_prefixed = 2 * sum(map(looks_prefixed, marking)) > len(marking)
    has_labels_or_pairs = any(map(is_plain_tag, marking)) or "B" in marking
    return is_mostly_prefixed and has_labels_or_pairs and TagCodec(set(cells)).has_prefixes


def _has_labels(cells: Sequence[str]) -> bool:
    """Numbers are scores or heads, unless they are only 0 and 1."""
    names = set(cells) - {NO_VALUE}
    return bool(names) and (names <= {"0", "1"} or not all(map(_NUMBER.fullmatch, names)))


def _described(columns: Columns, numbers: Sequence[int]) -> str:
    descriptions = []
    for number in numbers:
        names = sorted(dict.fromkeys(columns[number]), key=is_outside)
        descriptions.append(f"column {number} ({', '.join(excerpt(name, 20) for name in names[:3])})")
    return " or ".join(descriptions)


def read_column(table: LabelledTable, columns: Columns, chosen: int) -> Corpus[Post]:
    """Read the spans of the `chosen` column. The corpus's rows keep the other columns, the comments and documents."""
    sentences = sentences_of(table)
    remaining = iter(columns[chosen])
    tagged = [_tagged_sentence(sentence, remaining, table.source) for sentence in sentences]
    pairs = zip(tagged_posts(tagged), sentences, strict=True)
    posts = [replace(post, document=sentence.document, neighbours=sentence.neighbours) for post, sentence in pairs]
    rows: list[Row] = [replace(sentence, cells=_cells(sentence)) for sentence in sentences]
    names = {key: key for row in rows for key in row.cells}
    others = [f"column {number}" for number, cells in columns.items() if number != chosen and set(cells) != {NO_VALUE}]
    unread = [*others, *(name for name in names if name != "text")]
    return Corpus(posts, unread, LabelledTable(table.table, rows, names), rows)


def _cells(sentence: SentenceRow) -> dict[str, str]:
    document = {"document": sentence.document} if sentence.document else {}
    return {**sentence.notes, **document, **sentence.cells}


def _tagged_sentence(sentence: SentenceRow, remaining_tags: Iterator[str], source: str) -> TaggedSentence:
    """Where only the line of a written word has a tag, and not the lines of its parts, they take that tag."""
    tags = list(islice(remaining_tags, len(sentence.token_lines)))
    for position, line in enumerate(sentence.token_lines):
        parts = slice(position + 1, position + 1 + line.parts)
        if line.parts and set(tags[parts]) == {NO_VALUE}:
            continuing = re.sub("^B(?=[-_])", "I", tags[position])
            tags[parts] = [tags[position]] + [continuing] * (line.parts - 1)
    words = [line.word for line in sentence.token_lines if line.word]
    word_tags = [tag for line, tag in zip(sentence.token_lines, tags, strict=True) if line.word]
    places = [f"{source}, line {line.number}" for line in sentence.token_lines if line.word]
    return TaggedSentence(sentence.cells["text"], words, word_tags, places)
