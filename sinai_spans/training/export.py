"""One export, from a model of any family or a Flair tagger to a new folder, with the distance between their answers."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sinai_spans.decoding.crf import TRANSITIONS_FILE
from sinai_spans.detector import as_posts
from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.evaluation.runs import model_run
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.families.lexicon import LexiconSettings
from sinai_spans.families.loading import convert_flair, open_scorer, read_config
from sinai_spans.families.raters.settings import EnsembleSettings, RaterSettings
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.io.files import new_folder, write_json
from sinai_spans.metrics import Pair, count
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import MEMBERS_FOLDER, Config, Distance, Export
from sinai_spans.models.folder import finish_folder
from sinai_spans.moderator.settings import ModeratorSettings
from sinai_spans.spans import Annotation

LEAST_SPANS = 50  # on fewer, a copy that loses one span in twenty often loses none


def export_model(
    model: Path, output: Path, texts: Sequence[str], texts_name: str, *, trust_pickle: bool = False
) -> Distance:
    """Write the int8 ONNX copy of a model or a Flair tagger to `output`, and compare the two on `texts`."""
    original = ModelChoice.of(model, trust_pickle=trust_pickle)
    with new_folder(output) as folder:
        folder.mkdir()
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
            source = convert_flair(original, Path(scratch) / "model") if original.is_flair else original
            config = _exportable_config(source, texts, texts_name)
            export = _export_folder(source, config, folder)
        before, after = (model_run(choice, list(as_posts(texts))) for choice in (original, ModelChoice.of(folder)))
        old, new = (np.concatenate([tagging.probabilities for tagging in run.taggings]) for run in (before, after))
        changes = np.abs(new - old)
        export.distance = _distance(before.annotations, after.annotations, texts_name)
        export.distance.mean_change = float(changes.sum() / max(len(changes), 1))
        export.distance.largest_change = float(changes.max(initial=0))
        finish_folder(folder, config)
    return export.distance


def export_for_transformers(model: Path, output: Path, texts: Sequence[str], texts_name: str) -> Distance:
    """Write a word classifier as a token classifier, and compare its pipeline with the original on `texts`."""
    original = ModelChoice.of(model, device="cpu")
    if original.is_flair:
        raise InputError(f"{model} is a file, and a Flair tagger is exported only with --format onnx.")
    config = _exportable_config(original, texts, texts_name)
    if not isinstance(config.settings, WordClassifierSettings):
        raise InputError(
            f"transformers runs only a tagger that classifies each word by itself, and {model} is of the "
            f"{config.settings.family} family. Use --format onnx."
        )
    from sinai_spans.families.word_classifier.export import pipeline_spans, write_token_classifier

    with new_folder(output) as folder:
        write_token_classifier(open_scorer(original, config), original.path, folder)
        before = model_run(original, list(as_posts(texts)))
        return _distance(before.annotations, list(pipeline_spans(folder, texts)), texts_name)


def _exportable_config(choice: ModelChoice, texts: Sequence[str], texts_name: str) -> Config:
    config = read_config(choice.path)
    if config.export:
        raise InputError(f"{choice.name} is already exported.")
    if isinstance(config.settings, LexiconSettings):
        raise InputError(f"{choice.name} is a lexicon, which has no network and needs no torch as it is.")
    if not texts:
        raise InputError(f"{texts_name} holds no posts to compare the two models on.")
    require_training_extra("export", "onnx", *config.settings.packages)
    return config


def _distance(original: Sequence[Annotation], copy: Sequence[Annotation], texts_name: str) -> Distance:
    """Only exact spans are compared. A post in which neither model marks anything counts for nothing."""
    counts = count(Pair(frozenset(one), frozenset(other)) for one, other in zip(original, copy, strict=True))
    return Distance(
        source=texts_name,
        posts=len(original),
        spans=counts.gold,
        kept_spans=counts.correct,
        added_spans=counts.predicted - counts.correct,
        span_f1=counts.f1 if counts.gold >= LEAST_SPANS else None,
    )


def _export_folder(source: ModelChoice, config: Config, folder: Path) -> Export:
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(config.settings, EnsembleSettings):
        config.export = Export()
        for name in config.settings.members:
            member = source.path / MEMBERS_FOLDER / name
            _export_folder(ModelChoice.of(member), read_config(member), folder / MEMBERS_FOLDER / name)
    else:
        config.export = _write_graphs(open_scorer(source, config), folder)
    if config.settings.splitter == "nltk":  # `regex` gives the same words, and the base install has no NLTK
        config.settings = config.settings.model_copy(update={"splitter": "regex"})
    finish_folder(folder, config)
    return config.export


def _write_graphs(network: Any, folder: Path) -> Export:
    settings = network.settings
    if isinstance(settings, BilstmCrfSettings | WordClassifierSettings) and settings.crf:
        write_json(folder / TRANSITIONS_FILE, [part.tolist() for part in network.transitions()])
    if isinstance(settings, BilstmCrfSettings):
        from sinai_spans.families.bilstm_crf.export import export_bilstm_crf

        return export_bilstm_crf(network, folder)
    if isinstance(settings, ModeratorSettings):
        from sinai_spans.moderator.train.export import export_moderator

        return export_moderator(network, folder)
    from sinai_spans.networks.onnx_export import write_one_graph

    export = write_one_graph(network, folder)
    if isinstance(settings, RaterSettings):
        export.clean_posts = network.clean_posts
        export.most_raters = network.most_raters
    return export
