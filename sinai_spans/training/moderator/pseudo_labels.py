"""A teacher's lessons: annotations sampled from a rater model, for toxic posts that no rater marked."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sinai_spans.corpus.held_out import fingerprint
from sinai_spans.decoding.span_crf import sample_annotations
from sinai_spans.errors import InputError
from sinai_spans.io.files import read_json, sha256, write_text
from sinai_spans.io.progress import progress
from sinai_spans.models.base import Origin
from sinai_spans.models.config import CONFIG_FILE, check_version, read_config
from sinai_spans.models.loading import load_model
from sinai_spans.models.rater_model import PanelModel
from sinai_spans.models.settings import ModeratorSettings
from sinai_spans.spans import JudgedPost, LabelledSpan, Post
from sinai_spans.text.splitters import SPLITTERS

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
ANNOTATIONS = 6
SAVE_EVERY = 500
PseudoLabels = dict[str, list[list[int]]]  # by a post's key, each annotation's starts and ends in turn


def pseudo_label(posts: Sequence[Post], settings: ModeratorSettings, cache: Path) -> tuple[list[Post], Origin]:
    """The teacher is a model folder, whose lessons are then kept in `cache`, or such a file of lessons."""
    keys = [_key(post.text) if _is_pupil(post, settings) else "" for post in posts]
    pupils = {key: post.text for key, post in zip(keys, posts, strict=True) if key}
    teacher = Path(settings.teacher).expanduser()
    if not teacher.exists():
        raise InputError(f"There is no teacher {teacher}. Train it first, or name another with --set teacher=FOLDER.")
    if teacher.is_dir():
        origin = Origin(name=read_config(teacher).recipe, revision=sha256(teacher / CONFIG_FILE), stored=False)
        lessons = _ask(teacher, origin, pupils, cache / f"lessons-{origin.revision[:16]}.json")
    else:
        origin, lessons = _read(teacher)
    log.info(
        "%s marked %d of the %d posts that it may pseudo_label.", origin.name, len(pupils.keys() & lessons), len(pupils)
    )

    def taught(post: Post, key: str) -> Post:
        raters = tuple(tuple(map(LabelledSpan, bounds[::2], bounds[1::2])) for bounds in lessons.get(key, []))
        return replace(post, raters=raters) if raters else post

    return list(map(taught, posts, keys)), origin


def _is_pupil(post: Post, settings: ModeratorSettings) -> bool:
    wanted = isinstance(post, JudgedPost) and post.toxic and settings.sources[post.source].taught
    return wanted and not post.raters and 0 < len(post.text.split()) <= settings.taught_words


def _key(text: str) -> str:
    """Offsets hold for one exact text, so case and spacing count here."""
    return fingerprint(text.encode("utf-8", "replace").hex())[:12]


def _ask(teacher: Path, origin: Origin, pupils: dict[str, str], path: Path) -> PseudoLabels:
    lessons = _read(path)[1] if path.exists() else {}
    if missing := [key for key in pupils if key not in lessons]:
        model = load_model(teacher)
        if not isinstance(model, PanelModel):
            raise InputError(f"A teacher is a rater model or an ensemble of them, which {teacher} is not.")
        with progress("Asking the teacher", len(missing)) as advance:
            for count, key in enumerate(missing, 1):
                lessons[key] = _sample(model, pupils[key], np.random.default_rng(int(key, 16)))
                if count % SAVE_EVERY == 0 or count == len(missing):
                    stored = {"format_version": FORMAT_VERSION, "teacher": origin.model_dump(), "lessons": lessons}
                    write_text(path, json.dumps(stored, separators=(",", ":")) + "\n")
                advance(1)
    return lessons


def _sample(model: PanelModel, text: str, random: np.random.Generator) -> list[list[int]]:
    if not (words := SPLITTERS[model.panel_settings.splitter](text)):
        return []
    raters = model.raters(words)
    mood = random.choice(raters.styles, p=raters.moods)
    styles = random.choice(len(mood), ANNOTATIONS, p=mood)
    annotations: list[list[int]] = [[] for _ in styles]
    for draw, first, stop in zip(*sample_annotations(raters.crfs, styles, random), strict=True):
        annotations[draw] += [words[first].start, words[stop - 1].end]
    return annotations


def _read(path: Path) -> tuple[Origin, PseudoLabels]:
    stored = read_json(path)
    check_version(stored, FORMAT_VERSION, path)
    if not isinstance(stored.get("lessons"), dict) or "teacher" not in stored:
        raise InputError(f"{path} does not hold a teacher's lessons. Name a model folder with --set teacher=FOLDER.")
    return Origin.model_validate(stored["teacher"]), stored["lessons"]
