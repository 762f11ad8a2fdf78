"""Our own column files: rows of `word<TAB>start<TAB>end<TAB>tag`, with a blank line between posts.

Version 1 has no header, so that other readers take it as it is. A later version announces itself in a first line,
`# sinai-spans conll VERSION`. Column files without offsets are parsed by `column_files`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import IO

from sinai_spans.corpus.formats import column_files
from sinai_spans.corpus.formats.token_tags import TaggedSentence, bio_tags, tagged_posts, text_of, tokens_of
from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.limits import MAX_POST
from sinai_spans.io.streams import TextStream
from sinai_spans.spans import DEFAULT_LABEL, LabelledSpan, Post, offsets_of, offsets_to_annotation
from sinai_spans.tables.rows import Marked, Request, Row, Shape, Table
from sinai_spans.tables.writing import text_writer
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.splitters import Word, is_blank
from sinai_spans.text.tags import TagScheme

FORMAT_VERSION = 1
EMPTY_POST = "-EMPTY-\t0\t0\tO"  # without a row, a post with no word would vanish and renumber the rest
MAX_GAP = 100_000

_VERSION_LINE = re.compile(r"# sinai-spans conll ([0-9]{1,9})\s*")
_ROW = re.compile(r"([^ \t]+)[ \t]+([0-9]{1,12})[ \t]+([0-9]{1,12})[ \t]+([^ \t]+)")
_ROW_WITH_SPACES = re.compile(r"([^\t]+)\t([0-9]{1,12})\t([0-9]{1,12})\t(O|[BI]-[^\t]+)")  # in its word or its label
_SEPARATORS = str.maketrans("\t\r\n", "   ")
_SCHEME, _ANALYZER = TagScheme(), Analyzer("regex")


@dataclass(frozen=True, slots=True)
class PostRow(Row):
    """A row that also holds its post's tokens and labels."""

    post: Post = field(kw_only=True)


def render(posts: Iterable[Post], *, labels: bool = False) -> str:
    """With `labels`, each span keeps its label and its edges. Without, every marked word is `Toxic`."""
    return "\n".join(render_post(post, labels=labels) for post in posts)


def render_post(post: Post, *, labels: bool = False) -> str:
    if labels:
        words = tokens_of(post, post.spans)
        tags = [re.sub(f"^(.)-{DEFAULT_LABEL}$", r"\1-Toxic", tag) for tag in bio_tags(post.spans, words)]
    else:
        words = _ANALYZER.words(post)
        tags = [_SCHEME.names[tag] for tag in _SCHEME.encode(_SCHEME.gold_spans(post, words), len(words))]
    rows = [_render_row(word, tag) for word, tag in zip(words, tags, strict=True) if not is_blank(word.text)]
    return "\n".join(rows or [EMPTY_POST]) + "\n"


def write(file: IO[bytes], source: str, posts: Iterable[Marked]) -> None:
    """Detections, in which each span keeps its label and its edges."""
    write_text = text_writer(file)
    for index, (_, _, detection) in enumerate(posts):
        spans = tuple(LabelledSpan(span.start, span.end, span.label) for span in detection.spans)
        rows = render_post(Post(detection.text, offsets_of(spans), (spans,)), labels=True)
        write_text("\n" + rows if index else rows)


def _render_row(word: Word, tag: str) -> str:
    """A corpus's own token may hold white space, which must not be taken for the end of a column or a row."""
    spaced = word.text.translate(_SEPARATORS)
    text = spaced.strip(" ")
    start = word.start + spaced.index(text)
    return f"{text}\t{start}\t{start + len(text)}\t{tag.translate(_SEPARATORS)}"


def begins_with_row(content: str) -> bool:
    """Whether a text begins as a column file does, with offsets or without."""
    return has_offsets(content) or column_files.is_column_file(content)


def has_offsets(content: str) -> bool:
    first = re.split("[\r\n]", content.lstrip(" \t\r\n"), maxsplit=1)[0].strip(" \t")
    return bool(_match_row(first) or _VERSION_LINE.fullmatch(first))


def _match_row(line: str) -> re.Match[str] | None:
    return _ROW.fullmatch(line) or _ROW_WITH_SPACES.fullmatch(line)


def read(stream: TextStream, request: Request) -> Table:
    if has_offsets(stream.head):
        posts = parse(stream.checked_lines(), stream.source)
    else:
        posts = column_files.parse(stream.checked_lines(), stream.source, request.tag_column)
    rows = (
        PostRow(number, 0, {"spans": sorted(post.offsets), "text": post.text}, len(post.text), post=post)
        for number, post in enumerate(posts, 1)
    )
    return Table(stream.source, "conll", Shape({"spans": "spans", "text": "text"}), rows)


def parse(lines: Iterable[str], source: str) -> list[Post]:
    """Read posts back. The file does not hold what lay between words, so spaces stand there."""
    sentences = []
    rows: list[tuple[Word, str, str]] = []
    for number, line in enumerate(chain(lines, [""]), 1):
        if number == 1 and (version := _VERSION_LINE.fullmatch(line)):
            if int(version[1]) > FORMAT_VERSION:
                raise InputError(f"{source} is in CoNLL format {version[1]}, newer than this one. Upgrade sinai-spans.")
        elif line := line.strip(" \t\r\n"):
            rows.append(_parse_row(line, f"{source}, line {number}", rows[-1][0].end if rows else 0))
        elif rows:
            words, tags, places = zip(*rows, strict=True)
            sentences.append(TaggedSentence(text_of(words), words, tags, places))
            rows = []
    return list(map(_without_tokens, tagged_posts(sentences)))


def _parse_row(line: str, where: str, previous_end: int) -> tuple[Word, str, str]:
    if not (row := _match_row(line)):
        raise InputError(f"{where}: {excerpt(line)} is not a row of four columns: word, start, end, tag.")
    word = Word("" if list(row.groups()) == EMPTY_POST.split() else row[1], int(row[2]), int(row[3]))
    if not column_files.is_tag(row[4]):
        raise InputError(f"{where}: unknown tag {excerpt(row[4])}. A tag is O, or a prefix and a label, as in B-PER.")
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
    return word, re.sub(f"(?i)(?<=^.-){DEFAULT_LABEL}$", DEFAULT_LABEL, row[4]), where


def _without_tokens(post: Post) -> Post:
    """The offsets give the text back, so a model splits it as it will split any other, and the tokens are not kept."""
    offsets_say_all = post.raters == (offsets_to_annotation(post.offsets),)
    return Post(post.text, post.offsets, () if offsets_say_all else post.raters)
