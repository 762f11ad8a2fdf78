"""A moderator's sources, each split into posts to train on, to calibrate on, and to measure on."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sinai_spans.corpus.formats.raters import read_rater_folder
from sinai_spans.corpus.held_out import fingerprint, without_held_out
from sinai_spans.errors import InputError
from sinai_spans.models.config import DataFile
from sinai_spans.models.settings import ModeratorSettings, SourceSettings
from sinai_spans.spans import JudgedPost, Post
from sinai_spans.training.data import TrainingData, describe_file, is_folder
from sinai_spans.training.moderator import patterns, sentences
from sinai_spans.training.moderator.context import embed_in_context
from sinai_spans.training.moderator.copies import joined_copies, misspelt_copies
from sinai_spans.training.moderator.tables import read_table

BUILT_IN = {patterns.SOURCE: patterns.FILE, sentences.SOURCE: sentences.FOLDER}


@dataclass
class Source:
    settings: SourceSettings
    train: list[JudgedPost] = field(default_factory=list)
    calibration: list[JudgedPost] = field(default_factory=list)
    held_out: list[JudgedPost] = field(default_factory=list)


def read_training_posts(paths: Sequence[Path], settings: ModeratorSettings, dev: Sequence[Post]) -> TrainingData:
    if len(paths) != 1 or not is_folder(paths[0]):
        raise InputError("A moderator takes one --train: the folder that holds its recipe's sources.")
    sources, files = read_sources(paths[0], settings, dev).values(), []
    for source in sources:
        digest = _digest(locate(paths[0], source.settings), source.train)
        files.append(DataFile(name=source.settings.path, sha256=digest, posts=len(source.train)))
    calibration = [post for source in sources for post in source.calibration]
    return TrainingData([post for source in sources for post in source.train], files, calibration)


def read_sources(folder: Path, settings: ModeratorSettings, dev: Sequence[Post]) -> dict[str, Source]:
    """The split follows each text's hash, so it is the same for every seed and order of rows."""
    sources = {name: _split(_read(folder, name, settings), source) for name, source in settings.sources.items()}
    kept_out = [*dev, *(post for source in sources.values() for post in source.calibration + source.held_out)]
    for name, source in sources.items():
        source.train = _sample(without_held_out(source.train, kept_out, name), source.settings.sample)
    hosts = [
        post.text
        for source in sources.values()
        for post in source.train
        if source.settings.stream and not post.toxic and post.group not in source.settings.borderline_groups
    ]
    for source in sources.values():
        source.train = [
            *source.train * source.settings.repeat,
            *embed_in_context(source.train, hosts, source.settings.in_context, settings.seed),
            *misspelt_copies(source.train, source.settings.misspelt, settings.seed + 1),
            *joined_copies(source.train, source.settings.joined, settings.seed + 2),
        ]
    if len({post.toxic for source in sources.values() if source.settings.stream for post in source.calibration}) < 2:
        raise InputError("Calibration needs both toxic and other posts. Raise the hold_out of a stream source.")
    return sources


def locate(folder: Path, source: SourceSettings) -> Path:
    return BUILT_IN.get(source.path, folder / source.path)


def _digest(path: Path, posts: Sequence[JudgedPost]) -> str:
    if path == sentences.FOLDER:
        return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(path.glob("*.txt")))).hexdigest()
    return describe_file(path, posts).sha256


def _read(folder: Path, name: str, settings: ModeratorSettings) -> list[JudgedPost]:
    source = settings.sources[name]
    if (path := locate(folder, source)) == patterns.FILE:
        posts = patterns.pattern_posts()
    elif path == sentences.FOLDER:
        posts = sentences.sentence_posts()
    elif path.is_dir():
        posts = [_with_raters_kinds(post, settings.kinds) for post in read_rater_folder(path).values()]
    else:
        posts = read_table(path, source, settings.kinds)
    # A post that is not toxic has no kind of abuse, though it may be about one of the topics.
    absent = dict.fromkeys({*settings.kinds} - {*settings.topic_kinds} | {*source.clean_posts_lack}, 0.0)

    def kinds(post: JudgedPost) -> dict[str, float]:
        rated = {kind: share for kind, share in post.kinds.items() if kind not in source.ignored_kinds}
        return rated if post.toxic else absent | rated

    return [replace(post, source=name, kinds=kinds(post)) for post in posts]


def _with_raters_kinds(post: Post, kinds: Sequence[str]) -> JudgedPost:
    """A rater gave each span one label, so its labels compete: half of the raters are enough for a kind."""
    typed = [used for annotation in post.raters if (used := {span.label for span in annotation} & set(kinds))]
    shares = {kind: min(2 * sum(kind in used for used in typed) / len(typed), 1) for kind in kinds} if typed else {}
    return JudgedPost(post.text, post.offsets, post.raters, kinds=shares)


def _split(posts: Sequence[JudgedPost], settings: SourceSettings) -> Source:
    source = Source(settings)
    words, contradicting = _any_of(settings.hold_out_words, r"\b"), _any_of(settings.contradicting_words, "")
    for post in posts:
        if not post.toxic and contradicting.search(post.text):
            continue
        place = int(fingerprint(post.text)[:8], 16) / 16**8
        if post.group in settings.hold_out_groups or words.search(post.text):
            source.held_out.append(post)
        elif place >= settings.hold_out or (not post.toxic and post.group in settings.borderline_groups):
            if not 0 < settings.longest < len(post.text.split()):
                source.train.append(post)
        else:
            (source.calibration if place < settings.hold_out / 2 else source.held_out).append(post)
    return source


def _any_of(words: Sequence[str], ending: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, words)) or '(?!)'}){ending}", re.IGNORECASE)


def _sample(posts: list[JudgedPost], size: int) -> list[JudgedPost]:
    """Groups take turns, so that a large one does not crowd out the rest."""
    if not size:
        return posts
    taken, turns = Counter[str](), []
    for post in sorted(posts, key=lambda post: fingerprint(post.text)[8:]):
        taken[post.group] += 1
        turns.append((taken[post.group], post))
    return [post for _, post in sorted(turns, key=lambda turn: turn[0])[:size]]
