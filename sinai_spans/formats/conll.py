"""Rows of `word<TAB>start<TAB>end<TAB>tag`, with a blank line between posts.

Version 1 has no header, so that other readers take it as it is. A later version announces itself in a first line,
`# sinai-spans conll VERSION`.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from sinai_spans.errors import InputError, excerpt
from sinai_spans.formats.rows import Row, Shape, Table
from sinai_spans.io.limits import MAX_POST
from sinai_spans.io.streams import TextStream
from sinai_spans.spans import Post, offsets_of
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.splitters import Word
from sinai_spans.text.tags import TagScheme, word_spans_to_annotation

FORMAT_VERSION = 1
EMPTY_POST = "-EMPTY-\t0\t0\tO"  # without a row, a post with no word would vanish and renumber the rest
MAX_GAP = 100_000

_VERSION_LINE = re.compile(r"# sinai-spans conll ([0-9]{1,9})\s*")
_ROW = re.compile(r"([^ \t]+)[ \t]+([0-9]{1,12})[ \t]+([0-9]{1,12})[ \t]+([^ \t]+)")
_SCHEME, _ANALYZER = TagScheme(), Analyzer("regex")
_TAGS = {name.casefold(): tag for tag, name in enumerate(_SCHEME.names)}


def render(posts: Iterable[Post]) -> str:
    blocks = []
    for post in posts:
        words = _ANALYZER.words(post)
        tags = _SCHEME.encode(_SCHEME.gold_spans(post, words), len(words))
        rows = [
            f"{word.text}\t{word.start}\t{word.end}\t{_SCHEME.names[tag]}"
            for word, tag in zip(words, tags, strict=True)
        ]
        blocks.append("\n".join(rows or [EMPTY_POST]) + "\n")
    return "\n".join(blocks)


def begins_with_row(content: str) -> bool:
    first = content.lstrip().partition("\n")[0].strip()
    return bool(_ROW.fullmatch(first) or _VERSION_LINE.fullmatch(first))


def read(stream: TextStream) -> Table:
    rows = (
        Row(number, 0, {"spans": sorted(post.offsets), "text": post.text}, len(post.text))
        for number, post in enumerate(parse(stream.checked_lines(), stream.source), 1)
    )
    return Table(stream.source, "conll", Shape({"spans": "spans", "text": "text"}), rows)


def parse(lines: Iterable[str], source: str) -> Iterator[Post]:
    """Read posts back. The file does not hold what lay between words, so spaces stand there."""
    rows: list[tuple[Word, int]] = []
    for number, line in enumerate(chain(lines, [""]), 1):
        if number == 1 and (version := _VERSION_LINE.fullmatch(line)):
            if int(version[1]) > FORMAT_VERSION:
                raise InputError(f"{source} is in CoNLL format {version[1]}, newer than this one. Upgrade sinai-spans.")
        elif line := line.strip(" \t\r\n"):
            rows.append(_parse_row(line, f"{source}, line {number}", rows[-1][0].end if rows else 0))
        elif rows:
            yield _rows_to_post(rows)
            rows = []


def _parse_row(line: str, where: str, previous_end: int) -> tuple[Word, int]:
    row = _ROW.fullmatch(line)
    if not row:
        raise InputError(f"{where}: {excerpt(line)} is not a row of four columns: word, start, end, tag.")
    word = Word("" if list(row.groups()) == EMPTY_POST.split() else row[1], int(row[2]), int(row[3]))
    if row[4].casefold() not in _TAGS:
        raise InputError(f"{where}: unknown tag {excerpt(row[4])}. Use {', '.join(_SCHEME.names)}.")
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
    return word, _TAGS[row[4].casefold()]


def _rows_to_post(rows: list[tuple[Word, int]]) -> Post:
    words = [word for word, _ in rows]
    ends = [0, *(word.end for word in words)]
    text = "".join(" " * (word.start - end) + word.text for word, end in zip(words, ends, strict=False))
    spans = _SCHEME.decode([tag for _, tag in rows])
    return Post(text, offsets_of(word_spans_to_annotation(spans, words)))
