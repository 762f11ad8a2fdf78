"""A column file, which has a token on each line and a blank line between sentences, as a table.

Its first lines show its layout. Each row is a sentence: its text, its tokens' places, and its lines as they were typed.
"""

import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, count, groupby, islice, pairwise, tee
from typing import Literal, Self, TypeVar

from conllu.parser import parse_comment_line

from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import MAX_POST
from sinai_spans.io.text import HeldText, TextStream
from sinai_spans.spans import Neighbours, Post
from sinai_spans.tables.columns import TEXT_NAMES, fold_name
from sinai_spans.tables.rows import Request, Row, Shape, Table
from sinai_spans.text.tags import are_parts_of_speech, looks_prefixed
from sinai_spans.text.words import Word

FORMAT_VERSION = 1  # of our own files with offsets
NEIGHBOURS = 5  # the sentences on each side that a sentence of a document knows
SAMPLE_LINES = 1000  # that show a file's layout
MAX_GAP = 100_000
DOCUMENT_START = "-DOCSTART-"
EMPTY_POST = ("-EMPTY-", "0", "0")  # without a row, a post with no word would vanish and renumber the rest
_HEAD_COLUMN = 6  # of CoNLL-U
MISC_COLUMN = 9  # its last
_LAST_TOKEN_COLUMN = 3  # CoNLL-2012 has a document, a part and a number before its token

