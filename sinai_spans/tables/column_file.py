"""A column file as a table. Each row is a sentence: its text, its tokens' places, and its lines as they were typed."""

import io
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, count, groupby, islice, tee
from typing import TypeVar

from conllu.parser import parse_comment_line

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import MAX_POST
from sinai_spans.io.text import HeldText, TextStream
from sinai_spans.spans import Neighbours, Post
from sinai_spans.tables import column_layout
from sinai_spans.tables.column_layout import DOCUMENT_START, OFFSET, SAMPLE_LINES, ColumnLayout, is_header
from sinai_spans.tables.rows import Request, Row, Shape, Table
from sinai_spans.text.words import Word

FORMAT_VERSION = 1  # of our own files with offsets
NEIGHBOURS = 5  # the sentences on each side that a sentence of a document knows
ADDED_HEADING = "predicted"

EMPTY_POST = ("-EMPTY-", "0", "0")  # without a row, a post with no word would vanish and renumber the rest
MAX_GAP = 100_000
MISC_COLUMN = 9  # of CoNLL-U
_TOO_LONG = f"the post is longer than the limit of {MAX_POST:,} characters. Put a blank line between posts."
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")


@dataclass(slots=True)
class TokenLine:
    """A line of a column file, and the token of the text that its tags are about.

    A written word that holds several, as the Spanish `al` holds `a` and `el`, has a line of its own with no `word`,
    and then the lines of its `parts`. The line of a word that the text leaves out has no `word` either.
    """

    number: int
    cells: list[str]
    word: Word | None = None
    parts: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class SentenceRow(Row):
    """A sentence of a column file. Its only cell is its `text`.

    `raw` has its lines and any before the next sentence. The first sentence's also has the file's opening.
    """

    layout: ColumnLayout
    token_lines: list[TokenLine]
    notes: Mapping[str, str] = field(hash=False)  # its comments of the form `# key = value`
    document: str  # the name or number of the document that it is in, if the file marks any
    neighbours: Neighbours = field(default_factory=Neighbours)

    @property
    def text(self) -> str:
        return str(self.cells["text"])

    @property
    def tokens(self) -> tuple[tuple[int, int], ...]:
        return tuple(dict.fromkeys((line.word.start, line.word.end) for line in self.token_lines if line.word))

    def with_column(self, tags: Mapping[int, str]) -> str:
        """The sentence's lines with one more column, given the tag for each token's line by the line's number."""
        written = io.StringIO(newline="")
        for number, line in enumerate(io.StringIO(self.raw, newline=""), self.line if self.number > 1 else 1):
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


Sentence = TypeVar("Sentence", SentenceRow, Post)


def read(stream: TextStream, request: Request) -> Table:
    """Read a column file in any layout, CoNLL-U included."""
    rows = with_neighbours(sentences(stream.checked_lines(), stream.source))
    return Table(stream.source, "conll", Shape({"text": "text"}), rows)


def with_neighbours(in_order: Iterable[Sentence]) -> Iterator[Sentence]:
    """Give each sentence of a document those around it, reading no further ahead than that takes."""
    for document, of_document in groupby(in_order, lambda sentence: sentence.document):
        if not document:
            yield from of_document
            continue
        current, ahead = tee(of_document)
        texts = (sentence.text for sentence in ahead)
        before: deque[str] = deque(maxlen=NEIGHBOURS)
        coming = deque(islice(texts, NEIGHBOURS))
        for sentence in current:
            coming.extend(islice(texts, 1))
            text = coming.popleft()
            yield replace(sentence, neighbours=Neighbours(tuple(before), tuple(coming)))
            before.append(text)


def sentences(lines: Iterable[str], source: str) -> Iterator[SentenceRow]:
    """Gather a column file's lines into sentences.

    Raises:
        InputError: A line does not fit the file's layout, or a sentence is longer than a post may be.
    """
    remaining = iter(lines)
    sample = list(islice(remaining, SAMPLE_LINES))
    version = column_layout.VERSION_LINE.fullmatch(sample[0]) if sample else None
    if version and int(version[1]) > FORMAT_VERSION:
        raise InputError(f"{source} is in CoNLL format {version[1]}, newer than this one. Upgrade sinai-spans.")
    if any(map(column_layout.WEBANNO_LINE.match, sample)):
        raise InputError(f"{source} is WebAnno TSV, which is not read. Export it as CoNLL 2002 or CoNLL-U.")
    layout = ColumnLayout.of(sample)
    typed = HeldText(source)
    row = None  # the last sentence that has begun
    notes: dict[str, str] = {}  # for the next one
    document = ""
    document_numbers = map(str, count(1))
    is_in_sentence = False
    for number, line in enumerate(chain(sample, remaining), 1):
        cells = layout.cells(line)
        if not cells:
            is_in_sentence = False
        elif cells[0].startswith(DOCUMENT_START) and layout.kind != "offsets":
            is_in_sentence = False
            document = next(document_numbers)
        elif not is_in_sentence and layout.is_comment(line, f"{source}, line {number}"):
            for key, value in parse_comment_line(line):
                if key in ("newdoc", "newdoc id"):
                    document_number = next(document_numbers)
                    document = value or document_number
                elif value:
                    notes[key] = value
        elif row or not is_header(cells):
            if row and not is_in_sentence:
                yield _with_text(row, typed.take(), source)
            if not (row and is_in_sentence):
                position = row.number + 1 if row else 1
                row = SentenceRow(position, number, {}, layout=layout, token_lines=[], notes=notes, document=document)
                notes = {}
                length = 0  # of the text, in characters
                is_in_sentence = True
            if len(cells) != layout.width:
                raise InputError(f"{source}, line {number}: {_misfit(cells, layout.width)}")
            length += len(cells[layout.token_column]) + (layout.kind != "offsets")
            if length > MAX_POST:
                raise InputError(f"{source}, line {number}: {_TOO_LONG}")
            row.token_lines.append(TokenLine(number, cells))
        typed.add(line)
    if row:
        yield _with_text(row, typed.take(), source)


