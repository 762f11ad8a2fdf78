"""brat's standoff files: each document's text in `NAME.txt`, and its annotations in `NAME.ann` beside it."""

import logging
import re
from pathlib import Path

from sinai_spans.corpus.formats.standoff import Mention, document_post, fitting_text
from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.streams import read_text
from sinai_spans.spans import LabelledSpan, Post

log = logging.getLogger(__name__)
_SPAN_LINE = re.compile(r"T\S*\t(\S+) ([0-9]{1,12} [0-9]{1,12}(?:;[0-9]{1,12} [0-9]{1,12})*)(?:\t(.*))?")
_OTHER_LINE = re.compile(r"(?:[REAMN#][0-9]\S*|\*|#)\s")  # relations, events, attributes, links and notes


def files(path: Path) -> list[Path]:
    """Each document's two files, for a folder of them at any depth, or for either file of one document."""
    return [file for annotations in _annotation_files(path) for file in (annotations, annotations.with_suffix(".txt"))]


def _annotation_files(path: Path) -> list[Path]:
    if path.is_dir():
        return _visible(path, "*.ann")
    if path.suffix in (".ann", ".txt") and path.with_suffix(".ann").is_file():
        return [path.with_suffix(".ann")]
    return []


def _visible(folder: Path, pattern: str) -> list[Path]:
    found = sorted(file for file in folder.rglob(pattern) if file.is_file())
    return [file for file in found if not any(part.startswith(".") for part in file.relative_to(folder).parts)]


def read(path: Path) -> list[Post]:
    """Read each document as one post. A span in several pieces gives a span for each piece.

    Raises:
        InputError: A text is missing, a line is not brat's, or a span does not hold the text that it quotes.
    """
    folder = path if path.is_dir() else path.parent
    posts = []
    in_pieces = 0
    for file in _annotation_files(path):
        mentions = _read_mentions(file)
        text = fitting_text(_readings(file.with_suffix(".txt")), mentions, "Use the text as it was annotated.")
        spans = [piece for mention in mentions for piece in mention.pieces]
        name = file.relative_to(folder).with_suffix("").as_posix()
        posts.append(document_post(text, spans, name, str(file)))
        in_pieces += sum(len(mention.pieces) > 1 for mention in mentions)
    if in_pieces:
        log.info("%s: %d span(s) are in several pieces. Each piece is read as a span.", path, in_pieces)
    texts = _visible(path, "*.txt") if path.is_dir() else []
    unannotated = [file for file in texts if not file.with_suffix(".ann").exists()]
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
            raise InputError(
                f"{where}: {excerpt(line)} is not one of brat's lines. Write a span as T1<TAB>PER 0 4<TAB>Mira."
            )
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
