"""A run's training and dev posts, the record of where they came from, and the labels that a model learns from them."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.corpus.reading import corpus_files, read_posts
from sinai_spans.corpus.spans import rater_files, read_rater_folder
from sinai_spans.corpus.task import without_held_out
from sinai_spans.errors import InputError
from sinai_spans.families.nested.model import crossing_share
from sinai_spans.families.nested.settings import NestedSettings
from sinai_spans.families.raters.settings import EnsembleSettings, PanelSettings, RaterSettings
from sinai_spans.io.files import sha256
from sinai_spans.metrics import has_labels
from sinai_spans.models.config import DataFile
from sinai_spans.models.settings import BaseSettings, LabelledSettings
from sinai_spans.spans import DEFAULT_LABEL, JudgedPost, Post
from sinai_spans.tables.column_file import SentenceRow
from sinai_spans.tables.columns import has_text, listing
from sinai_spans.tables.reading import open_table
from sinai_spans.tables.rows import first_row
from sinai_spans.text.tags import overlapped_spans
from sinai_spans.text.words import is_blank

log = logging.getLogger(__name__)

IN_MEMORY = "posts in memory"
CHECKED_POSTS = 2000
TOLERATED_CUTS = 0.1  # the share of spans that may cut a word. In the task's own data, 2% do.
TOLERATED_CROSSING = 0.01  # the share of spans that a nested tagger gives up, to keep its spans in a tree


class ChosenColumn(NamedTuple):
    """A column file, and the column of tags that the user chose, counted from 1."""

    path: Path
    tag_column: int


PostSource = Path | ChosenColumn | list[Post]  # a corpus's file or folder, or posts in memory


@dataclass(frozen=True)
class TrainingData:
    posts: Sequence[Post]
    files: list[DataFile]
    calibration: Sequence[JudgedPost] = ()
    pool: Sequence[JudgedPost] = ()  # all the posts that `posts` were sampled from, without copies


def file_source(path: Path, tag_column: int | None) -> Path | ChosenColumn:
    """The source for a corpus at a path, given what the user said of its column of tags."""
    return path if tag_column is None or path.is_dir() else ChosenColumn(path, tag_column)


def read_source(source: PostSource) -> list[Post]:
    """The posts of a source, with their gold spans."""
    if isinstance(source, ChosenColumn):
        return read_posts(source.path, ReadOptions(tag_column=source.tag_column))
    return read_posts(source) if isinstance(source, Path) else source


def is_folder(source: PostSource) -> TypeGuard[Path]:
    """Whether a source is a folder of any kind."""
    return isinstance(source, Path) and source.is_dir()


def is_rater_folder(source: PostSource) -> TypeGuard[Path]:
    """Whether a source is a folder of the task's rater files."""
    return is_folder(source) and bool(rater_files(source))


def read_spans(paths: Sequence[PostSource], settings: BaseSettings, dev: Sequence[Post]) -> TrainingData:
    """The papers' systems take a file as it is, as their authors did."""
    for path in paths:
        if is_rater_folder(path):
            raise InputError(f"{path} is a folder. Only the raters recipes train on a folder of rater files.")
    return _joined(paths, list(map(read_source, paths)))


def read_annotations(paths: Sequence[PostSource], settings: PanelSettings, dev: Sequence[Post]) -> TrainingData:
    """The rater models also read folders of rater files, and leave out dev and test posts."""
    clean = isinstance(settings, RaterSettings) and settings.clean_posts is True
    corpora = []
    for source in paths:
        if is_rater_folder(source):
            posts = list(read_rater_folder(source, clean_posts=clean).values())
        else:
            posts = read_source(source)
        path = source.path if isinstance(source, ChosenColumn) else source
        name = str(path) if isinstance(path, Path) else f"The list of {IN_MEMORY}"
        kept = without_held_out(posts, dev, name)
        if not kept:
            raise InputError(f"{name} has no post to learn from that is not also a dev or test post. Split the corpus.")
        corpora.append(kept)
    return _joined(paths, corpora)


def _joined(paths: Sequence[PostSource], corpora: Sequence[Sequence[Post]]) -> TrainingData:
    return TrainingData([post for posts in corpora for post in posts], list(map(describe_file, paths, corpora)))


def describe_file(source: PostSource, posts: Sequence[Post]) -> DataFile:
    """The record of a source for a model's folder. Its hash tells whether a resumed run has the same data."""
    if isinstance(source, ChosenColumn):
        return _describe_column(source, posts)
    if not isinstance(source, Path):
        contents = json.dumps([(post.text, sorted(post.offsets), post.raters, post.tokens) for post in source])
        return DataFile(name=IN_MEMORY, sha256=_hash(contents), posts=len(posts))
    files = corpus_files(source)
    digest = sha256(source) if files == [source] else _hash("".join(map(sha256, files)))
    return DataFile(name=source.resolve().name if source.is_dir() else source.name, sha256=digest, posts=len(posts))


