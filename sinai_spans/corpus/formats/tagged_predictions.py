"""The predictions in any file that holds them, laid over the gold's posts."""

import io
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sinai_spans.corpus.formats import column_files
from sinai_spans.corpus.formats.alignment import aligned_spans
from sinai_spans.corpus.formats.answer_columns import predicted_table
from sinai_spans.corpus.formats.column_files import SeveralTagColumns
from sinai_spans.corpus.formats.labelled import Corpus, LabelledTable, ReadOptions
from sinai_spans.corpus.formats.posts import read_posts, span_corpus
from sinai_spans.corpus.formats.predictions import parse_submission, read_predictions
from sinai_spans.corpus.formats.registry import format_at
from sinai_spans.errors import InputError
from sinai_spans.io.files import read_bytes
from sinai_spans.io.streams import decode
from sinai_spans.spans import Annotation, Post, offsets_to_annotation
from sinai_spans.tables.columns import fold_name, has_text
from sinai_spans.tables.reading import read_table

log = logging.getLogger(__name__)
_SUBMISSION = re.compile(rb"[\s\xbb\xbf\xef\xfe\xff]*(?:$|\d+[ \t]+\[\s*[-\d\]])")


def read_annotations(path: Path, gold: Corpus[Post] | None, reading: ReadOptions | None = None) -> list[Annotation]:
    """Read the predicted spans of each post.

    Args:
        path: The task's submission, the output of `detect`, or a corpus in any format that a tagger has marked.
        gold: The corpus that was tagged. Without it, the spans count in the file's own texts.
        reading: The options with which the gold was read. Its `column` and `tag_column` also serve for the file.

    Raises:
        InputError: The file is faulty, has other posts than the gold, or does not show which spans are predicted.
    """
    posts = gold.posts if gold else None
    if path.suffix.lower() == ".zip":
        return list(map(offsets_to_annotation, read_predictions(path, posts)))
    if format_at(path):
        return _laid_over(read_posts(path), posts, path)
    data = read_bytes(path)  # a pipe can be read only once
    table = None if _SUBMISSION.match(data[:400].replace(b"\0", b"")) else _open(data, path, reading or ReadOptions())
    if table is None or table.table.form == "lines":
        return list(map(offsets_to_annotation, parse_submission(decode(data, str(path)), path, posts)))
    if column_files.fits(table):
        return _from_column_file(table, gold, reading or ReadOptions())
    column = reading.column if reading else None
    tagged = span_corpus(predicted_table(_rows_of_gold(table, gold), column), ReadOptions()).posts
    return _noting_own_gold(_laid_over(tagged, posts, path), gold, table)


def _noting_own_gold(found: list[Annotation], gold: Corpus[Post] | None, table: LabelledTable) -> list[Annotation]:
    """A corpus may be scored against itself, to check how it is read."""
    if gold is None or gold.origin is None:
        return found
    is_same_file = Path(gold.origin.source).resolve() == Path(table.source).resolve()
    if is_same_file and found == [post.spans for post in gold.posts]:
        log.warning("%s is scored against its own spans, so the perfect score says nothing of a tagger.", table.source)
    return found


def _open(data: bytes, path: Path, reading: ReadOptions) -> LabelledTable:
    def is_header(names: set[str]) -> bool:
        return has_text()(names) or fold_name(reading.column or "tokens") in names

    with read_table(io.BytesIO(data), str(path), is_header) as table:
        return LabelledTable.of(table)


def _laid_over(tagged: Sequence[Post], gold: Sequence[Post] | None, source: Path | str) -> list[Annotation]:
    return [post.spans for post in tagged] if gold is None else aligned_spans(tagged, gold, str(source))


def _rows_of_gold(table: LabelledTable, gold: Corpus[Post] | None) -> LabelledTable:
    """A tagger that ran on the gold's file has also answered the rows that are no post, such as a second rater's."""
    if gold is None or gold.origin is None or not len(gold.posts) < len(gold.origin.rows) == len(table.rows):
        return table
    return replace(table, rows=[table.rows[row.number - 1] for row in gold.rows])


def _from_column_file(table: LabelledTable, gold: Corpus[Post] | None, reading: ReadOptions) -> list[Annotation]:
    """As in conlleval, the last column of tags is the prediction, unless another could be too."""
    posts = gold.posts if gold else None

    def spans_in(column: int | None) -> list[Annotation]:
        return _laid_over(span_corpus(table, ReadOptions(tag_column=column)).posts, posts, table.source)

    try:
        return _noting_own_gold(spans_in(None), gold, table)
    except SeveralTagColumns as error:
        spans_by_column = {number: spans_in(number) for number in error.columns}
    chosen = _predicted_column(table, spans_by_column, gold, reading.tag_column) if gold else max(spans_by_column)
    log.info("%s: the predictions are read from column %d.", table.source, chosen)
    return spans_by_column[chosen]


def _predicted_column(
    table: LabelledTable, spans_by_column: dict[int, list[Annotation]], gold: Corpus[Post], gold_column: int | None
) -> int:
    gold_spans = [post.spans for post in gold.posts]
    *earlier, last = spans_by_column
    holds_gold = [number for number, spans in spans_by_column.items() if spans == gold_spans]
    # Columns of other tasks, such as chunks, have none of the gold's labels.
    rivals = [number for number in earlier if _labels(spans_by_column[number]) & _labels(gold_spans)]
    rivals = [number for number in rivals if number not in holds_gold]
    if holds_gold != [last]:
        copied = _copied_columns(table, gold)
        rivals = [number for number in rivals if number not in copied]
    if not rivals:
        return last
    if not holds_gold and gold_column is not None and gold_column in spans_by_column:
        return gold_column  # the file has the gold's layout, with predictions in place of its tags
    numbers = " and ".join(map(str, [*rivals, last]))
    doubt = ", and the last only repeats the gold" if holds_gold == [last] else ""
    raise InputError(
        f"{table.source}: it is not clear which of the columns {numbers} holds the predictions{doubt}. "
        "Give a file that has the gold's columns, if any, and then one column of predictions."
    )


def _copied_columns(table: LabelledTable, gold: Corpus[Post]) -> set[int]:
    """The columns that the gold's own file has too, such as its second level of entities."""
    if gold.origin is None or not column_files.fits(gold.origin):
        return set()
    originals = list(column_files.columns_of(gold.origin).values())
    return {number for number, cells in column_files.columns_of(table).items() if cells in originals}


def _labels(annotations: Sequence[Annotation]) -> set[str]:
    return {span.label for annotation in annotations for span in annotation}
