"""One export, from a model folder to another, with the distance between their answers."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.evaluation.metric import post_scores
from sinai_spans.evaluation.runs import model_run
from sinai_spans.families.exporting import export_folder
from sinai_spans.families.loading import read_config
from sinai_spans.families.table import family_of
from sinai_spans.io.files import naming, replace_folder
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Distance
from sinai_spans.models.folder import finish_folder
from sinai_spans.spans import Post


def export_model(source: Path, output: Path, texts: Sequence[str], texts_name: str) -> Distance:
    """`output` appears whole or not at all. The two models are compared on `texts`."""
    config = read_config(source)
    if config.export:
        raise InputError(f"{source} is already exported.")
    if not family_of(config).exporter:
        raise InputError(f"Only fine-tuned transformers are exported, and {source} is a {config.settings.family}.")
    if output.is_file() or any(output.glob("*")):
        raise InputError(f"{output} is in use. Choose an empty or new folder for --output.")
    if not texts:
        raise InputError(f"{texts_name} holds no posts to compare the two models on.")
    require_training_extra("export", "torch", "transformers", "onnx")
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with naming(output), tempfile.TemporaryDirectory(prefix=f".{output.name}.", dir=output.parent) as scratch:
        folder = Path(scratch) / "model"
        export = export_folder(source, config, folder)
        export.distance = _measure(source, folder, texts, texts_name)
        finish_folder(folder, config)
        replace_folder(folder, output)
    return export.distance


def _measure(source: Path, exported: Path, texts: Sequence[str], texts_name: str) -> Distance:
    before, after = (model_run(ModelChoice.of(folder), [Post(text) for text in texts]) for folder in (source, exported))
    pairs = list(zip(before.predictions, after.predictions, strict=True))
    old, new = (np.concatenate([tagging.probabilities for tagging in run.taggings]) for run in (before, after))
    changes = np.abs(new - old)
    return Distance(
        source=texts_name,
        posts=len(texts),
        same_spans=sum(one == other for one, other in pairs) / len(pairs),
        f1=sum(post_scores(one, other)[0] for one, other in pairs) / len(pairs),
        mean_change=changes.sum() / max(len(changes), 1),
        largest_change=changes.max(initial=0),
    )
