"""A sentence's text, and the place of each of its tokens there, from the lines of a column file."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from conllu.parser import parse_dict_value

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.limits import MAX_POST
from sinai_spans.tables.token_layout import OFFSET, Layout
from sinai_spans.text.splitters import Word

EMPTY_POST = ("-EMPTY-", "0", "0")  # without a row, a post with no word would vanish and renumber the rest
MAX_GAP = 100_000
MISC_COLUMN = 9  # of CoNLL-U

_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")


class TokenLine(NamedTuple):
    """A line of a column file, and the token of the text that its tags are about.

    A written word that holds several, as the Spanish `al` holds `a` and `el`, has a line of its own with no `word`,
    and then the lines of its `parts`. The line of a word that the text leaves out has no `word` either.
    """

    number: int
    cells: list[str]
    word: Word | None = None
    parts: int = 0


class _Written(NamedTuple):
    """A word as the text has it, and the positions of the lines that tag it."""

    spelling: str
    positions: range
    has_space_after: bool


def place_words(
    lines: Sequence[TokenLine], layout: Layout, stated_text: str | None, source: str
) -> tuple[str, list[TokenLine]]:
    """Give a sentence's text, and its lines with their words.

    Args:
        lines: The sentence's lines, each with the layout's number of cells.
        layout: The layout of their file.
        stated_text: What the comment `# text =` says. In CoNLL-U, it is the text if the tokens spell it.
        source: The file's name, for messages.

    Raises:
        InputError: The offsets in a file that has them do not fit its words.
    """
    if layout.kind == "offsets":
        placed = _at_given_offsets(lines, source)
        return _text_of([line.word for line in placed if line.word]), placed
    placed = list(lines)
    written = _written_words(placed, layout)
    text = stated_text if layout.kind == "treebank" else None
    starts = _starts_in(text, written) if text else None
    if text is None or starts is None:
        text, starts = _joined(written)
    for word, start in zip(written, starts, strict=True):
        parts = [placed[position].cells[layout.token_column] for position in word.positions]
        for position, part in zip(word.positions, _part_words(word.spelling, start, parts), strict=True):
            placed[position] = placed[position]._replace(word=part)
    return text, placed


def _text_of(words: Sequence[Word]) -> str:
    """The text that has these words at their offsets. Spaces stand for whatever lay between them."""
    ends = [0, *(word.end for word in words)]
    return "".join(" " * (word.start - end) + word.text for word, end in zip(words, ends, strict=False))


def _written_words(lines: list[TokenLine], layout: Layout) -> list[_Written]:
    """The words of the text. This also notes, in `lines`, which of them have parts."""
    is_treebank = layout.kind == "treebank"
    written = []
    position = 0
    while position < len(lines):
        cells = lines[position].cells
        parts = _count_parts(lines, position, layout)
        lines[position] = lines[position]._replace(parts=parts)
        positions = range(position + 1, position + 1 + parts) if parts else range(position, position + 1)
        is_left_out = is_treebank and "." in cells[0]
        if not is_left_out:
            misc = parse_dict_value(cells[MISC_COLUMN]) if is_treebank else None
            has_space_after = not misc or misc.get("SpaceAfter") != "No"
            written.append(_Written(cells[layout.token_column], positions, has_space_after))
        position = positions.stop
    return written


def _count_parts(lines: Sequence[TokenLine], position: int, layout: Layout) -> int:
    """A number such as `3-4` is a range only if the lines 3 and 4 follow it. Else it may be sentence 3, token 4."""
    if layout.token_column == 0:
        return 0
    column = layout.token_column - 1
    match = _RANGE.fullmatch(lines[position].cells[column])
    if match is None:
        return 0
    wanted = range(int(match[1]), int(match[2]) + 1)
    following = [line.cells[column] for line in lines[position + 1 : position + 1 + len(wanted)]]
    return len(wanted) if len(following) == len(wanted) and following == list(map(str, wanted)) else 0


def _starts_in(text: str, written: Sequence[_Written]) -> list[int] | None:
    """Where each word begins in the text, or None if the words do not spell it."""
    starts = []
    position = 0
    for word in written:
        while text[position : position + 1].isspace() and not text.startswith(word.spelling, position):
            position += 1
        if not text.startswith(word.spelling, position):
            return None
        starts.append(position)
        position += len(word.spelling)
    return None if text[position:].strip() else starts


def _joined(written: Sequence[_Written]) -> tuple[str, list[int]]:
    pieces = []
    starts = []
    position = 0
    for number, word in enumerate(written, 1):
        gap = " " if word.has_space_after and number < len(written) else ""
        pieces.append(word.spelling + gap)
        starts.append(position)
        position += len(pieces[-1])
    return "".join(pieces), starts


def _part_words(spelling: str, start: int, parts: Sequence[str]) -> list[Word]:
    """Parts that spell their word, as `do` and `n't` do, are tokens. Otherwise each stands for the whole word."""
    if "".join(parts) != spelling:
        return [Word(spelling, start, start + len(spelling))] * len(parts)
    words = []
    for part in parts:
        words.append(Word(part, start, start + len(part)))
        start += len(part)
    return words


def _at_given_offsets(lines: Sequence[TokenLine], source: str) -> list[TokenLine]:
    placed = []
    previous_end = 0
    for line in lines:
        if tuple(line.cells[:3]) == EMPTY_POST:
            placed.append(line)
            continue
        word = _given_word(line.cells, previous_end, f"{source}, line {line.number}")
        placed.append(line._replace(word=word))
        previous_end = word.end
    return placed


def _given_word(cells: Sequence[str], previous_end: int, where: str) -> Word:
    if not (OFFSET.fullmatch(cells[1]) and OFFSET.fullmatch(cells[2])):
        raise InputError(f"{where}: {excerpt(' '.join(cells))} does not begin with a word, its start and its end.")
    word = Word(cells[0], int(cells[1]), int(cells[2]))
    if word.end - word.start != len(word.text):
        raise InputError(
            f"{where}: {excerpt(word.text)} has {len(word.text)} characters, but runs from {word.start} to "
            f"{word.end}. The end is exclusive, and offsets count code points."
        )
    if word.start < previous_end:
        raise InputError(f"{where}: the word starts before the last one ends. Put a blank line between posts.")
    if word.start > previous_end + MAX_GAP:
        raise InputError(f"{where}: the word starts over {MAX_GAP:,} characters after the last. Count from each post.")
    if word.end > MAX_POST:
        raise InputError(f"{where}: the post is longer than the limit of {MAX_POST:,} characters.")
    return word
