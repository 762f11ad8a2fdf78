"""One export, from a model folder of any family to another folder, with the distance between their answers."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.evaluation.runs import model_run
from sinai_spans.families.loading import read_config
from sinai_spans.families.table import family_of, resolve
from sinai_spans.io.files import new_folder
from sinai_spans.metrics import post_scores
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import MEMBERS_FOLDER, Config, Distance, Export
from sinai_spans.models.folder import finish_folder
from sinai_spans.spans import Offsets, Post


def export_model(source: Path, output: Path, texts: Sequence[str], texts_name: str) -> Distance:
    """Write a model's int8 ONNX copy to `output`, and compare the two on `texts`."""
    config = _exportable_config(source, texts, texts_name)
    if not family_of(config).exporter:
        raise InputError(f"{source} is a {config.settings.family}, which has no network and needs no torch as it is.")
    with new_folder(output) as folder:
        export = export_folder(source, config, folder)
        export.distance = _measure(source, folder, texts, texts_name)
        finish_folder(folder, config)
    return export.distance


def export_for_transformers(source: Path, output: Path, texts: Sequence[str], texts_name: str) -> float:
    """Write a word classifier as a token classifier, and give the F1 of its pipeline against the original."""
    config = _exportable_config(source, texts, texts_name)
    if config.settings.family != "word-classifier":
        raise InputError(
            f"transformers runs only a tagger that classifies each word by itself, and {source} is of the "
            f"{config.settings.family} family. Use --format onnx."
        )
    from sinai_spans.families.word_classifier.network import pipeline_offsets, write_token_classifier

    with new_folder(output) as folder:
        write_token_classifier(source, config, folder)
        original = model_run(ModelChoice.of(source), [Post(text) for text in texts])
        return _f1(original.predictions, list(pipeline_offsets(folder, texts)))


def _exportable_config(source: Path, texts: Sequence[str], texts_name: str) -> Config:
    config = read_config(source)
    if config.export:
        raise InputError(f"{source} is already exported.")
    if not texts:
        raise InputError(f"{texts_name} holds no posts to compare the two models on.")
    require_training_extra("export", "torch", "transformers", "onnx", *family_of(config).packages)
    return config


def _measure(source: Path, exported: Path, texts: Sequence[str], texts_name: str) -> Distance:
    before, after = (model_run(ModelChoice.of(folder), [Post(text) for text in texts]) for folder in (source, exported))
    old, new = (np.concatenate([tagging.probabilities for tagging in run.taggings]) for run in (before, after))
    changes = np.abs(new - old)
    return Distance(
        source=texts_name,
        posts=len(texts),
        same_spans=fmean(one == other for one, other in zip(before.predictions, after.predictions, strict=True)),
        f1=_f1(before.predictions, after.predictions),
        mean_change=changes.sum() / max(len(changes), 1),
        largest_change=changes.max(initial=0),
    )


def _f1(original: Sequence[Offsets], copy: Sequence[Offsets]) -> float:
    return fmean(post_scores(one, other)[0] for one, other in zip(original, copy, strict=True))


def export_folder(source: Path, config: Config, folder: Path) -> Export:
    folder.mkdir(parents=True)
    export: Export = resolve(family_of(config).exporter)(source, config, folder)
    config.export = export
    if config.settings.splitter == "nltk":  # `regex` gives the same words, and the base install has no NLTK
        config.settings = config.settings.model_copy(update={"splitter": "regex"})
    finish_folder(folder, config)
    return export


def export_members(source: Path, config: Config, folder: Path) -> Export:
    for name in config.settings.members:
        member = source / MEMBERS_FOLDER / name
        export_folder(member, read_config(member), folder / MEMBERS_FOLDER / name)
    return Export()
