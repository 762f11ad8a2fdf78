"""A corpus from a file or folder in any format: posts with gold spans, or posts that are judged as a whole.

The table of corpus formats comes first. A new format is a module in this folder and a row in that table.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from sinai_spans.corpus import conll, doccano, label_studio, prodigy, standoff, tokens
from sinai_spans.corpus.labelled import (
    KINDS,
    REVIEW_COLUMN,
    SPAN_COLUMNS,
    VERDICT_COLUMNS,
    Judgement,
    LabelledTable,
    ParsedPosts,
    ReadOptions,
    WriteOptions,
    faults_at,
    holds_verdicts,
    parse_share,
    parse_verdict,
    spans_in_cell,
    trimmed,
)
from sinai_spans.corpus.spans import (
    has_spans,
    rated_post,
    rater_files,
    read_rater_files,
    read_span_rows,
    span_column,
    write_semeval,
)
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import JudgedPost, Post
from sinai_spans.tables.columns import fold_name, has_text, listing
from sinai_spans.tables.reading import open_table
from sinai_spans.tables.rows import Row, cell_text

log = logging.getLogger(__name__)

GROUP_COLUMNS = ("group", "source", "template")
LANGUAGE_COLUMNS = ("language", "lang")


@dataclass(frozen=True)
class TableCorpusFormat:
    """A format that `tables` opens, as CSV, JSON, lines or a column file, and whose rows are then interpreted.

    Attributes:
        name: Its name in messages and, if it can be written, for `corpus convert --format`.
        fits: Whether a table, which has one row or more, is in this format.
        read: Gives the posts with their spans.
        read_judgements: Gives what the raters said of each post as a whole, or None if the file does not say.
        write: Writes posts to a file, and yields a sentence for each kind of thing that the format cannot hold.
    """

    name: str
    fits: Callable[[LabelledTable], bool]
    read: Callable[[LabelledTable, ReadOptions], ParsedPosts[Post]]
    read_judgements: Callable[[LabelledTable, ReadOptions], list[Judgement] | None] | None = None
    write: Callable[[IO[bytes], Sequence[Post], WriteOptions], Iterator[str]] | None = None


@dataclass(frozen=True)
class FileCorpusFormat:
    """A format that is no table, and so opens its own files.

    Attributes:
        name: Its name in messages.
        files: The files that make up the corpus at a path. There are none if the path is in another format.
        read: Gives the posts of the corpus at a path.
    """

    name: str
    files: Callable[[Path], list[Path]]
    read: Callable[[Path], list[Post]]


# The first row that takes a corpus reads it.
CORPUS_FORMATS: tuple[FileCorpusFormat | TableCorpusFormat, ...] = (
    FileCorpusFormat("rater files", rater_files, read_rater_files),
    FileCorpusFormat("brat", standoff.brat_files, standoff.read_brat),
    FileCorpusFormat("DocBin", standoff.docbin_files, standoff.read_docbin),
    TableCorpusFormat("conll", conll.is_column_file, conll.read, write=conll.write),
    TableCorpusFormat("PubTator", standoff.is_pubtator, standoff.read_pubtator),
    TableCorpusFormat("Prodigy", prodigy.fits, prodigy.read, prodigy.read_judgements),
    TableCorpusFormat("tokens", tokens.fits, tokens.read, write=tokens.write),
    TableCorpusFormat("spans", has_spans, read_span_rows, write=write_semeval),
    TableCorpusFormat(
        "label-studio", label_studio.fits, label_studio.read, label_studio.read_judgements, label_studio.write
    ),
    TableCorpusFormat("doccano", doccano.fits, doccano.read, write=doccano.write),
)
WRITERS = {row.name: row.write for row in CORPUS_FORMATS if isinstance(row, TableCorpusFormat) and row.write}


def format_at(path: Path) -> FileCorpusFormat | None:
    """The format of the corpus at a path, if it is one of those that are no table."""
    return next((row for row in CORPUS_FORMATS if isinstance(row, FileCorpusFormat) and row.files(path)), None)


def format_of(table: LabelledTable) -> TableCorpusFormat | None:
    """The format that a table's rows are in, or None if they hold no spans in any."""
    if not table.rows:
        return None
    return next((row for row in CORPUS_FORMATS if isinstance(row, TableCorpusFormat) and row.fits(table)), None)


