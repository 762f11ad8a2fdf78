"""Our own column files: rows of `word<TAB>start<TAB>end<TAB>tag`, with a blank line between posts.

Version 1 has no header, so that other readers take it as it is. A later version announces itself in a first line,
`# sinai-spans conll VERSION`.
"""

import logging
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO

from sinai_spans.corpus.formats import column_files
from sinai_spans.corpus.formats.labelled import Corpus, LabelledTable, ReadOptions, WriteOptions
from sinai_spans.corpus.formats.semeval_csv import lost_edges, lost_raters, named_labels
from sinai_spans.corpus.formats.token_tags import bio_tags, tokens_of
from sinai_spans.spans import DEFAULT_LABEL, Detection, LabelledSpan, Post, offsets_of, offsets_to_annotation
from sinai_spans.tables import token_lines
from sinai_spans.tables.columns import listing
from sinai_spans.tables.rows import Listing, Shape, Table
from sinai_spans.tables.token_lines import SentenceRow
from sinai_spans.tables.token_words import EMPTY_POST
from sinai_spans.tables.writing import text_writer
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.splitters import Word, is_blank
from sinai_spans.text.tags import TagScheme, WordSpan, overlapped_spans, spans_to_bio

log = logging.getLogger(__name__)
_SEPARATORS = str.maketrans("\t\r\n", "   ")
_SCHEME = TagScheme()
_ANALYZER = Analyzer("regex")


def fits(table: LabelledTable) -> bool:
    """Whether a table was read from a column file with offsets."""
    return column_files.fits(table) and column_files.sentences_of(table)[0].layout.kind == "offsets"


def read(table: LabelledTable, options: ReadOptions) -> Corpus[Post]:
    """Read posts back. The file does not hold what lay between words, so spaces stand there."""
    corpus = column_files.read(table, options)
    return replace(corpus, posts=list(map(_as_exported, corpus.posts)))


def parse(lines: Iterable[str], source: str) -> list[Post]:
    """Read posts back from the lines of a file, which `source` names in messages."""
    table = LabelledTable.of(Table(source, "conll", Shape({"text": "text"}), token_lines.sentences(lines, source)))
    return read(table, ReadOptions()).posts if table.rows else []


def _as_exported(post: Post) -> Post:
    """The offsets give the text back, so a model splits it as it will split any other, and the tokens are not kept."""
    spans = tuple(span._replace(label=_read_label(span.label)) for span in post.spans)
    offsets_say_all = spans == offsets_to_annotation(post.offsets)
    return Post(post.text, post.offsets, () if offsets_say_all else (spans,))


def _read_label(label: str) -> str:
    return DEFAULT_LABEL if label.casefold() == DEFAULT_LABEL else label


def _written_tag(tag: str) -> str:
    return re.sub(f"^(.)-{DEFAULT_LABEL}$", r"\1-Toxic", tag)


def write(file: IO[bytes], posts: Sequence[Post], options: WriteOptions) -> Iterator[str]:
    """Write a corpus, and yield a sentence for each kind of thing that is lost."""
    content = render(posts, labels=options.labels)
    text_writer(file)(content)
    pairs = list(zip(posts, parse(content.split("\n"), "the output"), strict=True))
    spaced = sum(before.text != after.text for before, after in pairs)
    if spaced:
        yield f"conll holds only words, so {spaced} post(s) lose line breaks or other white space."
    moved = sum(before.offsets != after.offsets for before, after in pairs)
    if moved:
        yield f"conll marks whole words, so the spans of {moved} post(s) move to the edges of words."
    fewer = sum(len(after.spans) < len(before.spans) for before, after in pairs)
    if options.labels and fewer:
        yield f"conll gives each word one tag, so {fewer} post(s) lose a span that overlaps another or holds no word."
    labels = named_labels(posts)
    if labels and not options.labels:
        yield f"The labels {listing(labels)} are all written as Toxic. To keep them, add --labels."
    yield from lost_raters(posts, "conll")
    if not options.labels:
        yield from lost_edges(posts, "conll")


def render(posts: Iterable[Post], *, labels: bool = False) -> str:
    """With `labels`, each span keeps its label and its edges. Without, every marked word is `Toxic`."""
    return "\n".join(_render_post(post, labels=labels) for post in posts)


def _render_post(post: Post, *, labels: bool) -> str:
    if labels:
        words = tokens_of(post, post.spans)
        tags = list(map(_written_tag, bio_tags(post.spans, words)))
    else:
        words = _ANALYZER.words(post)
        tags = [_SCHEME.names[tag] for tag in _SCHEME.encode(_SCHEME.gold_spans(post, words), len(words))]
    rows = [_render_row(word, tag) for word, tag in zip(words, tags, strict=True) if not is_blank(word.text)]
    return "\n".join(rows or ["\t".join([*EMPTY_POST, "O"])]) + "\n"


def _render_row(word: Word, tag: str) -> str:
    """A corpus's own token may hold white space, which must not be taken for the end of a column or a row."""
    spaced = word.text.translate(_SEPARATORS)
    text = spaced.strip(" ")
    start = word.start + spaced.index(text)
    return f"{text}\t{start}\t{start + len(text)}\t{tag.translate(_SEPARATORS)}"


def write_detections(file: IO[bytes], found: Listing) -> None:
    """A column file gets one more column. Posts from anywhere else are written as words with their offsets."""
    write_text = text_writer(file)
    has_warned = False
    for index, post in enumerate(found.posts):
        spans = tuple(LabelledSpan(span.start, span.end, span.label) for span in post.detection.spans)
        if not has_warned and overlapped_spans(spans):
            log.warning("conll gives each word one tag, so it leaves out spans inside others. jsonl keeps them all.")
            has_warned = True
        if isinstance(post.row, SentenceRow):
            write_text(post.row.with_column(_predicted_tags(post.row, post.detection)))
            continue
        rows = _render_post(Post(post.detection.text, offsets_of(spans), (spans,)), labels=True)
        write_text("\n" + rows if index else rows)


def _predicted_tags(sentence: SentenceRow, detection: Detection) -> dict[int, str]:
    """The BIO tag for each line, by its number. A span claims every token that it touches, so that none is lost."""
    lines = [line for line in sentence.token_lines if line.word]
    starts = [line.word.start for line in lines if line.word]
    ends = [line.word.end for line in lines if line.word]
    spans: list[WordSpan] = []
    for span in detection.spans:
        first = max(bisect_right(ends, span.start), spans[-1].stop if spans else 0)
        stop = bisect_left(starts, span.end)
        if first < stop:
            spans.append(WordSpan(first, stop, span.label))
    has_offsets = sentence.layout.kind == "offsets"
    tags = {line.number: "O" if has_offsets else column_files.NO_VALUE for line in sentence.token_lines}
    for line, tag in zip(lines, spans_to_bio(spans, len(lines)), strict=True):
        tags[line.number] = _written_tag(tag) if has_offsets else tag
    return tags
