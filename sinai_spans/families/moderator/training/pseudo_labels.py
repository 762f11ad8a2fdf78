"""Pseudo-labels: annotations sampled from a teacher, which is a rater model, for toxic posts that no rater marked."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sinai_spans.corpus.task import fingerprint
from sinai_spans.decoding.raters import Raters, sample_annotations
from sinai_spans.errors import InputError
from sinai_spans.families.loading import load_model, read_config
from sinai_spans.families.moderator.model import Moderator
from sinai_spans.families.moderator.settings import ModeratorSettings
from sinai_spans.families.raters.model import RaterModel
from sinai_spans.io.files import read_json, sha256, write_text
from sinai_spans.io.terminal import progress
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import CONFIG_FILE, Origin, check_version
from sinai_spans.spans import JudgedPost, LabelledSpan, Post
from sinai_spans.text.splitters import Word

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
ANNOTATIONS = 6
SAVE_EVERY = 500
PseudoLabels = dict[str, list[list[int]]]  # by a post's key, each annotation's starts and ends in turn


def pseudo_label(posts: Sequence[Post], settings: ModeratorSettings, cache: Path) -> tuple[list[Post], Origin]:
    """The teacher is a model folder, whose pseudo-labels are then kept in `cache`, or such a file of them."""
    keys = [_key(post.text) if _needs_spans(post, settings) else "" for post in posts]
    texts = {key: post.text for key, post in zip(keys, posts, strict=True) if key}
    teacher = Path(settings.teacher).expanduser()
    if not teacher.exists():
        raise InputError(f"There is no teacher {teacher}. Train it first, or name another with --set teacher=FOLDER.")
    if teacher.is_dir():
        origin = Origin(name=read_config(teacher).recipe, revision=sha256(teacher / CONFIG_FILE), stored=False)
        sampled = _ask(teacher, origin, texts, cache / f"lessons-{origin.revision[:16]}.json")
    else:
        origin, sampled = _read(teacher)
    log.info(
        "%s marked %d of the %d posts that need pseudo-labels.", origin.name, len(texts.keys() & sampled), len(texts)
    )

    def with_spans(post: Post, key: str) -> Post:
        raters = tuple(tuple(map(LabelledSpan, bounds[::2], bounds[1::2])) for bounds in sampled.get(key, []))
        return replace(post, raters=raters) if raters else post

    return list(map(with_spans, posts, keys)), origin


def _needs_spans(post: Post, settings: ModeratorSettings) -> bool:
    wanted = isinstance(post, JudgedPost) and post.toxic and settings.sources[post.source].pseudo_label
    return wanted and not post.raters and 0 < len(post.text.split()) <= settings.pseudo_label_words


def _key(text: str) -> str:
    """Offsets hold for one exact text, so case and spacing count here."""
    return fingerprint(text.encode("utf-8", "replace").hex())[:12]


def _ask(teacher: Path, origin: Origin, texts: dict[str, str], path: Path) -> PseudoLabels:
    sampled = _read(path)[1] if path.exists() else {}
    missing = [key for key in texts if key not in sampled]
    if missing:
        model = load_model(ModelChoice.of(teacher))
        if not isinstance(model, RaterModel | Moderator):
            raise InputError(f"A teacher is a rater model or an ensemble of them, which {teacher} is not.")
        with progress("Asking the teacher", len(missing)) as advance:
            for count, key in enumerate(missing, 1):
                sampled[key] = _sample(model, texts[key], np.random.default_rng(int(key, 16)))
                if count % SAVE_EVERY == 0 or count == len(missing):
                    stored = {"format_version": FORMAT_VERSION, "teacher": origin.model_dump(), "lessons": sampled}
                    write_text(path, json.dumps(stored, separators=(",", ":")) + "\n")
                advance(1)
    return sampled


def _sample(model: RaterModel | Moderator, text: str, random: np.random.Generator) -> list[list[int]]:
    found = _words_and_raters(model, text)
    if found is None:
        return []
    words, raters = found
    weights = random.choice(raters.rater_weights, p=raters.post_weights)
    components = random.choice(len(weights), ANNOTATIONS, p=weights)
    annotations: list[list[int]] = [[] for _ in components]
    for draw, first, stop in zip(*sample_annotations(raters.crfs, components, random), strict=True):
        annotations[draw] += [words[first].start, words[stop - 1].end]
    return annotations


def _words_and_raters(model: RaterModel | Moderator, text: str) -> tuple[list[Word], Raters] | None:
    if isinstance(model, RaterModel):
        words = model.analyzer.words(Post(text))
        return (words, model.raters(words)) if words else None
    passages = model.splitter.split(text)
    return model.marker.raters(passages, model.passage_scorer.score([passages])[0]) if passages else None


def _read(path: Path) -> tuple[Origin, PseudoLabels]:
    stored = read_json(path)
    check_version(stored, FORMAT_VERSION, path)
    if not isinstance(stored.get("lessons"), dict) or "teacher" not in stored:
        raise InputError(
            f"{path} does not hold a teacher's pseudo-labels. Name a model folder with --set teacher=FOLDER."
        )
    return Origin.model_validate(stored["teacher"]), stored["lessons"]
