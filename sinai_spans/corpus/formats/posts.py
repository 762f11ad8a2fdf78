"""Posts with gold spans, from a file or folder in any format that holds them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sinai_spans.corpus.formats import token_records
from sinai_spans.corpus.formats.labelled import SPAN_COLUMNS, VERDICT_COLUMNS, Corpus, LabelledTable, ReadOptions
from sinai_spans.corpus.formats.registry import format_at, format_of
from sinai_spans.errors import InputError
from sinai_spans.spans import Post
from sinai_spans.tables.columns import fold_name, has_text, listing
from sinai_spans.tables.reading import open_table

log = logging.getLogger(__name__)


def read_posts(path: Path, options: ReadOptions | None = None, *, warn: bool = True) -> list[Post]:
    """The posts alone of what `read_corpus` gives."""
    return read_corpus(path, options, warn=warn).posts


def read_corpus(path: Path, options: ReadOptions | None = None, *, warn: bool = True) -> Corpus[Post]:
    """Read a corpus of posts with spans.

    Args:
        path: A file, a folder of brat's, spaCy's or the task's rater files, or `-` for stdin.
        options: What the user has said about the file.
        warn: Whether to warn of offsets that lie outside their text.

    Raises:
        InputError: The corpus is in no known format, is faulty, or holds no posts.
    """
    options = options or ReadOptions()
    with open_labelled(path, options) as table:
        return span_corpus(table, options, warn=warn)


def corpus_files(path: Path) -> list[Path]:
    """Every file that is read for the corpus at a path."""
    form = format_at(path)
    return form.files(path) if form else [path]


@contextmanager
def open_labelled(path: Path, options: ReadOptions) -> Iterator[LabelledTable]:
    """Open a corpus in any format as a table, for `span_corpus` or `judged_corpus` to read."""
    own_format = format_at(path)
    if own_format:
        yield LabelledTable.of_posts(own_format.read(path), str(path))
        return
    if path.is_dir():
        raise InputError(
            f"{path} is a folder, and holds no .ann files of brat, .spacy files or rater files. Name a file in it."
        )
    label_columns = {*SPAN_COLUMNS, *VERDICT_COLUMNS, fold_name(options.label_column or "label")}

    def is_header(names: set[str]) -> bool:
        return token_records.is_header(names) or (has_text(options.column)(names) and bool(names & label_columns))

    with open_table(path, is_header) as table:
        yield LabelledTable.of(table)


def span_corpus(table: LabelledTable, options: ReadOptions, *, warn: bool = True) -> Corpus[Post]:
    """Read the posts of an open table, with their spans. The arguments and errors are those of `read_corpus`."""
    form = format_of(table)
    if table.has_ready_posts:
        corpus = table.ready_corpus()
    elif form:
        corpus = form.read(table, options)
    else:
        raise _no_spans(table)
    if not corpus.posts:
        raise InputError(f"{table.source} holds no posts.")
    if (options.tag_column or 0) > 0 and table.table.form != "conll":
        log.warning("%s is not a column file, so --tag-column does not apply to it.", table.source)
    stray = sum(bool(stray_offsets(post)) for post in corpus.posts)
    if warn and stray:
        message = "%s: %d post(s) have offsets outside their text. `sinai-spans corpus check` lists them."
        log.warning(message, table.source, stray)
    return corpus


def _no_spans(table: LabelledTable) -> InputError:
    could_be_column_file = table.table.form in ("lines", "tsv")
    hint = " If it has a token on each line, end its name in .conll." if could_be_column_file else ""
    return InputError(
        f"{table.source} has no column of spans. Its columns are {listing(table.columns.values())}. Posts need "
        "`spans` and `text`, or `tokens` and `ner_tags`, or come from an annotation tool or a column file. "
        f"Posts that are judged as a whole serve for `evaluate` and `adapt`.{hint}"
    )


def stray_offsets(post: Post) -> list[int]:
    """The offsets of a post's gold that lie outside its text."""
    return sorted(offset for offset in post.offsets if not 0 <= offset < len(post.text))
