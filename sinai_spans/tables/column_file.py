"""A column file as a table. Each row is a sentence: its text, its tokens' places, and its lines as they were typed."""

import io
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, groupby, islice, tee
from typing import NamedTuple

from conllu.parser import parse_comment_line, parse_dict_value

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import MAX_POST
from sinai_spans.io.text import HeldText, TextStream
from sinai_spans.spans import Neighbours
from sinai_spans.tables.column_layout import (
    DOCUMENT_START,
    OFFSET,
    SAMPLE_LINES,
    VERSION_LINE,
    WEBANNO_LINE,
    ColumnLayout,
    is_header,
)
from sinai_spans.tables.rows import Request, Row, Shape, Table
from sinai_spans.text.words import Word

FORMAT_VERSION = 1  # of our own files with offsets
NEIGHBOURS = 5  # the sentences on each side that a sentence of a document knows
ADDED_HEADING = "predicted"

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
    lines: Sequence[TokenLine], layout: ColumnLayout, stated_text: str | None, source: str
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


def _written_words(lines: list[TokenLine], layout: ColumnLayout) -> list[_Written]:
    """The words of the text. This also notes, in `lines`, which of them have parts."""
    is_treebank = layout.kind == "treebank"
    written = []
    position = 0
    while position < len(lines):
        cells = lines[position].cells
        parts = _count_parts(lines, position, layout)
        lines[position] = lines[position]._replace(parts=parts)
        positions = range(position + 1, position + 1 + parts) if parts else range(position, position + 1)
        is_left_out = (is_treebank and "." in cells[0]) or not cells[layout.token_column]
        if not is_left_out:
            misc = parse_dict_value(cells[MISC_COLUMN]) if is_treebank else None
            has_space_after = not misc or misc.get("SpaceAfter") != "No"
            written.append(_Written(cells[layout.token_column], positions, has_space_after))
        position = positions.stop
    return written


def _count_parts(lines: Sequence[TokenLine], position: int, layout: ColumnLayout) -> int:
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


@dataclass(frozen=True, slots=True, kw_only=True)
class SentenceRow(Row):
    """A sentence of a column file. Its only cell is its `text`."""

    layout: ColumnLayout
    token_lines: Sequence[TokenLine]
    first_line: int  # of `raw`, which has its lines and any before the next sentence
    notes: Mapping[str, str] = field(hash=False)  # its comments of the form `# key = value`
    document: str  # the name or number of the document that it is in, if the file marks any
    neighbours: Neighbours = field(default_factory=Neighbours)

    @property
    def tokens(self) -> tuple[tuple[int, int], ...]:
        return tuple(dict.fromkeys((line.word.start, line.word.end) for line in self.token_lines if line.word))

    def with_column(self, tags: Mapping[int, str]) -> str:
        """The sentence's lines with one more column, given the tag for each token's line by the line's number."""
        written = io.StringIO(newline="")
        for number, line in enumerate(io.StringIO(self.raw, newline=""), self.first_line):
            if number in tags:
                line = _with_cell(line, tags[number])
            elif line.lstrip(" \t").startswith(DOCUMENT_START):
                line = _with_cell(line, "O")
            elif number < self.line and is_header(self.layout.cells(line)) and not line.startswith("#"):
                line = _with_cell(line, ADDED_HEADING)
            written.write(line)
        return written.getvalue()


def _with_cell(line: str, cell: str) -> str:
    body = line.rstrip(" \t\r\n")
    ending = line[len(body) :].lstrip(" \t")
    separator = " " if " " in body and "\t" not in body else "\t"
    return body + separator + re.sub(f"[\t\r\n{separator}]", "_", cell) + ending


def read(stream: TextStream, request: Request) -> Table:
    """Read a column file in any layout, CoNLL-U included."""
    rows = sentences(stream.checked_lines(), stream.source)
    return Table(stream.source, "conll", Shape({"text": "text"}), _with_neighbours(rows))


