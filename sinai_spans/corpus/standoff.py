"""Documents whose spans are stored apart from the text, as offsets into it.

brat has each text in `NAME.txt`, and its annotations in `NAME.ann` beside it. PubTator has `ID|t|title` and
`ID|a|abstract` for each article, and then a line with tabs for each mention. Only spaCy can read its DocBin files,
which end in `.spacy`, so it is imported when one is met.
"""

import logging
import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sinai_spans.corpus.labelled import LabelledTable, fits_words, trimmed
from sinai_spans.errors import InputError, excerpt, first_line, require_extra
from sinai_spans.io.files import MAX_POST, read_bytes
from sinai_spans.io.text import read_text
from sinai_spans.spans import DEFAULT_LABEL, LabelledSpan, Post, rated_post
from sinai_spans.tables.columns import listing
from sinai_spans.tables.reading import PUBTATOR_TITLE
from sinai_spans.tables.rows import Table, look_ahead

if TYPE_CHECKING:
    from spacy.tokens import Doc


log = logging.getLogger(__name__)
_SPAN_LINE = re.compile(r"T\S*\t(\S+) ([0-9]{1,12} [0-9]{1,12}(?:;[0-9]{1,12} [0-9]{1,12})*)(?:\t(.*))?")
_OTHER_LINE = re.compile(r"(?:[REAMN#][0-9]\S*|\*|#)\s")  # relations, events, attributes, links and notes
_WORD = re.compile(r'[^\s"]+')
_LINE_BREAK = re.compile(r"[^\S\r\n]*[\r\n]\s*")

_GREEK_LETTER = re.compile("[\u03b1-\u03c9]")
_PASSAGE = re.compile(r"([^\s|]+)\|([ta])\|(.*)", re.DOTALL)
_MENTION = re.compile(r"(\S+)\t([0-9]{1,12})\t([0-9]{1,12})\t([^\t]*)\t([^\t]+)(?:\t.*)?")
_RELATION = re.compile(r"\S+\t[^\W\d][^\t]*\t.+")

SUFFIX = ".spacy"
SPAN_GROUP = "sc"  # where spaCy's span categorizer keeps spans, which may overlap


class Mention(NamedTuple):
    """A span in one or more pieces, with the text that its line quotes. `where` names that line."""

    where: str
    pieces: list[LabelledSpan]
    quoted: str | None

    def covered(self, text: str) -> str:
        return " ".join(text[piece.start : piece.end] for piece in self.pieces)

    def fits(self, text: str) -> bool:
        """Whether the text has the quoted words at these offsets. PubTator puts spaces for quotation marks."""
        if not all(piece.start <= piece.end <= len(text) for piece in self.pieces):
            return False
        return self.quoted is None or _WORD.findall(self.covered(text)) == _WORD.findall(self.quoted)

    def is_respelt(self, text: str) -> bool:
        """Whether the offsets hold whole words that are much like the quoted ones, as `IL-1β` is like `IL-1b`."""
        covered = self.covered(text).casefold()
        in_latin = _GREEK_LETTER.sub(lambda letter: unicodedata.name(letter[0]).split()[-1].lower(), covered)
        quoted = (self.quoted or "").casefold()
        likeness = max(SequenceMatcher(None, words[:200], quoted[:200]).ratio() for words in (covered, in_latin))
        return likeness >= 0.5 and fits_words(self.pieces, text)

    def error(self, text: str, advice: str) -> InputError:
        found = f"{excerpt(self.covered(text))}, not {excerpt(self.quoted or '')}"
        return InputError(f"{self.where}: at these offsets the text has {found}. {advice}")

    def spans(self, text: str) -> list[LabelledSpan]:
        """A span for each piece. brat also cuts a span at each line break, and those pieces are one span."""
        spans: list[LabelledSpan] = []
        for piece in self.pieces:
            if spans and _LINE_BREAK.fullmatch(text, spans[-1].end, piece.start):
                piece = piece._replace(start=spans.pop().start)
            spans.append(piece)
        return spans


def _best_reading(readings: Sequence[str], mentions: Sequence[Mention]) -> tuple[str, list[Mention]]:
    """The first reading of a document that the most of its mentions fit, and the mentions that do not."""
    misfits = [[mention for mention in mentions if not mention.fits(text)] for text in readings]
    return min(zip(readings, misfits, strict=True), key=lambda pair: len(pair[1]))


