"""The predictions in any file that holds them, laid over the gold's posts so that both count the same characters.

The task's submission is lines of `id<TAB>[offsets]` in `spans-pred.txt`, alone or in a zip. A table may hold the
gold beside a tagger's answers, and to take one column for the other gives a perfect score.
"""

import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from sinai_spans.corpus import conll, standoff
from sinai_spans.corpus.conll import SeveralTagColumns
from sinai_spans.corpus.judged import as_share
from sinai_spans.corpus.labelled import (
    SPAN_COLUMNS,
    VERDICT_COLUMNS,
    LabelledTable,
    ParsedPosts,
    ReadOptions,
    parse_offsets,
)
from sinai_spans.corpus.reading import format_at, read_posts, reader_of, span_corpus, stray_offsets
from sinai_spans.corpus.tokens import TOKEN_COLUMNS, tokens_of
from sinai_spans.errors import InputError, excerpt
from sinai_spans.io.files import read_bytes, replacing
from sinai_spans.io.text import decode
from sinai_spans.spans import Annotation, Offsets, Post
from sinai_spans.tables.columns import MAX_PREFIXES, added_prefix, added_prefixes, fold_name, has_text, listing
from sinai_spans.tables.csv import escape
from sinai_spans.tables.reading import read_table
from sinai_spans.tables.rows import cell_text
from sinai_spans.text.tags import annotation_to_word_spans, word_spans_to_annotation
from sinai_spans.text.words import Word, is_blank

log = logging.getLogger(__name__)
_SUBMISSION = re.compile(rb"[\s\xbb\xbf\xef\xfe\xff]*(?:$|\d+[ \t]+\[\s*[-\d\]])")

WITHHELD = "_"  # CoNLL's stand-in for a token, in a file that may not hold its corpus's text

FILE_NAME = "spans-pred.txt"
MAX_UNZIPPED_BYTES = 256 * 2**20
_LINE = re.compile(r"([0-9]{1,12})[ \t]+(.*)")

_ADDED_COLUMNS = ("toxic", "score", "spans", "span_texts", "span_labels")
_NEVER_ANSWERS = (*TOKEN_COLUMNS, "drafts", "chunk_tags", "pos_tags")


def read_annotations(path: Path, gold: ParsedPosts[Post], reading: ReadOptions | None = None) -> list[Annotation]:
    """Read the predicted spans of each post.

    Args:
        path: The task's submission, the output of `detect`, or a corpus in any format that a tagger has marked.
        gold: The corpus that was tagged.
        reading: The options with which the gold was read. Its `column` and `tag_column` also serve for the file.

    Raises:
        InputError: The file is faulty, has other posts than the gold, or does not show which spans are predicted.
    """
    tagged = read_tagged(path, gold, reading or ReadOptions())
    found = aligned_spans(tagged, gold.posts, str(path))
    is_same_file = gold.origin is not None and Path(gold.origin.source).resolve() == path.resolve()
    if is_same_file and found == [post.spans for post in gold.posts]:  # which serves to check how a corpus is read
        log.warning("%s is scored against its own spans, so the perfect score says nothing of a tagger.", path)
    return found


def read_tagged(path: Path, gold: ParsedPosts[Post] | None, reading: ReadOptions) -> list[Post]:
    """Read the file's own posts with their predicted spans. A submission has the gold's texts, or else empty ones."""
    if format_at(path):
        return read_posts(path)

    def is_header(names: set[str]) -> bool:
        return has_text()(names) or fold_name(reading.column or "tokens") in names

    data = _unzip(path) if _is_zip(path) else read_bytes(path)  # a pipe can be read only once
    if not (_is_zip(path) or _SUBMISSION.match(data[:400].replace(b"\0", b""))):
        with read_table(io.BytesIO(data), str(path), is_header, expects="corpus") as opened:
            table = LabelledTable.of(standoff.as_articles(opened))
        if opened.form == "conll":
            return _from_column_file(table, gold, reading.tag_column)
        # A tagger that ran on the gold's file has also answered the rows that are no post, such as a second rater's.
        if gold and gold.origin and len(gold.posts) < len(gold.origin.rows) == len(table.rows):
            table = replace(table, rows=[table.rows[row.number - 1] for row in gold.rows])
        if table.table.form != "lines":
            return span_corpus(predicted_table(table, reading.column), ReadOptions()).posts
    found = parse_lines(decode(data, str(path)), str(path), len(gold.posts) if gold else None)
    posts = [Post(gold.posts[index].text if gold else "", offsets) for index, offsets in enumerate(found)]
    stray = [index for index, post in enumerate(posts) if gold and stray_offsets(post)]
    if stray:
        message = "%s: %d prediction(s) have offsets outside their post, the first at id %d. They count as wrong."
        log.warning(message, path, len(stray), stray[0])
    return posts


