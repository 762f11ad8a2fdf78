"""The YoungSheldon paper's search: one run for each of four rates, and the best on dev."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sinai_spans.errors import InputError
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.io.files import replacing, write_json
from sinai_spans.models.config import CONFIG_FILE, Config
from sinai_spans.training.data import PostSource
from sinai_spans.training.recipe import Recipe
from sinai_spans.training.run import train

log = logging.getLogger(__name__)
RATES = (1e-4, 3e-5, 4e-5, 5e-5)
GRID_FOLDER = "grid"


def train_grid(
    recipe: Recipe, train_files: Sequence[PostSource], output: Path, *, resume: bool = False, **options: Any
) -> Config:
    """Train each rate in `output/grid`, and copy the best model to `output`. The `options` are those of `train`."""
    if not isinstance(recipe.settings, WordClassifierSettings):
        raise InputError(f"--grid tries rates for fine-tuning a transformer, which {recipe.name} does not do.")
    if any(output.glob("*")) and not (resume and (output / GRID_FOLDER).is_dir()):
        raise InputError(f"{output} is not empty. Add --resume if it holds this grid, or choose another --output.")
    runs = {}
    for rate in RATES:
        log.info("Learning rate %g", rate)
        candidate = recipe.changed({"learning_rate": rate})
        folder = output / GRID_FOLDER / f"{rate:.0e}"
        runs[folder] = train(candidate, train_files, folder, resume=resume, **options)
    best = max(runs, key=lambda folder: runs[folder].outcome.dev_f1 or 0.0)
    log.info("The best rate on dev is %s", best.name)
    if not (output / CONFIG_FILE).exists():
        scores = {folder.name: config.outcome.dev_f1 for folder, config in runs.items()}
        write_json(output / GRID_FOLDER / "dev_f1.json", scores)
        for path in sorted(filter(Path.is_file, best.rglob("*")), key=lambda path: path == best / CONFIG_FILE):
            with replacing(output / path.relative_to(best)) as scratch:
                shutil.copyfile(path, scratch)
    return runs[best]
