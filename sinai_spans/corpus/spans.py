"""Tables with a column of spans, such as the task's own, and the task's three files of each rater's spans."""

import io
import logging
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sinai_spans.corpus.labelled import LabelledTable, ParsedPosts, parse_annotation, parse_cell, trimmed
from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import DEFAULT_LABEL, Annotation, LabelledSpan, Offsets, Post, offsets_to_annotation, rated_post
from sinai_spans.tables.reading import read_columns
from sinai_spans.tables.rows import Cells, Row, Shape
from sinai_spans.tables.writing import write_table

log = logging.getLogger(__name__)
COMMENTS = "comments.csv"
ANNOTATIONS = "annotations.csv"
SPANS = "spans.csv"
RATER_FILES = (COMMENTS, ANNOTATIONS, SPANS)
_MISMATCH = "Use files that belong together."
LABELS = {
    "insult": "insult",
    "profane/obscene": "profanity",
    "threat": "threat",
    "identity based attack": "identity_attack",
    "other toxicity": "other",
}


class Answers(NamedTuple):
    """What a file says of one post: each rater's spans, and each rater's verdict as it is written there."""

    row: Row  # the post's first
    text: str
    raters: list[Annotation]
    votes: list[Any]
    offsets: Offsets | None = None  # of a lone row in the task's form, which names no rater
    tokens: tuple[tuple[int, int], ...] | None = None


def read_span_rows(table: LabelledTable) -> ParsedPosts[Post]:
    """Read a table whose `spans` are labelled spans, or lists of offsets, which keep any white space at their edge."""
    key = table.key("spans", "sinai_spans") or ""
    has_raters = table.is_review or table.key("rater") is not None
    answers = []
    for row, text, where in table.entries():
        value = parse_cell(row.cells.get(key), where)
        if value is None and table.is_review:
            answers.append(Answers(row, text, [], []))
        elif isinstance(value, frozenset):
            answers.append(Answers(row, text, [offsets_to_annotation(value)], [], None if has_raters else value))
        else:
            answers.append(Answers(row, text, [trimmed(parse_annotation(value, text, where), text)], []))
    return marked_posts(table, gathered(table, answers), key)


def gathered(table: LabelledTable, rows: Iterable[Answers], *, by_id: bool = False) -> list[Answers]:
    """Gather the rows that share a text into one post, if they have a `rater` and share any `post`, or else `by_id`.

    Raises:
        InputError: One rater has two different rows for a post.
    """
    rater_key = None if table.is_review else table.key("rater")
    id_key = table.key("post" if rater_key else "id") if rater_key or by_id else None
    posts: dict[Hashable, Answers] = {}
    by_rater: dict[Hashable, Answers] = {}
    for index, answer in enumerate(rows):
        id_ = answer.row.stripped(id_key)
        identity = (id_, answer.text) if rater_key or id_ else index
        rater = answer.row.stripped(rater_key)
        earlier = by_rater.setdefault((identity, rater), answer) if rater_key else answer
        if (earlier.raters, earlier.votes) != (answer.raters, answer.votes):
            where = table.where(answer.row)
            raise InputError(f"{where}: rater {excerpt(rater)} has other spans for this text above. Keep one row.")
        post = posts.setdefault(identity, answer)
        if earlier is answer and post is not answer:
            posts[identity] = post._replace(raters=post.raters + answer.raters, votes=post.votes + answer.votes)
    return list(posts.values())


def marked_posts(table: LabelledTable, answers: Sequence[Answers], *used: str | None) -> ParsedPosts[Post]:
    """The posts that have a rater. `used` are the keys of the columns that have been read, beside the text's."""
    rated = [answer for answer in answers if answer.raters]
    if len(rated) < len(answers):
        log.warning("%s: left out %d post(s) that nobody has annotated.", table.source, len(answers) - len(rated))
    posts = []
    for _, text, raters, _, offsets, tokens in rated:
        if table.options.drop_empty_raters and any(raters):
            raters = list(filter(None, raters))
        posts.append(rated_post(text, raters, tokens=tokens) if offsets is None else Post(text, offsets))
    read_keys = {*used, table.text_column.path[0], table.key("rater"), table.key("post")}
    return ParsedPosts(posts, [key for key in table.columns if key not in read_keys], table, [one.row for one in rated])