def _document_post(text: str, spans: Iterable[LabelledSpan], document: str, where: str) -> Post:
    """Make one post of a whole document, with all of its spans. Raises InputError if it is too long for one."""
    if len(text) > MAX_POST:
        raise InputError(f"{where}: its text has {len(text):,} characters, over the limit of {MAX_POST:,} for a post.")
    return rated_post(text, [trimmed(spans, text)], document=document)


def brat_files(path: Path) -> list[Path]:
    """Each document's two files, for a folder of them at any depth, or for either file of one document."""
    is_document = path.suffix in (".ann", ".txt") and path.with_suffix(".ann").is_file()
    documents = [path] if is_document else _visible(path, "*.ann")
    return [document.with_suffix(suffix) for document in documents for suffix in (".ann", ".txt")]


def _visible(folder: Path, pattern: str) -> list[Path]:
    found = sorted(file for file in folder.rglob(pattern) if file.is_file()) if folder.is_dir() else []
    return [file for file in found if not any(part.startswith(".") for part in file.relative_to(folder).parts)]


def read_brat(path: Path) -> list[Post]:
    """Read each document as one post. A span in several pieces gives a span for each piece.

    Raises:
        InputError: A text is missing, a line is not brat's, or a span does not hold the text that it quotes.
    """
    folder = path if path.is_dir() else path.parent
    posts = []
    in_pieces = 0
    for file in brat_files(path)[::2]:  # the .ann files
        mentions = _read_mentions(file)
        text, misfits = _best_reading(_readings(file.with_suffix(".txt")), mentions)
        if misfits:
            raise misfits[0].error(text, "Use the text as it was annotated.")
        spans = [span for mention in mentions for span in mention.spans(text)]
        name = file.relative_to(folder).with_suffix("").as_posix()
        posts.append(_document_post(text, spans, name, str(file)))
        in_pieces += sum(len(mention.spans(text)) > 1 for mention in mentions)
    if in_pieces:
        log.info("%s: %d span(s) are in several pieces. Each piece is read as a span.", path, in_pieces)
    unannotated = [file for file in _visible(path, "*.txt") if not file.with_suffix(".ann").exists()]
    if unannotated:
        log.warning("%s: left out %d text(s) with no .ann file, such as %s.", path, len(unannotated), unannotated[0])
    return posts


def _read_mentions(file: Path) -> list[Mention]:
    mentions = []
    for number, line in enumerate(re.split(r"\r\n|\r|\n", read_text(file)), 1):
        if not line.strip() or _OTHER_LINE.match(line):
            continue
        where = f"{file}, line {number}"
        match = _SPAN_LINE.fullmatch(line.rstrip())
        if match is None:
            advice = "Write a span as T1<TAB>PER 0 4<TAB>Mira."
            raise InputError(f"{where}: {excerpt(line)} is not one of brat's lines. {advice}")
        bounds = [piece.split() for piece in match[2].split(";")]
        pieces = [LabelledSpan(int(start), int(end), match[1]) for start, end in bounds]
        mentions.append(Mention(where, pieces, match[3]))
    return mentions


def _readings(file: Path) -> list[str]:
    """The texts that the offsets may count. Git and editors change line ends, and brat counts a byte order mark."""
    if not file.is_file():
        raise InputError(f"{file} is missing. brat keeps each document's text beside its .ann file.")
    saved = read_text(file)
    with_line_feeds = saved.replace("\r\n", "\n")
    readings = [saved, with_line_feeds, with_line_feeds.replace("\n", "\r\n")]
    if file.read_bytes().startswith("\ufeff".encode()):
        readings.append("\ufeff" + saved)
    return readings


class _Article(NamedTuple):
    id: str
    where: str
    passages: list[str]
    mentions: list[Mention]


def as_articles(table: Table) -> Table:
    """Give a file of lines that begins with a title as PubTator's posts. Any other table stays as it is."""
    first = look_ahead(table, lambda row: row.cells["text"].strip()) if table.form == "lines" else None
    if first is None or not PUBTATOR_TITLE.match(first.cells["text"]):
        return table
    return LabelledTable.of_posts(_read_pubtator(table), table.source).table


