"""A run's training and dev posts, and the record of where they came from."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeGuard

from sinai_spans.corpus.formats.posts import read_posts
from sinai_spans.corpus.formats.raters import RATER_FILES, read_rater_folder
from sinai_spans.corpus.held_out import without_held_out
from sinai_spans.errors import InputError
from sinai_spans.io.files import sha256
from sinai_spans.models.config import DataFile
from sinai_spans.models.settings import BaseSettings, PanelSettings, RaterSettings
from sinai_spans.spans import JudgedPost, Post

PostSource = Path | list[Post]  # a file, a folder of rater files, or posts in memory
IN_MEMORY = "posts in memory"


@dataclass(frozen=True)
class TrainingData:
    posts: Sequence[Post]
    files: list[DataFile]
    calibration: Sequence[JudgedPost] = ()


def read_source(source: PostSource) -> list[Post]:
    return read_posts(source) if isinstance(source, Path) else source


def is_folder(source: PostSource) -> TypeGuard[Path]:
    return isinstance(source, Path) and source.is_dir()


def read_spans(paths: Sequence[PostSource], settings: BaseSettings, dev: Sequence[Post]) -> TrainingData:
    """The papers' systems take a file as it is, as their authors did."""
    if folders := [path for path in paths if is_folder(path)]:
        raise InputError(f"{folders[0]} is a folder. Only the raters recipes train on a folder of rater files.")
    return _joined(paths, list(map(read_source, paths)))


def read_annotations(paths: Sequence[PostSource], settings: PanelSettings, dev: Sequence[Post]) -> TrainingData:
    """The rater models also read folders of rater files, and leave out dev and test posts."""
    clean = isinstance(settings, RaterSettings) and settings.clean_posts is True
    corpora = []
    for path in paths:
        posts = list(read_rater_folder(path, clean_posts=clean).values()) if is_folder(path) else read_source(path)
        name = str(path) if isinstance(path, Path) else f"The list of {IN_MEMORY}"
        if not (kept := without_held_out(posts, dev, name)):
            raise InputError(f"{name} has no post to learn from that is not also a dev or test post. Split the corpus.")
        corpora.append(kept)
    return _joined(paths, corpora)


def _joined(paths: Sequence[PostSource], corpora: Sequence[Sequence[Post]]) -> TrainingData:
    return TrainingData([post for posts in corpora for post in posts], list(map(describe_file, paths, corpora)))


def describe_file(path: PostSource, posts: Sequence[Post]) -> DataFile:
    if not isinstance(path, Path):
        contents = json.dumps([(post.text, sorted(post.offsets), post.raters, post.tokens) for post in path])
        return DataFile(name=IN_MEMORY, sha256=hashlib.sha256(contents.encode()).hexdigest(), posts=len(posts))
    if path.is_dir():
        digest = hashlib.sha256("".join(sha256(path / name) for name in RATER_FILES).encode()).hexdigest()
        return DataFile(name=path.resolve().name, sha256=digest, posts=len(posts))
    return DataFile(name=path.name, sha256=sha256(path), posts=len(posts))