def render_semeval(posts: Iterable[Post]) -> str:
    """Give the posts as the text of a CSV file in the task's form."""
    file = io.BytesIO()
    records = (({"spans": sorted(post.offsets), "text": post.text}, Cells()) for post in posts)
    write_table(file, "csv", Shape({"spans": "spans", "text": "text"}), records)
    return file.getvalue().decode()


def rater_files(path: Path) -> list[Path]:
    """The three rater files of a folder that has any of them."""
    paths = [path / name for name in RATER_FILES]
    return paths if any(file.is_file() for file in paths) else []


def read_rater_folder(folder: Path, *, clean_posts: bool = False) -> dict[str, Post]:
    """Posts by their comment id. As in the task, only raters who marked something count, unless `clean_posts`."""
    missing = [name for name in RATER_FILES if not (folder / name).is_file()]
    if missing:
        raise InputError(f"{folder} lacks {', '.join(missing)}. `sinai-spans corpus fetch` gets the rater files.")
    texts = {id_: text for _, id_, text in _keyed(folder / COMMENTS, "comment_id", "comment_text")}
    comments: dict[str, str] = {}
    for where, annotation, comment in _keyed(folder / ANNOTATIONS, "annotation", "comment_id"):
        comments[annotation] = comment.strip()
        if comments[annotation] not in texts:
            raise InputError(f"{where}: {COMMENTS} has no comment {excerpt(comment)}. {_MISMATCH}")
    marked = _read_spans(folder / SPANS, {annotation: len(texts[id_]) for annotation, id_ in comments.items()})
    raters: dict[str, list[Annotation]] = {id_: [] for id_ in texts}
    for annotation, id_ in comments.items():
        if marked[annotation] or clean_posts:
            raters[id_].append(tuple(marked[annotation]))
    unmarked = sum(not found for found in raters.values())
    if unmarked:
        log.info("%s: left out %d post(s) that no rater marked.", folder, unmarked)
    return {id_: rated_post(texts[id_], found) for id_, found in raters.items() if found}


def _keyed(path: Path, key: str, column: str) -> Iterator[tuple[str, str, str]]:
    seen: set[str] = set()
    for where, (id_, value) in read_columns(path, [key, column]):
        id_ = id_.strip()
        if id_ in seen:
            raise InputError(f"{where}: {key} {excerpt(id_)} appears twice. Give each one row.")
        seen.add(id_)
        yield where, id_, value


def _read_spans(path: Path, lengths: dict[str, int]) -> dict[str, list[LabelledSpan]]:
    marked: dict[str, list[LabelledSpan]] = {annotation: [] for annotation in lengths}
    stray = 0
    for where, cells in read_columns(path, ["annotation", "start", "end"], ["type"]):
        annotation, *bounds, kind = map(str.strip, cells)
        if annotation not in lengths:
            raise InputError(f"{where}: {ANNOTATIONS} has no annotation {excerpt(annotation)}. {_MISMATCH}")
        if not all(re.fullmatch(r"-?[0-9]{1,18}(\.0)?", bound) for bound in bounds):
            raise InputError(f"{where}: start and end are whole numbers, not {' and '.join(map(excerpt, bounds))}.")
        given = tuple(int(bound.removesuffix(".0")) for bound in bounds)
        start = max(given[0], 0)
        end = min(given[1], lengths[annotation])
        stray += (start, end) != given or start >= end
        if start < end:
            marked[annotation].append(LabelledSpan(start, end, _label(kind)))
    if stray:
        log.info("%s: cut or left out %d span(s) that are empty or reach outside their text.", path, stray)
    return marked


def _label(kind: str) -> str:
    """A few of the task's type cells are empty or cut short."""
    kind = kind.casefold()
    matches = [label for name, label in LABELS.items() if name.startswith(kind)]
    return matches[0] if len(matches) == 1 else kind or DEFAULT_LABEL