def _describe_column(source: ChosenColumn, posts: Sequence[Post]) -> DataFile:
    """A file's own hash stands for its last column. Any other column is other data."""
    whole = describe_file(source.path, posts)
    with open_table(source.path, has_text(None)) as table:
        _, first = first_row(table)
    if not isinstance(first, SentenceRow) or source.tag_column in (-1, first.layout.width):
        return whole
    name = f"{whole.name}, column {source.tag_column}"
    return DataFile(name=name, sha256=_hash(f"{whole.sha256} {source.tag_column}"), posts=len(posts))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def with_labels(settings: BaseSettings, posts: Sequence[Post], stated: frozenset[str]) -> BaseSettings:
    """The settings with the corpus's labels, unless they name labels of their own."""
    if not isinstance(settings, LabelledSettings):
        if has_labels(post.spans for post in posts):
            log.warning("A %s marks spans without labels. Every other family learns the corpus's.", settings.family)
        return settings
    found = {span.label for post in posts for annotation in post.annotations for span in annotation}
    update: dict[str, Any] = {}
    if settings.labels:
        unused = set(settings.labels) - found
        if unused and "labels" in stated:
            log.warning("No training span has the label %s. The corpus has %s.", _listed(unused), _listed(found))
    elif "labels" not in stated:
        labels = _labels_to_learn(settings, posts, found)
        if labels:
            log.info("Learning the labels %s.", listing(labels))
            update["labels"] = labels
    if isinstance(settings, EnsembleSettings):
        update["members"] = {name: member.model_copy(update=update) for name, member in settings.members.items()}
    if isinstance(settings, NestedSettings) and "crossing" not in stated and crossing_share(posts) > TOLERATED_CROSSING:
        log.info("The corpus has spans that cross or share their words, so the tagger's may too.")
        update["crossing"] = True
    names_kinds = any(label.casefold() != DEFAULT_LABEL for label in update.get("labels", settings.labels))
    if names_kinds and not isinstance(settings, PanelSettings) and "metric" not in stated:
        update["metric"] = "span_f1"  # character F1 is blind to labels
    return settings.model_copy(update=update)


def _labels_to_learn(settings: LabelledSettings, posts: Sequence[Post], found: set[str]) -> tuple[str, ...]:
    """None for a corpus that only says which characters are toxic, which the papers' systems learn as published."""
    if isinstance(settings, PanelSettings):
        return tuple(sorted(found)) if len(found) > 1 else ()
    gold = [post.spans for post in posts]
    learns_overlaps = isinstance(settings, NestedSettings) and any(map(overlapped_spans, gold))
    if has_labels(gold) or learns_overlaps or any(map(_has_touching_spans, posts)):
        return tuple(sorted({span.label for spans in gold for span in spans}))
    return ()


def _has_touching_spans(post: Post) -> bool:
    """A list of offsets has no spans of its own, so only a file that names each span can have two that touch."""
    pairs = pairwise(post.spans if post.raters else ())
    return any(one.end <= other.start and is_blank(post.text[one.end : other.start]) for one, other in pairs)


def _listed(labels: set[str]) -> str:
    return listing(sorted(labels))


def warn_of_cut_words(settings: BaseSettings, posts: Sequence[Post]) -> None:
    """A model marks whole words, so it can never find a span that begins or ends inside one."""
    marked = [post for post in posts if post.offsets and post.tokens is None]
    analyzer = settings.analyzer()
    spans = 0
    cutting = 0
    for post in marked[:: 1 + len(marked) // CHECKED_POSTS]:
        inside_words = {place for word in analyzer.words(post) for place in range(word.start + 1, word.end)}
        spans += len(post.spans)
        cutting += sum(span.start in inside_words or span.end in inside_words for span in post.spans)
    if cutting > TOLERATED_CUTS * spans:
        log.warning(
            "%.0f%% of the training spans begin or end inside a word of the %s splitter, so the model cannot learn "
            "them. %s",
            100 * cutting / spans,
            settings.splitter,
            "Check the offsets with `sinai-spans corpus check`."
            if settings.splitter == "unicode"
            else "Name the corpus's language with --set language=CODE, or try --set splitter=unicode.",
        )


def warn_of_overlaps(settings: BaseSettings, posts: Sequence[Post]) -> None:
    """A tagger gives each word one tag, so of two gold spans that overlap it learns the earlier or outer one."""
    learns_each_rater = isinstance(settings, PanelSettings) and any(len(post.raters) > 1 for post in posts)
    if isinstance(settings, NestedSettings) or learns_each_rater:
        return
    labels = settings.labels if isinstance(settings, LabelledSettings) else ()
    total = 0
    hidden: Counter[str] = Counter()
    for post in posts:
        spans = [span for span in post.spans if not labels or span.label in labels]
        total += len(spans)
        hidden.update(span.label for span in overlapped_spans(spans))
    if hidden:
        log.warning(
            "%d of the %d training spans lie inside or overlap another (%s). This tagger gives each word one tag, so "
            "it leaves them out wherever the earlier or outer span covers them.%s",
            hidden.total(),
            total,
            ", ".join(f"{label} {count}" for label, count in hidden.most_common()),
            " The recipe litbank-roberta learns nested spans." if labels else "",
        )