def _with_neighbours(rows: Iterable[SentenceRow]) -> Iterator[SentenceRow]:
    """Give each sentence of a document those around it, reading no further ahead than that takes."""
    for document, of_document in groupby(rows, lambda row: row.document):
        if not document:
            yield from of_document
            continue
        current, ahead = tee(of_document)
        texts = (str(row.cells["text"]) for row in ahead)
        before: deque[str] = deque(maxlen=NEIGHBOURS)
        coming = deque(islice(texts, NEIGHBOURS))
        for row in current:
            coming.extend(islice(texts, 1))
            text = coming.popleft()
            yield replace(row, neighbours=Neighbours(tuple(before), tuple(coming)))
            before.append(text)


def sentences(lines: Iterable[str], source: str) -> Iterator[SentenceRow]:
    """Gather a column file's lines into sentences.

    Raises:
        InputError: A line does not fit the file's layout, or a sentence is longer than a post may be.
    """
    remaining = iter(lines)
    sample = list(islice(remaining, SAMPLE_LINES))
    version = VERSION_LINE.fullmatch(sample[0]) if sample else None
    if version and int(version[1]) > FORMAT_VERSION:
        raise InputError(f"{source} is in CoNLL format {version[1]}, newer than this one. Upgrade sinai-spans.")
    if any(map(WEBANNO_LINE.match, sample)):
        raise InputError(f"{source} is WebAnno TSV, which is not read. Export it as CoNLL 2002 or CoNLL-U.")
    layout = ColumnLayout.of(sample)
    for number, block in enumerate(_blocks(chain(sample, remaining), layout, source), 1):
        text, token_lines = place_words(block.token_lines, layout, block.notes.get("text"), source)
        raw = block.typed.take()
        yield SentenceRow(
            number,
            token_lines[0].number,
            {"text": text},
            len(raw),
            raw=raw,
            layout=layout,
            token_lines=token_lines,
            first_line=block.first_line,
            notes=block.notes,
            document=block.document,
        )


@dataclass
class _Block:
    """The lines from one sentence's first token up to the next one's. The first block also has the file's opening."""

    typed: HeldText
    first_line: int = 1
    token_lines: list[TokenLine] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    document: str = ""
    length: int = 0  # of the text, in characters


def _blocks(lines: Iterable[str], layout: ColumnLayout, source: str) -> Iterator[_Block]:
    block = _Block(HeldText(source))
    notes: dict[str, str] = {}  # for the next sentence
    document = ""
    document_numbers = map(str, count(1))
    is_in_sentence = False
    for number, line in enumerate(lines, 1):
        cells = layout.cells(line) if line.strip(" \t\r\n") else []
        if not cells:
            is_in_sentence = False
        elif cells[0].startswith(DOCUMENT_START) and layout.kind != "offsets":
            is_in_sentence = False
            document = next(document_numbers)
        elif not is_in_sentence and _is_comment(line, layout, f"{source}, line {number}"):
            for key, value in parse_comment_line(line):
                if key in ("newdoc", "newdoc id"):
                    document_number = next(document_numbers)
                    document = value or document_number
                elif value:
                    notes[key] = value
        elif block.token_lines or not is_header(cells):
            if not is_in_sentence:
                if block.token_lines:
                    yield block
                    block = _Block(HeldText(source), number)
                block.notes = notes
                block.document = document
                notes = {}
                is_in_sentence = True
            _add_token(block, TokenLine(number, cells), layout, source)
        block.typed.add(line)
    if block.token_lines:
        yield block


def _is_comment(line: str, layout: ColumnLayout, where: str) -> bool:
    try:
        return layout.is_comment(line)
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from None


def _add_token(block: _Block, line: TokenLine, layout: ColumnLayout, source: str) -> None:
    where = f"{source}, line {line.number}"
    if len(line.cells) != layout.width:
        problem = "is not a token and its tag, with a tab or a space between them."
        if len(line.cells) > 1:
            problem = (
                f"has {len(line.cells)} columns, and other rows have {layout.width}. "
                "Where a token holds a space, put tabs between the columns."
            )
        raise InputError(f"{where}: {excerpt(' '.join(line.cells))} {problem}")
    block.length += len(line.cells[layout.token_column]) + (layout.kind != "offsets")
    if block.length > MAX_POST:
        raise InputError(
            f"{where}: the post is longer than the limit of {MAX_POST:,} characters. Put a blank line between posts."
        )
    block.token_lines.append(line)
