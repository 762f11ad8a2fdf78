"""A corpus from a file or folder in any format: posts with gold spans, or posts that are judged as a whole.

A new format is a module in this folder, and a line in `FILE_FORMATS` or in `reader_of`.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sinai_spans.corpus import annotation_tools, conll, judged, standoff, tokens
from sinai_spans.corpus.labelled import SPAN_COLUMNS, VERDICT_COLUMNS, LabelledTable, ParsedPosts, PostRow, ReadOptions
from sinai_spans.corpus.spans import rater_files, read_rater_folder, read_span_rows
from sinai_spans.errors import InputError
from sinai_spans.spans import Post
from sinai_spans.tables.columns import fold_name, has_text, listing
from sinai_spans.tables.reading import open_table

log = logging.getLogger(__name__)
Reader = Callable[[LabelledTable], ParsedPosts[Post]]


class FileFormat(NamedTuple):
    """A format that is no table, and so opens its own files."""

    name: str
    files: Callable[[Path], list[Path]]  # of the corpus at a path; none if it is in another format
    read: Callable[[Path], list[Post]]


FILE_FORMATS = (
    FileFormat("rater files", rater_files, lambda folder: list(read_rater_folder(folder).values())),
    FileFormat("brat", standoff.brat_files, standoff.read_brat),
    FileFormat("DocBin", standoff.docbin_files, standoff.read_docbin),
)


def format_at(path: Path) -> FileFormat | None:
    """The format of the corpus at a path, if it is one of those that are no table."""
    return next((form for form in FILE_FORMATS if form.files(path)), None)


def corpus_files(path: Path) -> list[Path]:
    """Every file that is read for the corpus at a path."""
    form = format_at(path)
    return form.files(path) if form else [path]


def open_labelled(path: Path, options: ReadOptions) -> LabelledTable:
    """Read a corpus in any format as a table, for `corpus_of` to interpret."""
    own_format = format_at(path)
    if own_format:
        return LabelledTable.of_posts(own_format.read(path), str(path))
    if path.is_dir():
        raise InputError(
            f"{path} is a folder, and holds no .ann files of brat, .spacy files or rater files. Name a file in it."
        )
    label_columns = {*SPAN_COLUMNS, *VERDICT_COLUMNS, fold_name(options.label_column or "label")}

    def is_header(names: set[str]) -> bool:
        return tokens.is_header(names) or (has_text(options.column)(names) and bool(names & label_columns))

    with open_table(path, is_header, expects="corpus" if options.column in (None, "text") else "table") as table:
        return LabelledTable.of(standoff.as_articles(table))


def read_posts(path: Path, options: ReadOptions | None = None) -> list[Post]:
    """The posts of a file or folder, with whatever spans it holds, even those that `detect` added."""
    options = options or ReadOptions()
    return span_corpus(open_labelled(path, options), options).posts


def reader_of(table: LabelledTable) -> Reader | None:
    """The function that reads a table's spans, or None if it holds them in no known form."""
    if all(isinstance(row, PostRow) for row in table.rows):
        return _ready_posts
    if table.table.form == "conll":
        return conll.read
    if annotation_tools.is_prodigy(table):
        return annotation_tools.read_prodigy
    if tokens.fits(table):
        return tokens.read
    if table.span_column in ("spans", "sinai_spans"):
        return read_span_rows
    if table.span_column in ("annotations", "annotation_id"):
        return annotation_tools.read_label_studio
    return annotation_tools.read_doccano if table.span_column else None


def _ready_posts(table: LabelledTable) -> ParsedPosts[Post]:
    posts = [row.post for row in table.rows if isinstance(row, PostRow)]
    return ParsedPosts(posts, [key for key in table.columns if key != "text"], table, table.rows)


def span_corpus(table: LabelledTable, options: ReadOptions, *, warn: bool = True) -> ParsedPosts[Post]:
    """Read the posts of a table, with their spans. `warn` is about offsets that lie outside their text."""
    read = reader_of(table)
    if read is None:
        could_be_column_file = table.table.form in ("lines", "tsv")
        hint = " If it has a token on each line, end its name in .conll." if could_be_column_file else ""
        raise InputError(
            f"{table.source} has no column of spans. Its columns are {listing(table.columns.values())}. Posts need "
            "`spans` and `text`, or `tokens` and `ner_tags`, or come from an annotation tool or a column file. "
            f"Posts that are judged as a whole serve for `evaluate` and `adapt`.{hint}"
        )
    corpus = read(replace(table, options=options))
    if not corpus.posts:
        raise InputError(f"{table.source} holds no posts.")
    if options.tag_column and table.table.form != "conll":
        log.warning("%s is not a column file, so --tag-column does not apply to it.", table.source)
    stray = sum(bool(stray_offsets(post)) for post in corpus.posts)
    if warn and stray:
        message = "%s: %d post(s) have offsets outside their text. `sinai-spans corpus check` lists them."
        log.warning(message, table.source, stray)
    return corpus


def stray_offsets(post: Post) -> list[int]:
    """The offsets of a post's gold that lie outside its text."""
    return sorted(offset for offset in post.offsets if not 0 <= offset < len(post.text))


def corpus_of(table: LabelledTable, options: ReadOptions, level: str | None, *, warn: bool = True) -> ParsedPosts[Post]:
    """Read a table's spans or its verdicts. With no `level`, the verdicts count unless every post has gold spans.

    Raises:
        InputError: The table has neither labels nor spans, or is faulty.
    """
    if level == "spans":
        return span_corpus(table, options, warn=warn)
    table = replace(table, options=options)
    read = reader_of(table)
    answers = None
    if read is annotation_tools.read_prodigy:
        answers = annotation_tools.prodigy_verdicts(table)
    elif read is annotation_tools.read_label_studio:
        answers = annotation_tools.label_studio_verdicts(table)
    name = options.label_column or (None if read is tokens.read else table.verdict_column)
    if level is None and answers is None and name is None:
        return span_corpus(table, options, warn=warn)
    has_spans = _has_spans_throughout(table) if answers is None else any(any(answer.raters) for answer in answers)
    if level is None and has_spans and not options.label_column and not table.is_review:
        log.info("%s has spans and verdicts. Its spans are scored; for the verdicts, add --level posts.", table.source)
        return span_corpus(table, options, warn=warn)
    if answers is None and name:
        answers = judged.answers_in_column(table, name)
    if answers is None and read is None:
        raise InputError(
            f"{table.source} has no column of labels or spans. Its columns are {listing(table.columns.values())}. "
            "Name the one that says whether a post is toxic `label`, or give its name with --label-column."
        )
    corpus = span_corpus(table, options) if answers is None else judged.by_majority(table, answers, name or "label")
    return judged.with_other_columns(corpus.origin or table, corpus)


def _has_spans_throughout(table: LabelledTable) -> bool:
    key = table.span_column and table.key(table.span_column)
    return table.span_column == "annotation_id" or all(row.stripped(key) for row in table.rows)
