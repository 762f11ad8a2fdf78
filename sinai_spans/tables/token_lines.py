"""A column file as a table with a row for each sentence, which keeps the sentence's lines as they were typed."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, groupby, islice, tee

from conllu.parser import parse_comment_line

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.limits import MAX_POST
from sinai_spans.io.streams import TextStream
from sinai_spans.spans import Neighbours, TokenizedText
from sinai_spans.tables.rows import Request, Row, Shape, Table
from sinai_spans.tables.token_layout import DOCUMENT_START, VERSION_LINE, Layout, is_header
from sinai_spans.tables.token_words import TokenLine, place_words

FORMAT_VERSION = 1  # of our own files with offsets
SAMPLE_LINES = 1000  # that show a file's layout
NEIGHBOURS = 5  # the sentences on each side that a sentence of a document knows
ADDED_HEADING = "predicted"


@dataclass(frozen=True, slots=True, kw_only=True)
class SentenceRow(Row):
    """A sentence of a column file. Its only cell is its `text`."""

    layout: Layout
    token_lines: Sequence[TokenLine]
    typed: Mapping[int, str] = field(hash=False)  # its lines by number, and any before the next sentence
    notes: Mapping[str, str] = field(hash=False)  # its comments of the form `# key = value`
    document: str  # the name or number of the document that it is in, if the file marks any
    neighbours: Neighbours = field(default_factory=Neighbours)

    def text_for_model(self) -> str:
        """The text with the file's tokens. A file with offsets gives its text back, which is split as any other is."""
        if self.layout.kind == "offsets":
            return str(self.cells["text"])
        tokens = dict.fromkeys((line.word.start, line.word.end) for line in self.token_lines if line.word)
        return TokenizedText.of(self.cells["text"], tokens, self.neighbours)

    def with_column(self, tags: Mapping[int, str]) -> str:
        """The sentence's lines with one more column, given the tag for each token's line by the line's number."""
        pieces = []
        for number, line in self.typed.items():
            cells = self.layout.cells(line)
            if number in tags:
                pieces.append(_with_cell(line, tags[number]))
            elif cells and cells[0].startswith(DOCUMENT_START):
                pieces.append(_with_cell(line, "O"))
            elif is_header(cells) and not line.startswith("#"):
                pieces.append(_with_cell(line, ADDED_HEADING))
            else:
                pieces.append(line)
        return "".join(pieces)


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
    layout = Layout.of(sample)
    for number, block in enumerate(_blocks(chain(sample, remaining), layout, source), 1):
        text, token_lines = place_words(block.token_lines, layout, block.notes.get("text"), source)
        yield SentenceRow(
            number,
            token_lines[0].number,
            {"text": text},
            sum(map(len, block.typed.values())),
            layout=layout,
            token_lines=token_lines,
            typed=block.typed,
            notes=block.notes,
            document=block.document,
        )


@dataclass
class _Block:
    """The lines from one sentence's first token up to the next one's. The first block also has the file's opening."""

    typed: dict[int, str] = field(default_factory=dict)
    token_lines: list[TokenLine] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    document: str = ""
    length: int = 0  # of the text, in characters


def _blocks(lines: Iterable[str], layout: Layout, source: str) -> Iterator[_Block]:
    block = _Block()
    notes: dict[str, str] = {}  # for the next sentence
    document = ""
    document_numbers = map(str, count(1))
    is_in_sentence = False
    for number, line in enumerate(lines, 1):
        cells = layout.cells(line)
        if not cells:
            is_in_sentence = False
        elif cells[0].startswith(DOCUMENT_START) and layout.kind != "offsets":
            is_in_sentence = False
            document = next(document_numbers)
        elif not is_in_sentence and layout.is_comment(line):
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
                    block = _Block()
                block.notes = notes
                block.document = document
                notes = {}
                is_in_sentence = True
            _add_token(block, TokenLine(number, cells), layout, source)
        block.typed[number] = line
    if block.token_lines:
        yield block


def _add_token(block: _Block, line: TokenLine, layout: Layout, source: str) -> None:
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