def read_posts(path: Path, options: ReadOptions | None = None) -> list[Post]:
    """The posts of a file or folder, with whatever spans it holds, even those that `detect` added."""
    options = options or ReadOptions()
    with open_labelled(path, options) as table:
        return span_corpus(table, options).posts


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
        return tokens.is_header(names) or (has_text(options.column)(names) and bool(names & label_columns))

    with open_table(path, is_header, expects="corpus" if options.column in (None, "text") else "table") as table:
        yield LabelledTable.of(table)


def span_corpus(table: LabelledTable, options: ReadOptions, *, warn: bool = True) -> ParsedPosts[Post]:
    """Read the posts of an open table, with their spans. `warn` is about offsets that lie outside their text."""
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


def judged_corpus(table: LabelledTable, options: ReadOptions) -> ParsedPosts[JudgedPost]:
    """Read a verdict on each post of an open table, with its language, its group and its kinds of toxicity.

    A post with a blank label is left out, with a warning. In a file that has only spans, a marked post is toxic.

    Raises:
        InputError: The table has neither labels nor spans, or a label is neither toxic nor clean.
    """
    judgements = _judgements_of_tool(table, options)
    name = _verdict_column(table, options)
    if judgements is None and name:
        judgements = _judgements_in_column(table, name, options)
    if judgements is not None:
        corpus = _corpus_by_majority(table, judgements, name or "label")
    elif format_of(table) or table.has_ready_posts:
        marked = span_corpus(table, options)
        corpus = ParsedPosts(list(map(as_judged, marked.posts)), marked.unread, marked.origin, marked.rows)
    else:
        raise InputError(
            f"{table.source} has no column of labels or spans. Its columns are {listing(table.columns.values())}. "
            "Name the one that says whether a post is toxic `label`, or give its name with --label-column."
        )
    return replace(corpus, posts=_with_other_columns(corpus.origin or table, corpus.posts, corpus.rows))


def is_mainly_judged(table: LabelledTable, options: ReadOptions) -> bool:
    """Whether a table has verdicts, and does not also have gold spans for every post."""
    judgements = _judgements_of_tool(table, options)
    verdict = _verdict_column(table, options)
    if judgements is None and verdict is None:
        return False
    if options.label_column or REVIEW_COLUMN in table.columns:
        return True
    if judgements is not None:
        has_spans = any(any(judgement.raters) for judgement in judgements)
    else:
        has_spans = _has_spans_throughout(table)
    if has_spans:
        log.info("%s has spans and verdicts. Its spans are scored; for the verdicts, add --level posts.", table.source)
    return not has_spans


def _has_spans_throughout(table: LabelledTable) -> bool:
    column = span_column(table)
    if column is None:
        return False
    name, key = column
    return name == "annotation_id" or all(cell_text(row.cells.get(key)).strip() for row in table.rows)


def as_judged(post: Post) -> JudgedPost:
    """A post with spans is toxic if half of its raters marked anything, even where they chose different words."""
    if isinstance(post, JudgedPost):
        return post
    marked = tuple(filter(None, post.annotations))
    if 2 * len(marked) < len(post.annotations):
        return JudgedPost(post.text, tokens=post.tokens, document=post.document, toxic=False)
    return JudgedPost(post.text, post.offsets, marked, tokens=post.tokens, document=post.document)


def _verdict_column(table: LabelledTable, options: ReadOptions) -> str | None:
    """The name of the column that says whether each post is toxic, if there is one."""
    if options.label_column or tokens.fits(table):
        return options.label_column
    for name in VERDICT_COLUMNS:
        if table.key(name) is not None:
            cells = table.cells(name, table.rows)
            if holds_verdicts(cells) or not any(cell_text(cell).strip() for cell in cells):
                return name
    return None


