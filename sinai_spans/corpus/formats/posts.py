"""Posts with gold spans, from a file in any format that holds them."""

import logging
from pathlib import Path

from sinai_spans.corpus.formats import token_records
from sinai_spans.corpus.formats.conll import PostRow
from sinai_spans.corpus.formats.labelled import Corpus as Corpus
from sinai_spans.corpus.formats.labelled import LabelledTable, ReadOptions, open_labelled
from sinai_spans.corpus.formats.span_rows import read_span_rows
from sinai_spans.errors import InputError
from sinai_spans.spans import Post
from sinai_spans.tables.columns import fold_name

log = logging.getLogger(__name__)


def read_posts(path: Path, options: ReadOptions | None = None, *, warn: bool = True) -> list[Post]:
    return read_corpus(path, options, warn=warn).posts


def read_corpus(path: Path, options: ReadOptions | None = None, *, warn: bool = True) -> Corpus[Post]:
    options = options or ReadOptions()
    with open_labelled(path, options) as table:
        return span_corpus(table, options, warn=warn)


def span_corpus(table: LabelledTable, options: ReadOptions, *, warn: bool = True) -> Corpus[Post]:
    if not table.rows or table.table.form == "conll":
        corpus = Corpus([row.post for row in table.rows if isinstance(row, PostRow)], [], table, table.rows)
    elif token_records.is_header(set(map(fold_name, table.columns.values()))):
        posts, used = token_records.read(table.table, table.columns)
        corpus = Corpus(posts, [key for key in table.columns if key not in used], table, table.rows)
    else:
        corpus = read_span_rows(table, options)
    if not corpus.posts:
        raise InputError(f"{table.source} holds no posts.")
    if warn and (stray := sum(bool(stray_offsets(post)) for post in corpus.posts)):
        log.warning(
            "%s: %d post(s) have offsets outside their text. `sinai-spans corpus check` lists them.",
            *(table.source, stray),
        )
    return corpus


def stray_offsets(post: Post) -> list[int]:
    return sorted(offset for offset in post.offsets if not 0 <= offset < len(post.text))
