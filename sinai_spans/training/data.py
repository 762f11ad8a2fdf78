"""A run's training and dev posts, and the record of where they came from."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sinai_spans.corpus.held_out import without_held_out
from sinai_spans.errors import InputError
from sinai_spans.formats.columns import listing
from sinai_spans.formats.posts import read_posts
from sinai_spans.formats.raters import RATER_FILES, read_rater_folder
from sinai_spans.io.files import sha256
from sinai_spans.models.config import DataFile
from sinai_spans.models.settings import EnsembleSettings, ModeratorSettings, PanelSettings, RaterSettings, Settings
from sinai_spans.spans import JudgedPost, Post
from sinai_spans.training.moderator.sources import locate, read_sources

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingData:
    posts: Sequence[Post]
    files: list[DataFile]
    calibration: Sequence[JudgedPost] = ()


def read_training_data(paths: Sequence[Path], settings: Settings, dev: Sequence[Post]) -> TrainingData:
    if isinstance(settings, ModeratorSettings):
        if len(paths) != 1 or not paths[0].is_dir():
            raise InputError("A moderator takes one --train: the folder that holds its recipe's sources.")
        sources = read_sources(paths[0], settings, dev)
        files = [describe_file(locate(paths[0], source.settings), source.train) for source in sources.values()]
        return TrainingData(
            [post for source in sources.values() for post in source.train],
            [
                file.model_copy(update={"name": source.settings.path})
                for file, source in zip(files, sources.values(), strict=True)
            ],
            [post for source in sources.values() for post in source.calibration],
        )
    corpora = [_read_posts(path, settings, dev) for path in paths]
    return TrainingData([post for posts in corpora for post in posts], list(map(describe_file, paths, corpora)))


def _read_posts(path: Path, settings: Settings, dev: Sequence[Post]) -> list[Post]:
    """The papers' systems take a file as it is, as their authors did. The rater models leave out held-out posts."""
    if not isinstance(settings, PanelSettings):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Only the raters recipes train on a folder of rater files.")
        return read_posts(path)
    clean = isinstance(settings, RaterSettings) and settings.clean_posts is True
    posts = list(read_rater_folder(path, clean_posts=clean).values()) if path.is_dir() else read_posts(path)
    if not (kept := without_held_out(posts, dev, str(path))):
        raise InputError(f"{path} has no post to learn from that is not also a dev or test post. Split the corpus.")
    return kept


def with_labels(settings: Settings, posts: Sequence[Post]) -> Settings:
    """A rater model learns a corpus's labels, unless its recipe names some."""
    labels = tuple(sorted({mark.label for post in posts for annotation in post.raters for mark in annotation}))
    if len(labels) < 2 or (isinstance(settings, PanelSettings) and settings.labels):
        return settings
    if not isinstance(settings, PanelSettings):
        log.warning("A %s marks spans without labels. To keep the corpus's, train raters-minilm.", settings.family)
        return settings
    log.info("Learning the labels %s.", listing(labels))
    update: dict[str, object] = {"labels": labels}
    if isinstance(settings, EnsembleSettings):
        update["members"] = {name: member.model_copy(update=update) for name, member in settings.members.items()}
    return settings.model_copy(update=update)


def describe_file(path: Path, posts: Sequence[Post]) -> DataFile:
    if path.is_dir():
        digest = hashlib.sha256("".join(sha256(path / name) for name in RATER_FILES).encode()).hexdigest()
        return DataFile(name=path.resolve().name, sha256=digest, posts=len(posts))
    return DataFile(name=path.name, sha256=sha256(path), posts=len(posts))