def _judgements_of_tool(table: LabelledTable, options: ReadOptions) -> list[Judgement] | None:
    form = format_of(table)
    return form.read_judgements(table, options) if form and form.read_judgements else None


def _judgements_in_column(table: LabelledTable, name: str, options: ReadOptions) -> list[Judgement]:
    if name != "label" and not options.label_column:
        log.info("%s: the labels are read from the column %s.", table.source, excerpt(name))
    cells = table.cells(name, table.rows)
    span_key = table.key("spans")
    texts, _ = table.texts(options.column)
    judgements = []
    for row, text, cell in zip(table.rows, texts, cells, strict=True):
        spans = row.cells.get(span_key) if span_key else None
        has_spans = cell_text(cell).strip() and cell_text(spans).strip()
        raters = [trimmed(spans_in_cell(spans, text, table.where(row)), text)] if has_spans else []
        judgements.append(Judgement(row, text, [cell], raters))
    return judgements


def _corpus_by_majority(table: LabelledTable, judgements: Sequence[Judgement], name: str) -> ParsedPosts[JudgedPost]:
    posts = []
    rows = []
    overruled = 0
    for judgement in judgements:
        with faults_at(table.where(judgement.row)):
            post = _by_majority(judgement)
        if post:
            posts.append(post)
            rows.append(judgement.row)
            overruled += any(judgement.raters) and not post.toxic
    if not posts:
        raise InputError(f"{table.source} holds no posts with a label. Fill in the column {excerpt(name)}.")
    blank = len(judgements) - len(posts)
    if blank:
        log.warning("%s: left out %d post(s) with no label, and read %d.", table.source, blank, len(posts))
    if overruled:
        log.warning("%s: %d clean post(s) have spans. The label counts, and not the spans.", table.source, overruled)
    return ParsedPosts(posts, [], table, rows)


def _by_majority(judgement: Judgement) -> JudgedPost | None:
    """A post is toxic if half of its raters say so. None if nobody has said. Raises ValueError for a bad label."""
    verdicts = [verdict for verdict in map(parse_verdict, judgement.votes) if verdict]
    if not verdicts:
        return None
    is_toxic = 2 * sum(toxic for toxic, _ in verdicts) >= len(verdicts)
    mentions = Counter(kind for _, kinds in verdicts for kind in dict.fromkeys(kinds))
    shares = {kind: count / len(verdicts) for kind, count in mentions.items()}
    marked = tuple(filter(None, judgement.raters)) if is_toxic else ()
    offsets = rated_post(judgement.text, marked).offsets if marked else frozenset()
    return JudgedPost(judgement.text, offsets, marked, toxic=is_toxic, kinds=shares)


def _with_other_columns(table: LabelledTable, posts: Sequence[JudgedPost], rows: Sequence[Row]) -> list[JudgedPost]:
    group_keys = list(filter(None, map(table.key, GROUP_COLUMNS)))
    language_keys = list(filter(None, map(table.key, LANGUAGE_COLUMNS)))
    # The other columns of a review are the file's own, and not the moderator's.
    kind_by_key = {} if REVIEW_COLUMN in table.columns else {table.key(name): kind for name, kind in KINDS.items()}
    filled = []
    for post, row in zip(posts, rows, strict=True):
        kinds = dict(post.kinds)
        for key in filter(None, kind_by_key):
            with faults_at(f"{table.where(row)}, column {excerpt(key)}"):
                share = parse_share(row.cells.get(key))
            if share is not None:
                kinds[kind_by_key[key]] = share
        group = _first_filled(row, group_keys)
        filled.append(replace(post, group=group, language=_first_filled(row, language_keys), kinds=kinds))
    return filled


def _first_filled(row: Row, keys: Sequence[str]) -> str:
    return next(filter(None, (cell_text(row.cells.get(key)).strip() for key in keys)), "")