def _from_column_file(table: LabelledTable, gold: ParsedPosts[Post] | None, gold_column: int | None) -> list[Post]:
    """As in conlleval, the last column of tags is the prediction, unless another could be too."""
    try:
        return span_corpus(table, ReadOptions()).posts
    except SeveralTagColumns as error:
        tagged = {number: span_corpus(table, ReadOptions(tag_column=number)).posts for number in error.columns}
    chosen = max(tagged)
    if gold:
        spans_by_column = {number: aligned_spans(posts, gold.posts, table.source) for number, posts in tagged.items()}
        chosen = _predicted_column(table, spans_by_column, gold, gold_column)
    log.info("%s: the predictions are read from column %d.", table.source, chosen)
    return tagged[chosen]


def _predicted_column(
    table: LabelledTable, spans_by_column: dict[int, list[Annotation]], gold: ParsedPosts[Post], gold_column: int | None
) -> int:
    gold_spans = [post.spans for post in gold.posts]
    *earlier, last = spans_by_column
    holds_gold = [number for number, spans in spans_by_column.items() if spans == gold_spans]
    copied = []  # the columns that the gold's own file has too, such as its second level of entities
    if holds_gold != [last] and gold.origin and gold.origin.table.form == "conll":
        originals = list(conll.columns_of(gold.origin).values())
        copied = [number for number, cells in conll.columns_of(table).items() if cells in originals]
    # Columns of other tasks, such as chunks, have none of the gold's labels.
    related = [number for number in earlier if _labels(spans_by_column[number]) & _labels(gold_spans)]
    rivals = [number for number in related if number not in holds_gold + copied]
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


def _labels(annotations: Sequence[Annotation]) -> set[str]:
    return {span.label for annotation in annotations for span in annotation}


def aligned_spans(tagged: Sequence[Post], gold: Sequence[Post], source: str) -> list[Annotation]:
    """Give each tagged post's spans at the gold's offsets. Raises InputError if `source` holds other posts."""
    annotations = []
    respelt = []
    is_withheld = all(post.tokens and set(post.text.split()) == {WITHHELD} for post in tagged)
    for number, (one, other) in enumerate(zip(tagged, gold, strict=False), 1):
        if one.text == other.text:
            annotations.append(one.spans)
            continue
        # The texts may differ in white space, or in an apostrophe that `detect` took for a guard against a formula.
        pieces = _letters(one.text)
        gold_pieces = _letters(other.text)[1:] if other.text == escape(one.text) else _letters(other.text)
        if is_withheld or [piece.text for piece in pieces] != [piece.text for piece in gold_pieces]:
            _check_tokens(one, other, source, number, is_withheld=is_withheld)
            pieces = tokens_of(one)
            gold_pieces = tokens_of(other)
            respelt += [] if is_withheld else [number]
        claimed = [found for span in one.spans for found in annotation_to_word_spans((span,), pieces)]
        annotations.append(word_spans_to_annotation(claimed, gold_pieces))
    if len(tagged) != len(gold):
        raise InputError(f"{source} has {len(tagged)} post(s), and the gold has {len(gold)}. Tag every post once.")
    if respelt:
        message = "%s: %d post(s) spell a token otherwise than the gold, such as post %d. Their tags go by position."
        log.warning(message, source, len(respelt), respelt[0])
    return annotations


def _letters(text: str) -> list[Word]:
    return [Word(letter, offset, offset + 1) for offset, letter in enumerate(text) if not is_blank(letter)]


