"""The table of corpus formats. A new one is a module in this folder and a row here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from sinai_spans.corpus.formats import (
    brat,
    column_files,
    conll,
    docbin,
    doccano,
    label_studio,
    prodigy,
    pubtator,
    raters,
    semeval_csv,
    span_rows,
    token_records,
    treebanks,
)
from sinai_spans.corpus.formats.labelled import Corpus, LabelledTable, ReadOptions, WriteOptions
from sinai_spans.corpus.formats.verdicts import Judgement
from sinai_spans.spans import Post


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
    read: Callable[[LabelledTable, ReadOptions], Corpus[Post]]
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
    FileCorpusFormat("rater files", raters.files, raters.read),
    FileCorpusFormat("brat", brat.files, brat.read),
    FileCorpusFormat("DocBin", docbin.files, docbin.read),
    TableCorpusFormat("conll", conll.fits, conll.read, write=conll.write),
    TableCorpusFormat("CoNLL-U", treebanks.fits, treebanks.read),
    TableCorpusFormat("column file", column_files.fits, column_files.read),
    TableCorpusFormat("PubTator", pubtator.fits, pubtator.read),
    TableCorpusFormat("Prodigy", prodigy.fits, prodigy.read, prodigy.read_judgements),
    TableCorpusFormat("token records", token_records.fits, token_records.read),
    TableCorpusFormat("spans", span_rows.fits, span_rows.read, write=semeval_csv.write),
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
