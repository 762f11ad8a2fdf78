"""Each rater's own spans: the gold rule, and the task's three rater files."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sinai_spans.errors import InputError, excerpt
from sinai_spans.spans import DEFAULT_LABEL, Annotation, LabelledSpan, Post, offsets_of
from sinai_spans.tables.reading import read_columns

log = logging.getLogger(__name__)
COMMENTS = "comments.csv"
ANNOTATIONS = "annotations.csv"
SPANS = "spans.csv"
RATER_FILES = (COMMENTS, ANNOTATIONS, SPANS)
LABELS = {
    "insult": "insult",
    "profane/obscene": "profanity",
    "threat": "threat",
    "identity based attack": "identity_attack",
    "other toxicity": "other",
}


def rated_post(text: str, raters: Sequence[Annotation]) -> Post:
    """The gold rule: a span is gold if at least half of the raters chose exactly it."""
    post = Post(text, raters=tuple(raters))
    return replace(post, offsets=offsets_of(post.spans))


def without_empty_raters(post: Post) -> Post:
    """The post without the raters who marked nothing. One that nobody marked stays as it is, and so is clean."""
    if not any(post.raters):
        return post
    post = replace(post, raters=tuple(filter(None, post.raters)))
    return replace(post, offsets=offsets_of(post.spans))


def files(path: Path) -> list[Path]:
    """The three rater files of a folder that has any of them."""
    paths = [path / name for name in RATER_FILES]
    return paths if any(file.is_file() for file in paths) else []


def read(folder: Path) -> list[Post]:
    """The posts of a folder of rater files, with the task's gold."""
    return list(read_rater_folder(folder).values())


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
            raise InputError(f"{where}: {COMMENTS} has no comment {excerpt(comment)}. Use files that belong together.")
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
            raise InputError(
                f"{where}: {ANNOTATIONS} has no annotation {excerpt(annotation)}. Use files that belong together."
            )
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