def _check_tokens(tagged: Post, gold: Post, source: str, number: int, *, is_withheld: bool) -> None:
    """A tagger may write its tokens in lower case, or a few as `<unk>`. If most differ, it is another post."""
    pairs = list(zip(tagged.tokens or (), gold.tokens or (), strict=False))
    are_paired = 0 < len(pairs) == len(tagged.tokens or ()) == len(gold.tokens or ())
    if is_withheld and not are_paired:
        raise InputError(
            f"{source} has tags without their tokens, and those of post {number} are not one for each token of "
            f"{excerpt(gold.text)}. The gold must be in tokens, with the same posts in the same order."
        )
    unlike = sum(tagged.text[slice(*one)].casefold() != gold.text[slice(*other)].casefold() for one, other in pairs)
    if not is_withheld and (not are_paired or unlike > max(2, len(pairs) / 2)):
        raise InputError(
            f"{source}: post {number} is {excerpt(tagged.text)}, but the gold's is {excerpt(gold.text)}. "
            "Give the same posts in the same order, with a blank line after each in a column file."
        )


def write_submission(file: IO[bytes], predictions: Iterable[Offsets], *, zipped: bool) -> None:
    content = (f"{index}\t{sorted(offsets)}\n".encode() for index, offsets in enumerate(predictions))
    if not zipped:
        file.writelines(content)
        return
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive, archive.open(FILE_NAME, "w") as member:
        member.writelines(content)


def write_predictions(path: Path, predictions: Iterable[Offsets]) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        write_submission(file, predictions, zipped=_is_zip(path))


