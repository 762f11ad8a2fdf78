"""A run's training and dev posts, and the record of where they came from."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeGuard

from sinai_spans.corpus.formats import raters
from sinai_spans.corpus.formats.labelled import ReadOptions
from sinai_spans.corpus.formats.posts import corpus_files, read_posts
from sinai_spans.corpus.held_out import without_held_out
from sinai_spans.errors import InputError
from sinai_spans.families.raters.settings import PanelSettings, RaterSettings
from sinai_spans.io.files import sha256
from sinai_spans.models.config import DataFile
from sinai_spans.models.settings import BaseSettings
from sinai_spans.spans import JudgedPost, Post
from sinai_spans.tables.columns import has_text
from sinai_spans.tables.reading import open_table
from sinai_spans.tables.rows import first_row
from sinai_spans.tables.token_lines import SentenceRow


class ChosenColumn(NamedTuple):
    """A column file, and the column of tags that the user chose, counted from 1."""

    path: Path
    tag_column: int


PostSource = Path | ChosenColumn | list[Post]  # a corpus's file or folder, or posts in memory
IN_MEMORY = "posts in memory"


@dataclass(frozen=True)
class TrainingData:
    posts: Sequence[Post]
    files: list[DataFile]
    calibration: Sequence[JudgedPost] = ()
    unlabelled: Sequence[str] = ()  # further texts, which a model may learn from without their labels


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
    return is_folder(source) and bool(raters.files(source))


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
            posts = list(raters.read_rater_folder(source, clean_posts=clean).values())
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