def _read_pubtator(table: Table) -> list[Post]:
    """Read each article as one post: its title, a space and its abstract. Relations are passed over.

    Raises:
        InputError: A line is not PubTator's, or a mention's offsets hold other words than it quotes.
    """
    articles: list[_Article] = []
    for row in table.good_rows():
        line = row.cells["text"]
        where = f"{table.source}, line {row.line}"
        passage = _PASSAGE.fullmatch(line)
        mention = _MENTION.fullmatch(line.rstrip())
        part = passage or mention
        if passage and passage[2] == "t":
            articles.append(_Article(passage[1], where, [passage[3]], []))
        elif part and part[1] != articles[-1].id:
            title = excerpt(articles[-1].id)
            raise InputError(f"{where}: this line of article {excerpt(part[1])} stands under the title of {title}.")
        elif passage:
            articles[-1].passages.append(passage[3])
        elif mention:
            span = LabelledSpan(int(mention[2]), int(mention[3]), mention[5].strip())
            articles[-1].mentions.append(Mention(where, [span], mention[4]))
        elif line.strip() and not _RELATION.fullmatch(line):
            raise InputError(
                f"{where}: {excerpt(line)} is not one of PubTator's lines. A mention has an id, a start, an end, its "
                "text and its label, with tabs between them."
            )
    posts = []
    respelt = []
    for article in articles:
        # The offsets may or may not count the spaces at the end of a title's line, so the quoted texts decide.
        readings = [" ".join(map(str.rstrip, article.passages)), " ".join(article.passages)]
        text, misfits = _best_reading(readings, article.mentions)
        for misfit in misfits:
            if not misfit.is_respelt(text):
                raise misfit.error(text, "Offsets count through the title, one space and the abstract.")
        respelt += misfits
        posts.append(_document_post(text, [each.pieces[0] for each in article.mentions], article.id, article.where))
    if respelt:
        message = "%s: this and %d more mention(s) spell their text otherwise than the article. The offsets count."
        log.warning(message, respelt[0].where, len(respelt) - 1)
    return posts


def docbin_files(path: Path) -> list[Path]:
    """The file itself, or those in a folder at any depth, as `spacy train` takes them."""
    return [path] if path.suffix.lower() == SUFFIX and not path.is_dir() else _visible(path, f"*{SUFFIX}")


def read_docbin(path: Path) -> list[Post]:
    """Read each `Doc` as one post, with its tokens, its entities and the spans of its group `sc`.

    Raises:
        InputError: spaCy is not installed, a file is damaged, or it is not clear which spans are the gold.
    """
    require_extra("spacy", "A DocBin file", "spacy")
    docs = [doc for file in docbin_files(path) for doc in _read_docs(file)]
    group = _span_group(docs, path)
    unannotated = sum(not doc.has_annotation("ENT_IOB") and group not in doc.spans for doc in docs)
    if docs and unannotated == len(docs):
        raise InputError(f'{path} has no entities in doc.ents, and no spans in doc.spans["{SPAN_GROUP}"].')
    if unannotated:
        log.warning("%s: %d document(s) have no annotation. They are read as having no span.", path, unannotated)
    posts = []
    for number, doc in enumerate(docs, 1):
        marked = [*doc.ents, *doc.spans.get(group, [])]
        spans = [LabelledSpan(span.start_char, span.end_char, span.label_ or DEFAULT_LABEL) for span in marked]
        tokens = tuple((token.idx, token.idx + len(token)) for token in doc if token.text.strip())
        posts.append(replace(_document_post(doc.text, spans, "", f"{path}, document {number}"), tokens=tokens))
    return posts


def _read_docs(file: Path) -> list["Doc"]:
    from spacy.tokens import DocBin
    from spacy.vocab import Vocab

    content = read_bytes(file)
    try:
        return list(DocBin().from_bytes(content).get_docs(Vocab()))
    except (ValueError, LookupError, TypeError, AssertionError, zlib.error) as error:
        raise InputError(f"{file} is damaged, or is not a DocBin of spaCy 3: {first_line(error)}.") from error


def _span_group(docs: Sequence["Doc"], path: Path) -> str:
    """The group `sc`. In a corpus that has neither it nor entities, the only group that there is."""
    groups = sorted({name for doc in docs for name, spans in doc.spans.items() if spans})
    others = [name for name in groups if name != SPAN_GROUP]
    if SPAN_GROUP in groups or any(doc.ents for doc in docs):
        if others:
            log.warning("%s: the groups of spans %s are not read.", path, listing(others))
        return SPAN_GROUP
    if len(others) > 1:
        raise InputError(f"{path} has the groups of spans {listing(others)}. Name the gold's group {SPAN_GROUP!r}.")
    return others[0] if others else SPAN_GROUP