def parse_lines(content: str, source: str, count: int | None) -> list[Offsets]:
    """Read a submission's line for each of `count` posts or, with None, for each id up to the highest."""
    found: dict[int, Offsets] = {}
    for number, line in enumerate(re.split(r"\r\n|\r|\n", content), 1):
        if not line.strip():
            continue
        where = f"{source}, line {number}"
        match = _LINE.fullmatch(line.strip())
        if not match:
            raise InputError(f"{where}: {excerpt(line)} is not an id, a tab and a list such as [4, 5, 6].")
        index = int(match[1])
        if index in found:
            raise InputError(f"{where}: id {index} appears twice. Give each post one line.")
        if count is not None and index >= count:
            raise InputError(f"{where}: id {index} is past the last post. The ids run from 0 to {count - 1}.")
        found[index] = parse_offsets(match[2], where)
    count = max(found, default=0) + 1 if count is None else count
    if len(found) < count:
        first = next(index for index in range(count) if index not in found)
        raise InputError(
            f"{source} has no line for id {first}, and lacks {count - len(found)} of {count} in all. "
            "Give a post with no span the list []."
        )
    return [found[index] for index in range(count)]


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _unzip(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(FILE_NAME) as file:
            data = file.read(MAX_UNZIPPED_BYTES + 1)
    except KeyError as error:
        raise InputError(f"{path} has no {FILE_NAME} at its top. Zip the file, not its folder.") from error
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read the zip {path}: {error}.") from error
    if len(data) > MAX_UNZIPPED_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_UNZIPPED_BYTES // 2**20} MB. Unzip it and name the text file.")
    return data


def predicted_table(table: LabelledTable, text_column: str | None) -> LabelledTable:
    """Narrow a table to its texts and predictions, under names that `span_corpus` reads.

    The predictions are the spans that `detect` added last, or else the column that is named as predicted, or else the
    only column of spans or tags that is not named as gold. `text_column` counts if the table has it.

    Raises:
        InputError: Several columns could hold the predictions.
    """
    marked = [key for key in table.columns if _holds_marks(table, key)]
    prefixes = added_prefixes(table.columns.values())
    detected = table.key(f"{prefixes[-1]}spans") if prefixes else None
    named = [key for key in marked if "pred" in key.casefold()]
    candidates = [detected] if detected else named or [key for key in marked if "gold" not in key.casefold()]
    if len(candidates) > 1:
        raise InputError(
            f"{table.source}: it is not clear which of the columns {listing(candidates)} holds the predictions. "
            "Name that one `predictions`, and give no other such a name."
        )
    if not candidates or (candidates == marked and not detected and not named and not text_column):
        return table
    key = candidates[0]
    if len(marked) > 1:
        log.info("%s: the predictions are read from the column %s.", table.source, excerpt(key))
    first = next(iter(table.items_in(key) or ()), None)
    token_key = table.key(*TOKEN_COLUMNS)
    if token_key and (isinstance(first, str) or (type(first) is int and "span" not in fold_name(key))):
        return _with_columns(table, {token_key: "tokens", key: "ner_tags"})
    name = "annotations" if isinstance(first, dict) and "result" in first else "spans"  # the first is Label Studio's
    column = text_column if text_column and table.key(text_column.partition(".")[0]) else None
    others = {other: other for other in table.columns if fold_name(other) not in SPAN_COLUMNS}
    texts = replace(_with_columns(table, others | {key: "spans"}), options=ReadOptions(column=column))
    pairs = zip(table.rows, texts.entries(), strict=True)
    return table.with_cells({"text": text, name: row.cells.get(key)} for row, (_, text, _) in pairs)


def without_detections(table: LabelledTable, label_column: str | None = None, *, as_gold: bool = True) -> LabelledTable:
    """Leave out the columns that `detect` added to a file, so that a model's answers never pass for people's.

    A file with no other labels or spans stays as it is, to be converted or learnt from, unless it is read `as_gold`.

    Raises:
        InputError: Such a file is read `as_gold`.
    """
    prefixes = [prefix for prefix in map(added_prefix, range(MAX_PREFIXES)) if _has_detections(table, prefix)]
    if not prefixes or table.is_review:
        return table
    added = {prefix + name for prefix in prefixes for name in _ADDED_COLUMNS}
    names = {key: key for key, heading in table.columns.items() if fold_name(heading) not in added}
    if "gold_spans" in names and "spans" not in names:
        names["gold_spans"] = "spans"
    rest = _with_columns(table, names)
    verdict_columns = [label_column.partition(".")[0]] if label_column else VERDICT_COLUMNS
    if reader_of(rest) or rest.key(*verdict_columns):
        return rest
    if as_gold:
        raise InputError(
            f"{table.source} is the output of `detect`, so its verdicts and spans are a model's, and are no gold. "
            "Put people's verdicts in a column `label`, or their spans in `gold_spans`, or judge it on the page."
        )
    return table


def _has_detections(table: LabelledTable, prefix: str) -> bool:
    """People's files have a `toxic`, a `score` and `spans` too, but seldom a probability beside true and false."""

    def cells(name: str) -> list[str]:
        key = table.key(prefix + name)
        return [cell_text(row.cells.get(key)) for row in table.rows] if key else []

    if cells("span_texts") or (cells("toxic") and (cells("insult_score") or cells("label_scores"))):
        return True
    if not (cells("toxic") and cells("score")) or any(as_share(score) is None for score in cells("score") if score):
        return False
    if any("score" in cell for cell in cells("spans")):
        return True
    is_exact = bool(cells("spans")) or any(len(score) > 8 for score in cells("score"))
    return is_exact and not any(cell.isdigit() for cell in cells("toxic"))


def _holds_marks(table: LabelledTable, key: str) -> bool:
    """Whether a column holds spans or tags."""
    name = fold_name(key)
    items = None if name in _NEVER_ANSWERS else table.items_in(key)
    is_named = name.endswith(("spans", "entities", "ner_tags")) or "pred" in name
    if not items:
        # Label Studio's exports always have `predictions`. Anywhere else, a tagger has found nothing.
        return items is not None and is_named and not (name == "predictions" and "annotations" in table.columns)
    first = items[0]
    if isinstance(first, str):
        are_tags = any(tag == "O" or tag[:2] == "B-" for tag in map(str, items))
        return table.key(*TOKEN_COLUMNS) is not None and (is_named or are_tags)
    if isinstance(first, dict):
        return not first.keys().isdisjoint({"start", "start_offset", "result"})
    if isinstance(first, list):
        return len(first) in (2, 3) and type(first[0]) is type(first[1]) is int
    return is_named and type(first) is int


def _with_columns(table: LabelledTable, names: Mapping[str, str]) -> LabelledTable:
    """A table of some of the columns, each under a new name."""
    return table.with_cells({names[key]: row.cells[key] for key in row.cells if key in names} for row in table.rows)
