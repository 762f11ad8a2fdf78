"""A moderator's sources, each split into posts to train on, to calibrate on, and to measure on."""

import hashlib
import html
import json
import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sinai_spans.corpus.spans import read_rater_folder
from sinai_spans.corpus.task import fingerprint, without_held_out
from sinai_spans.errors import InputError, excerpt
from sinai_spans.models.config import DataFile
from sinai_spans.moderator import sentences
from sinai_spans.moderator.settings import ModeratorSettings, SourceSettings
from sinai_spans.moderator.train.augment import (
    WholePost,
    favouring_short,
    joined_copies,
    misspelt_copies,
    padded_copies,
    short_sentences,
    with_replacement,
)
from sinai_spans.moderator.train.fetch import is_left_out
from sinai_spans.spans import JudgedPost, LabelledSpan, Post, offsets_to_ranges
from sinai_spans.tables.reading import read_columns
from sinai_spans.training.data import PostSource, TrainingData, describe_file, is_folder

BUILT_IN = {sentences.PATTERNS_SOURCE: sentences.PATTERNS_FILE, sentences.SENTENCES_SOURCE: sentences.SENTENCES_FOLDER}
LEAST_PADDING_WORDS = 6
ANONYMISED = re.compile(r"@(?:user|url)\b[,:]?")  # which stand mostly in toxic rows

GROUP_COLUMNS = ("group", "source", "template", "counter_speech")


@dataclass
class Source:
    settings: SourceSettings
    train: list[JudgedPost] = field(default_factory=list)
    calibration: list[JudgedPost] = field(default_factory=list)
    held_out: list[JudgedPost] = field(default_factory=list)
    certain: list[JudgedPost] = field(default_factory=list)  # those that `lift` asks for
    pool: list[JudgedPost] = field(default_factory=list)  # all that are not held out, sampled or not


def read_training_posts(paths: Sequence[PostSource], settings: ModeratorSettings, dev: Sequence[Post]) -> TrainingData:
    if len(paths) != 1 or not is_folder(paths[0]):
        raise InputError("A moderator takes one --train: the folder that holds its recipe's sources.")
    sources = read_sources(paths[0], settings, dev).values()
    files = []
    for source in sources:
        digest = _digest(locate(paths[0], source.settings), source.train)
        files.append(DataFile(name=source.settings.path, sha256=digest, posts=len(source.train)))
    return TrainingData(
        [post for source in sources for post in source.train],
        files,
        calibration=[post for source in sources for post in source.calibration],
        pool=[post for source in sources for post in source.pool],
        certain=[post for source in sources for post in source.certain],
    )


def read_sources(folder: Path, settings: ModeratorSettings, dev: Sequence[Post]) -> dict[str, Source]:
    """The split follows each text's hash, so it is the same for every seed and order of rows."""
    present = {name: source for name, source in settings.sources.items() if not is_left_out(folder, source.path)}
    sources = {name: _split(_read(folder, name, settings), source) for name, source in present.items()}
    if len({post.toxic for source in sources.values() if source.settings.stream for post in source.calibration}) < 2:
        raise InputError("Calibration needs both toxic and other posts. Raise the hold_out of a stream source.")
    kept_out = [*dev, *(post for source in sources.values() for post in source.calibration + source.held_out)]
    # Clean posts in a language that has no toxic ones would teach that the language is clean.
    languages = {post.language for source in sources.values() for post in source.train if post.toxic}
    languages.add("")
    for name, source in sources.items():
        source.pool = [post for post in without_held_out(source.train, kept_out, name) if post.language in languages]

    everyday: dict[str, list[str]] = defaultdict(list)
    for source in sources.values():
        if source.settings.pads_others:
            for post in short_sentences([post for post in source.pool if not post.toxic]):
                if len(post.text.split()) >= LEAST_PADDING_WORDS:
                    everyday[post.language].append(post.text)
    for source in sources.values():
        source.train = _posts_to_train_on(source, everyday, settings)
        if source.settings.lift:
            drawn = favouring_short(source.pool, source.settings.lift, settings.language, settings.seed)
            copies = padded_copies(drawn, everyday, len(drawn), settings.seed + 3)
            source.certain = _sample(source.pool, source.settings.lift) + copies
    return sources


def _posts_to_train_on(source: Source, everyday: dict[str, list[str]], settings: ModeratorSettings) -> list[JudgedPost]:
    """The sample that is learnt whole, and the one that is learnt by sentences, with its copies."""
    longest = source.settings.longest or math.inf
    suitable = [post for post in source.pool if len(post.text.split()) <= longest]
    whole = _sample(suitable, source.settings.whole) if source.settings.whole else []
    posts = _sample(suitable, source.settings.sample, last={post.text for post in whole})
    every = [
        *map(WholePost.of, whole),
        *posts * source.settings.repeat,
        *padded_copies(posts, everyday, source.settings.padded, settings.seed),
        *misspelt_copies(posts, source.settings.misspelt, settings.seed + 1),
        *joined_copies(posts, source.settings.joined, settings.seed + 2),
    ]
    if settings.data_share == 1:
        return every
    return random.Random(settings.seed).sample(every, round(settings.data_share * len(every)))


def locate(folder: Path, source: SourceSettings) -> Path:
    return BUILT_IN.get(source.path, folder / source.path)


def _digest(path: Path, posts: Sequence[JudgedPost]) -> str:
    if path == sentences.SENTENCES_FOLDER:
        return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(path.glob("*.txt")))).hexdigest()
    return describe_file(path, posts).sha256