def _misfit(cells: Sequence[str], width: int) -> str:
    line = excerpt(" ".join(cells))
    if len(cells) == 1:
        return f"{line} is not a token and its tag, with a tab or a space between them."
    advice = "Where a token holds a space, put tabs between the columns."
    return f"{line} has {len(cells)} columns, and other rows have {width}. {advice}"


def _with_text(row: SentenceRow, raw: str, source: str) -> SentenceRow:
    """Finish a sentence, whose lines get their words."""
    text = _place_at_offsets(row.token_lines, source) if row.layout.kind == "offsets" else _place_words(row)
    return replace(row, cells={"text": text}, size=len(raw), raw=raw)


def _place_words(row: SentenceRow) -> str:
    """Give each line its word, and give the text. In CoNLL-U, that is the comment `text` if the tokens spell it."""
    column = row.layout.token_column
    is_treebank = row.layout.kind == "treebank"
    written = []  # each word of the text: its line, and the lines that tag it
    lines = iter(enumerate(row.token_lines))
    for position, line in lines:
        line.parts = _count_parts(row.token_lines, position, column - 1) if column else 0
        tagging = [part for _, part in islice(lines, line.parts)] if line.parts else [line]
        if line.cells[column].strip(" ") and not (is_treebank and "." in line.cells[0]):
            written.append((line, tagging))
    spellings = [line.cells[column] for line, _ in written]
    text = row.notes.get("text", "") if is_treebank else ""
    starts = _starts_in(text, spellings) if text else None
    if starts is None:
        are_glued = [is_treebank and "SpaceAfter=No" in line.cells[MISC_COLUMN].split("|") for line, _ in written[:-1]]
        pieces = [word if is_glued else word + " " for word, is_glued in zip(spellings, are_glued, strict=False)]
        text = "".join(pieces + spellings[-1:])
        starts = list(accumulate(map(len, pieces), initial=0))
    for (_, tagging), spelling, start in zip(written, spellings, starts, strict=False):
        # Parts that spell their word, as `do` and `n't` do, are tokens. Otherwise each stands for the whole word.
        are_tokens = "".join([part.cells[column] for part in tagging]) == spelling
        for part in tagging:
            token = part.cells[column] if are_tokens else spelling
            part.word = Word(token, start, start + len(token))
            start = part.word.end if are_tokens else start
    return text


def _count_parts(lines: Sequence[TokenLine], position: int, column: int) -> int:
    """A number such as `3-4` is a range only if the lines 3 and 4 follow it. Else it may be sentence 3, token 4."""
    match = _RANGE.fullmatch(lines[position].cells[column])
    if match is None:
        return 0
    wanted = range(int(match[1]), int(match[2]) + 1)
    following = [line.cells[column] for line in lines[position + 1 : position + 1 + len(wanted)]]
    return len(wanted) if len(following) == len(wanted) and following == list(map(str, wanted)) else 0


def _starts_in(text: str, spellings: Sequence[str]) -> list[int] | None:
    """Where each word begins in the text, or None if the words do not spell it."""
    starts = []
    position = 0
    for spelling in spellings:
        start = text.find(spelling, position)
        if start < 0 or text[position:start].strip():
            return None
        starts.append(start)
        position = start + len(spelling)
    return None if text[position:].strip() else starts


def _place_at_offsets(lines: Sequence[TokenLine], source: str) -> str:
    """Give each line of our own format its word, and give the text. Spaces stand for whatever lay between words."""
    text = ""
    for line in lines:
        spelling, start, end = line.cells[:3]
        if (spelling, start, end) == EMPTY_POST:
            continue
        where = f"{source}, line {line.number}"
        if not (OFFSET.fullmatch(start) and OFFSET.fullmatch(end)):
            raise InputError(f"{where}: {excerpt(spelling)} is not followed by its start and its end.")
        word = Word(spelling, int(start), int(end))
        if word.end - word.start != len(spelling):
            raise InputError(
                f"{where}: {excerpt(spelling)} has {len(spelling)} characters, but runs from {start} to {end}. "
                "The end is exclusive, and offsets count code points."
            )
        if word.start < len(text):
            raise InputError(f"{where}: the word starts before the last one ends. Put a blank line between posts.")
        if word.start > len(text) + MAX_GAP:
            raise InputError(f"{where}: the word starts over {MAX_GAP:,} characters after the last. Count by post.")
        if word.end > MAX_POST:
            raise InputError(f"{where}: {_TOO_LONG}")
        line.word = word
        text += " " * (word.start - len(text)) + spelling
    return text
