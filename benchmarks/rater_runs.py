"""The rater models that the ablations of decoders and of encoders compare. Both may use one folder of runs."""

from collections.abc import Iterable
from pathlib import Path

from sinai_spans.cli import options
from sinai_spans.corpus.held_out import DEV_FILE, write_dev
from sinai_spans.families.rater_ensemble.settings import EnsembleSettings
from sinai_spans.training.recipe import About, Recipe, load_recipe
from sinai_spans.training.run import train

MINILM, L12, MODERNBERT = "raters-minilm", "minilm-l12", "modernbert"
ONE_CRF, ROBERTA, HALF_ROBERTA, MPNET = "one-crf", "roberta", "raters-roberta", "mpnet"
BASE_SIZE = {"epochs": 1, "batch_size": 16, "head_rate_factor": 15}
# How these runs differ from raters-minilm.
CHANGES: dict[str, dict[str, object]] = {
    ONE_CRF: {"rater_components": 1, "post_components": 1, "by_agreement": False},
    ROBERTA: {**BASE_SIZE, "encoder": "FacebookAI/roberta-base", "learning_rate": 5e-5, "seed": 5},
    MPNET: {**BASE_SIZE, "encoder": "sentence-transformers/all-mpnet-base-v2", "learning_rate": 6e-5, "seed": 4},
}


def recipes() -> dict[str, Recipe]:
    best = load_recipe("raters-best").settings
    assert isinstance(best, EnsembleSettings)
    members = {name: Recipe(name, About(), settings) for name, settings in best.members.items()}
    variants = {name: load_recipe(MINILM, changes) for name, changes in CHANGES.items()}
    return members | variants | {HALF_ROBERTA: load_recipe(HALF_ROBERTA)}


def train_runs(names: Iterable[str], raters: Path, runs: Path) -> None:
    """Write the dev file into `runs`, and train each named run that is not finished there."""
    write_dev(raters, runs / DEV_FILE)
    known = recipes()
    for name in names:
        train(known[name], [raters], runs / name, cache=options.DEFAULT_CACHE, dev_file=runs / DEV_FILE, resume=True)