def _read(folder: Path, name: str, settings: ModeratorSettings) -> list[JudgedPost]:
    source = settings.sources[name]
    path = locate(folder, source)
    if path == sentences.PATTERNS_FILE:
        posts = sentences.pattern_posts()
    elif path == sentences.SENTENCES_FOLDER:
        posts = sentences.sentence_posts()
    elif path.is_dir():
        posts = [_with_raters_kinds(post, settings.kinds) for post in read_rater_folder(path).values()]
    else:
        posts = read_table(path, source, settings.kinds)
    # A post that is not toxic has no kind of abuse, though it may be about one of the topics.
    absent = dict.fromkeys({*settings.kinds} - {*settings.topic_kinds} | {*source.clean_posts_lack}, 0.0)

    def kinds(post: JudgedPost) -> dict[str, float]:
        rated = {kind: share for kind, share in post.kinds.items() if kind not in source.ignored_kinds}
        if post.toxic and rated.get("threat", 0.0) >= 0.5 and "severe" in settings.kinds:
            rated["severe"] = max(rated.get("severe", 0.0), rated["threat"])
        return rated if post.toxic else absent | rated

    return [replace(post, source=name, language=post.language or source.language, kinds=kinds(post)) for post in posts]


def _with_raters_kinds(post: Post, kinds: Sequence[str]) -> JudgedPost:
    """A rater gave each span one label, so its labels compete: half of the raters are enough for a kind."""
    by_rater = [{span.label for span in annotation} & set(kinds) for annotation in post.raters]
    typed = [used for used in by_rater if used]
    shares = {kind: min(2 * sum(kind in used for used in typed) / len(typed), 1) for kind in kinds} if typed else {}
    return JudgedPost(post.text, post.offsets, post.raters, kinds=shares)


def _split(posts: Sequence[JudgedPost], settings: SourceSettings) -> Source:
    source = Source(settings)
    words = _any_of(settings.hold_out_words, r"\b")
    contradicting = _any_of(settings.contradicting_words, "")
    for post in posts:
        if not post.toxic and (settings.toxic_only or contradicting.search(post.text)):
            continue
        place = int(fingerprint(post.text)[:8], 16) / 16**8
        post = without_marks(post, ANONYMISED)
        if post.group in settings.hold_out_groups or words.search(post.text):
            source.held_out.append(post)
        elif place >= settings.hold_out or (not post.toxic and post.group in settings.borderline_groups):
            source.train.append(post)
        else:
            (source.calibration if place < settings.hold_out / 2 else source.held_out).append(post)
    return source


def _any_of(words: Sequence[str], ending: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, words)) or '(?!)'}){ending}", re.IGNORECASE)


def _sample(posts: list[JudgedPost], size: int, last: Container[str] = ()) -> list[JudgedPost]:
    """Classes, groups, languages and threats take turns, so that a large one does not crowd out the rest.

    In each of them, the posts whose texts are in `last` are taken only when the others have run out.
    """
    if not size:
        return posts
    taken = Counter[tuple[bool, str, str, bool]]()
    turns = []
    for post in sorted(posts, key=lambda post: (post.text in last, fingerprint(post.text)[8:])):
        stratum = post.toxic, post.group, post.language, post.kinds.get("threat", 0.0) >= 0.5
        taken[stratum] += 1
        turns.append((taken[stratum], post))
    return [post for _, post in sorted(turns, key=lambda turn: turn[0])[:size]]


def read_table(path: Path, source: SourceSettings, kinds: Sequence[str]) -> list[JudgedPost]:
    """A post's group is the first of `GROUP_COLUMNS` that it has. A kind with an empty cell was not rated."""
    placeholders = re.compile("|".join(rf"(?<!\w){re.escape(text)}(?!\w)" for text in source.placeholders) or "(?!)")
    optional = ["label", "spans", "language", *kinds, *GROUP_COLUMNS]
    posts = []
    for where, (text, label, offsets, language, *cells) in read_columns(path, ["text"], optional):
        spans = _spans(offsets, source.span_label, where)
        toxic = bool(spans) if offsets.strip() and not label.strip() else _is_toxic(label, source, where)
        post = JudgedPost(
            html.unescape(text) if source.placeholders and not spans else text,
            raters=(spans,) if spans and toxic else (),
            toxic=toxic,
            group=next(filter(None, cells[len(kinds) :]), "").strip(),
            language=language,
            kinds={kind: _share(cell, where) for kind, cell in zip(kinds, cells, strict=False) if cell.strip()},
        )
        posts.append(without_marks(post, placeholders))
    return posts


def without_marks(post: JudgedPost, marks: re.Pattern[str]) -> JudgedPost:
    for mark in reversed(list(marks.finditer(post.text))):
        post = with_replacement(post, mark.start(), mark.end(), "")
    return post


def _is_toxic(label: str, source: SourceSettings, where: str) -> bool:
    digit = label.strip().removesuffix(".0")
    if not digit and (source.unrated_is_clean or source.toxic_only):
        return False
    if digit not in ("0", "1"):
        raise InputError(f"{where}: the label is 1 for toxic and 0 for not, not {excerpt(label)}.")
    return digit == "1"


def _spans(cell: str, label: str, where: str) -> tuple[LabelledSpan, ...]:
    if not re.fullmatch(r"(\[\s*(\d+(\s*,\s*\d+)*)?\s*\])?", cell.strip()):
        raise InputError(f"{where}: spans is a list of character offsets, not {excerpt(cell)}.")
    offsets = json.loads(cell.strip() or "[]")
    return tuple(LabelledSpan(start, end, label) for start, end in offsets_to_ranges(offsets))


def _share(cell: str, where: str) -> float:
    if not re.fullmatch(r"0?\.\d+|0|1(\.0*)?", cell.strip()):
        raise InputError(f"{where}: a kind's cell is empty, or a share from 0 to 1, not {excerpt(cell)}.")
    return float(cell)
