"""A column file as a table with a row for each sentence, which keeps the sentence's lines as they were typed."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice, tee

from conllu.parser import parse_comment_line

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.limits import MAX_POST
from sinai_spans.io.streams import TextStream
from sinai_spans.spans import Neighbours, TokenizedText
from sinai_spans.tables.rows import Request, Row, Shape, Table
from sinai_spans.tables.token_layout import DOCUMENT_START, VERSION_LINE, Layout, is_header
from sinai_spans.tables.token_words import TokenLine, place_words
from sinai_spans.text.splitters import Word

FORMAT_VERSION = 1  # of our own files with offsets
SAMPLE_LINES = 1000  # from which a file's layout is told
NEIGHBOURS = 5  # the sentences on each side that a sentence of a document knows
ADDED_HEADING = "predicted"


@dataclass(frozen=True, slots=True, kw_only=True)
class SentenceRow(Row):
    """A sentence of a column file. Its only cell is its `text`."""

    layout: Layout
    token_lines: Sequence[TokenLine]
    typed: Mapping[int, str] = field(hash=False)  # its lines by their numbers, with the blank lines and comments
    notes: Mapping[str, str] = field(hash=False)  # its comments of the form `# key = value`
    document: str  # the name or number of the document that it is in, if the file marks any
    neighbours: Neighbours = field(default_factory=Neighbours)

    @property
    def words(self) -> list[Word]:
        """The tokens, at their offsets in the text."""
        return list(dict.fromkeys(line.word for line in self.token_lines if line.word))

    def text_for_model(self) -> str:
        """The text with the file's tokens. A file with offsets gives its text back, which is split as any other is."""
        if self.layout.kind == "offsets":
            return str(self.cells["text"])
        return TokenizedText.of(self.cells["text"], ((word.start, word.end) for word in self.words), self.neighbours)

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
    reader = _SentenceReader(Layout.of(sample), source)
    # A sentence waits for the next, since the last one also holds the lines that follow it.
    waiting = None
    for number, line in enumerate(chain(sample, remaining), 1):
        finished = reader.add(number, line)
        if finished:
            if waiting:
                yield waiting
            waiting = finished
    last = reader.finish()
    if waiting:
        yield replace(waiting, typed={**waiting.typed, **reader.typed})
    if last:
        yield last


class _SentenceReader:
    """Takes a file's lines one at a time."""

    def __init__(self, layout: Layout, source: str) -> None:
        self._layout = layout
        self._source = source
        self._sentences = 0
        self._documents = 0
        self._document = ""
        self._begin_sentence()

    def _begin_sentence(self) -> None:
        self.typed: dict[int, str] = {}
        self._token_lines: list[TokenLine] = []
        self._notes: dict[str, str] = {}
        self._length = 0

    def add(self, number: int, line: str) -> SentenceRow | None:
        """Returns the sentence that this line ends, if it ends one."""
        cells = self._layout.cells(line)
        self.typed[number] = line
        if not cells:
            return self.finish()
        if cells[0].startswith(DOCUMENT_START) and self._layout.kind != "offsets":
            finished = self.finish()
            self._begin_document(None)
            return finished
        if self._token_lines:
            self._add_token(number, cells)
        elif self._layout.is_comment(line):
            self._add_comment(line)
        elif self._sentences or not is_header(cells):
            self._add_token(number, cells)
        return None

    def finish(self) -> SentenceRow | None:
        """Returns the sentence so far, if it has a token, and begins the next."""
        if not self._token_lines:
            return None
        text, token_lines = place_words(self._token_lines, self._layout, self._notes.get("text"), self._source)
        self._sentences += 1
        row = SentenceRow(
            self._sentences,
            token_lines[0].number,
            {"text": text},
            sum(map(len, self.typed.values())),
            layout=self._layout,
            token_lines=token_lines,
            typed=self.typed,
            notes=self._notes,
            document=self._document,
        )
        self._begin_sentence()
        return row

    def _begin_document(self, name: str | None) -> None:
        self._documents += 1
        self._document = name or str(self._documents)

    def _add_comment(self, line: str) -> None:
        for key, value in parse_comment_line(line):
            if key in ("newdoc", "newdoc id"):
                self._begin_document(value)
            elif value:
                self._notes[key] = value

    def _add_token(self, number: int, cells: list[str]) -> None:
        width = self._layout.width
        where = f"{self._source}, line {number}"
        if len(cells) == 1 and width > 1:
            raise InputError(
                f"{where}: {excerpt(cells[0])} is not a token and its tag, with a tab or a space between them."
            )
        if len(cells) != width:
            raise InputError(
                f"{where}: {excerpt(' '.join(cells))} has {len(cells)} columns, and other rows have {width}. "
                "Where a token holds a space, put tabs between the columns."
            )
        self._length += len(cells[self._layout.token_column]) + (self._layout.kind != "offsets")
        if self._length > MAX_POST:
            raise InputError(
                f"{where}: the post is longer than the limit of {MAX_POST:,} characters. "
                "Put a blank line between posts."
            )
        self._token_lines.append(TokenLine(number, cells))