_VERSION_LINE = re.compile(r"# sinai-spans conll ([0-9]{1,9})\s*")
_WEBANNO_LINE = re.compile(r"#FORMAT=WebAnno|1-1\t0-[0-9]+\t")
_OFFSET = re.compile("[0-9]{1,12}")
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_TOKEN_NUMBER = re.compile(r"[0-9]{1,9}(?:[.-][0-9]{1,9})?")  # 3, an inserted 3.1, or 3-4 for one word that holds two
_KEYED_COMMENT = re.compile(r"# ?[\w.]+ ?= ")
_QUOTED_BY_SPREADSHEET = re.compile(r'"(?=.*[",;].*")(?:[^"]|"")++"')
_TOKEN_HEADINGS = frozenset({"token", "tokens", "word", "words", "form"})
_TAG_HEADINGS = frozenset({"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "pos", "upos", "gold"})
_TOO_LONG = f"the post is longer than the limit of {MAX_POST:,} characters. Put a blank line between posts."

Cells = list[str]


@dataclass(frozen=True)
class ColumnLayout:
    """What most of a file's lines agree on, so that a faulty line is reported as such. Columns count from 0.

    `kind` is `offsets` for our own files, in which a start and an end follow the token, and `treebank` for CoNLL-U.
    """

    kind: Literal["plain", "offsets", "treebank"]
    width: int
    token_column: int
    last_cells: frozenset[str]  # the values that the last column is known to take
    has_tabs: bool = False
    has_tags_first: bool = False  # as in the MIT corpora of restaurants and movies
    has_bare_quotes: bool = False  # which a spreadsheet would have doubled

    @classmethod
    def of(cls, lines: Sequence[str]) -> Self:
        """Find the layout from the lines with which a file begins."""
        sentences = _sample(lines)
        rows = [cells for sentence in sentences for cells in sentence]
        if not rows:
            return cls("plain", 1, 0, frozenset())
        width = Counter(map(len, rows)).most_common(1)[0][0]
        tabbed = [split_cells(line) for line in lines if "\t" in line.strip() and not line.startswith("#")]
        has_tabs = 2 * len(tabbed) > len(rows)
        last_cells = frozenset(cells[-1] for cells in (tabbed if has_tabs else rows) if len(cells) == width)
        if _has_offsets(rows[0]):
            return cls("offsets", len(rows[0]), 0, last_cells)
        sentences = [[cells for cells in sentence if len(cells) == width] for sentence in sentences]
        if _is_treebank([cells for cells in rows if len(cells) == width]):
            return cls("treebank", width, 1, last_cells)
        has_tags_first = _has_tags_first(rows)
        token_column = 1 if has_tags_first else _token_column(sentences, width)
        has_bare_quotes = any('"' in cell and cell.count('"') % 2 for cells in rows for cell in cells)
        return cls("plain", width, token_column, last_cells, has_tabs, has_tags_first, has_bare_quotes)

    @property
    def tag_columns(self) -> list[int]:
        """The columns that could hold tags."""
        later = range(self.token_column + 1 if self.kind == "plain" else 3, self.width)
        return [0, *later] if self.has_tags_first else list(later)

    def cells(self, line: str) -> Cells:
        """A line's cells. A token that is only white space is an empty cell."""
        cells = split_cells(line)
        if not cells or self.kind == "treebank":
            return cells
        if "\t" in line and len(cells) >= self.width:
            return list(map(_unquoted, cells)) if self.has_tabs and not self.has_bare_quotes else cells
        if self.kind == "plain" and len(cells) == self.width - 1 and self._is_tag(cells[-1]):
            typed_cells = re.split("\t" if self.has_tabs else "[ \t]", line)
            if typed_cells[self.token_column : self.token_column + 1] == [""]:
                return [*cells[: self.token_column], "", *cells[self.token_column :]]
        # In a file with tabs, spaces separate the cells only of a line that then ends in a known tag.
        spaced = split_cells(line.replace("\t", " ")) if "\t" in line else cells
        if self.has_tabs and not self._is_tag(spaced[-1]):
            return cells if "\t" in line else [line.strip(" \r\n")]
        return spaced if len(spaced) == self.width else cells

    def _is_tag(self, cell: str) -> bool:
        return cell in self.last_cells or is_plain_tag(cell)

    def is_comment(self, line: str, where: str) -> bool:
        """Whether a line above a sentence is a comment, and not a row whose token begins with `#`.

        Raises:
            InputError: It could be either. The message begins with `where`.
        """
        if not line.startswith("#"):
            return False
        cells = split_cells(line)
        if self.kind == "offsets":
            return not _has_offsets(cells)
        if _KEYED_COMMENT.match(line):
            return True
        if self.token_column > 0:
            return cells[0] == "#" or len(cells) != self.width or not is_plain_tag(cells[-1])
        if len(cells) != self.width:
            is_hashtag_without_tag = len(cells) == 1 and cells[0][1:].isalnum()
            return not is_hashtag_without_tag
        tag = cells[-1]
        if "\t" in line or self.width == 1 or self._is_tag(tag):
            return False
        if self.has_tabs:
            return True
        if cells[0] != "#" or tag.isupper() or tag == "#":
            return False
        if any(known.islower() and not is_plain_tag(known) for known in self.last_cells):
            raise InputError(f"{where}: it could be a comment, or the token # and its tag. Put tabs between columns.")
        return True


def _unquoted(cell: str) -> str:
    """A spreadsheet puts quotes round a cell that holds a quote or a comma."""
    return cell[1:-1].replace('""', '"') if _QUOTED_BY_SPREADSHEET.fullmatch(cell) else cell


def split_cells(line: str) -> Cells:
    """Only tabs and plain spaces separate columns, since a no-break space can be a token."""
    line = line.rstrip(" \t\r\n")
    if "\t" in line:
        return [cell.strip(" ") or cell for cell in line.split("\t") if cell]
    return [cell for cell in line.split(" ") if cell]


def is_header(cells: Cells) -> bool:
    """Whether a file's first row names its columns."""
    names = set(map(fold_name, cells))
    return bool(names & _TOKEN_HEADINGS) and bool(names & _TAG_HEADINGS)


def is_plain_tag(cell: str) -> bool:
    """Whether a cell is `O`, or has a prefix and a label."""
    return cell == "O" or (len(cell) > 2 and looks_prefixed(cell))


def looks_like_column_file(head: str) -> bool:
    """Whether a text begins as a column file does: with a word in each cell, and a column of tags or sentences."""
    lines = re.split(r"\r\n|\r|\n", head)[:SAMPLE_LINES]
    layout = ColumnLayout.of(lines)
    if layout.kind == "treebank" or _VERSION_LINE.fullmatch(lines[0]) or _WEBANNO_LINE.match(lines[0]):
        return True
    sentences = _sample(lines)
    rows = [cells for sentence in sentences for cells in sentence]
    if layout.kind == "offsets":
        return is_plain_tag(rows[0][-1]) or "\t" in head
    fitting = [cells for cells in rows if len(cells) == layout.width and not any(" " in cell for cell in cells)]
    if len(rows) < 2 or 2 * len(fitting) < len(rows):
        return False
    if not TEXT_NAMES.isdisjoint(map(fold_name, rows[0])) and not any(map(is_plain_tag, rows[0])):
        return False
    if layout.has_tabs and sum(len(sentence) > 1 for sentence in sentences) > 1:
        return True
    return any(_are_tags([cells[index] for cells in fitting]) for index in layout.tag_columns)


def _are_tags(column: Sequence[str]) -> bool:
    is_mostly_prefixed = 2 * sum(map(is_plain_tag, column)) > len(column)
    return is_mostly_prefixed or 5 * column.count("O") >= len(column) or are_parts_of_speech(column)


def _sample(lines: Iterable[str]) -> list[list[Cells]]:
    """Each sentence's rows. Those that could be comments are left out, unless there are no others."""
    sentences: list[list[Cells]] = [[]]
    hashed = []
    for line in lines:
        cells = split_cells(line)
        is_first = sentences == [[]]
        if not cells or (cells[0].startswith(DOCUMENT_START) and not _has_offsets(cells)):
            if sentences[-1]:
                sentences.append([])
        elif line.startswith("#") and not sentences[-1] and not _has_offsets(cells):
            hashed.append(cells)
        elif not (is_first and is_header(cells)):
            sentences[-1].append(cells)
    found = [sentence for sentence in sentences if sentence]
    return found or [[cells for cells in hashed if len(cells) > 1 and is_plain_tag(cells[-1])]]


def _has_offsets(cells: Cells) -> bool:
    if len(cells) < 4 or not (_OFFSET.fullmatch(cells[1]) and _OFFSET.fullmatch(cells[2])):
        return False
    fits_token = int(cells[2]) - int(cells[1]) == len(cells[0])
    return all(map(is_plain_tag, cells[3:])) or fits_token or (len(cells) == 4 and looks_prefixed(cells[3]))


def _has_tags_first(rows: Sequence[Cells]) -> bool:
    pairs = [cells[:2] for cells in rows if len(cells) > 1]
    if not all(is_plain_tag(first) for first, _ in pairs) or not any(first.startswith("B-") for first, _ in pairs):
        return False
    return 2 * sum(is_plain_tag(second) for _, second in pairs) < len(pairs)


def _is_treebank(rows: Sequence[Cells]) -> bool:
    """CoNLL-U has ten columns. `detect` adds its tags after them."""
    if len(rows[0]) <= MISC_COLUMN or not any("_" in cells for cells in rows):
        return False
    fitting = 0
    for cells in rows:
        has_head = cells[_HEAD_COLUMN] == "_" or cells[_HEAD_COLUMN].isdecimal()
        has_only_tags_after = all(cell == "_" or is_plain_tag(cell) for cell in cells[MISC_COLUMN + 1 :])
        fitting += bool(_TOKEN_NUMBER.fullmatch(cells[0])) and has_head and has_only_tags_after
    return 2 * fitting > len(rows)


def _token_column(sentences: Sequence[Sequence[Cells]], width: int) -> int:
    """The first column, unless the tokens are numbered. Only a name or number of the sentence may precede a number."""
    token_column = 0
    for index in range(min(width - 1, _LAST_TOKEN_COLUMN)):
        column = [[cells[index] for cells in sentence] for sentence in sentences if sentence]
        following = [cells[index + 1] for sentence in sentences for cells in sentence]
        if _numbers_tokens([cell for sentence in column for cell in sentence], following):
            token_column = index + 1
        elif any(len(set(sentence)) > 1 for sentence in column) or all(len(sentence) == 1 for sentence in column):
            break
    return token_column


def _numbers_tokens(cells: Sequence[str], following: Sequence[str]) -> bool:
    """Whether a column counts the tokens, which are `following`. Tags follow tokens that happen to be numbers."""
    numbered = [index for index, cell in enumerate(cells) if cell[:1].isdecimal()]
    numbers = [list(map(int, re.findall(r"\d{1,9}", cells[index]))) for index in numbered]
    if 2 * len(numbers) <= len(cells) or 2 * sum(map(is_plain_tag, following)) > len(following):
        return False
    commonest, uses = Counter(following[index] for index in numbered).most_common(1)[0]
    share_one_tag = 2 * uses > max(len(numbers), 2) and commonest.isupper()
    if share_one_tag or (len(numbers) < len(cells) and are_parts_of_speech(following)):
        return False
    steps = sum(later[0] == earlier[0] + 1 or later[-1] == earlier[-1] + 1 for earlier, later in pairwise(numbers))
    return numbers[0][-1] in (0, 1) or 3 * steps >= len(numbers)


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
                line = _with_cell(line, "predicted")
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
    version = _VERSION_LINE.fullmatch(sample[0]) if sample else None
    if version and int(version[1]) > FORMAT_VERSION:
        raise InputError(f"{source} is in CoNLL format {version[1]}, newer than this one. Upgrade sinai-spans.")
    if any(map(_WEBANNO_LINE.match, sample)):
        raise InputError(f"{source} is WebAnno TSV, which is not read. Export it as CoNLL 2002 or CoNLL-U.")
    layout = ColumnLayout.of(sample)
    typed = HeldText(source)
    row = None  # the last sentence that has begun
    notes: dict[str, str] = {}  # for the next one
    document = ""
    document_numbers = map(str, count(1))
    is_in_sentence = False
    for number, line in enumerate(chain(sample, remaining), 1):
        cells = layout.cells(line) if line.strip(" \t\r\n") else []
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
        if not (_OFFSET.fullmatch(start) and _OFFSET.fullmatch(end)):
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
