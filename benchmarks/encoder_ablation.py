"""Encoders and their ensembles, compared on the fixed dev set. It trains what `--runs` lacks, and never reads test."""

from pathlib import Path
from typing import Annotated

import typer
from rater_comparison import Row, compare

from sinai_spans.cli import options, shell
from sinai_spans.corpus.held_out import DEV_FILE, write_dev
from sinai_spans.io.files import write_json
from sinai_spans.models.settings import EnsembleSettings
from sinai_spans.training.recipe import About, Recipe, load_recipe
from sinai_spans.training.run import train

RECORD = Path(__file__).with_name("encoder_ablation.json")
MINILM, L12, MODERNBERT = "raters-minilm", "minilm-l12", "modernbert"
ONE_CRF, ROBERTA, MPNET = "one-crf", "roberta", "mpnet"
BASE_SIZE = {"epochs": 1, "batch_size": 16, "head_rate_factor": 15}
# How each run that is not a member of raters-best differs from raters-minilm.
CHANGES: dict[str, dict[str, object]] = {
    ONE_CRF: {"rater_components": 1, "post_components": 1, "by_agreement": False},
    ROBERTA: {**BASE_SIZE, "encoder": "FacebookAI/roberta-base", "learning_rate": 5e-5, "seed": 5},
    MPNET: {**BASE_SIZE, "encoder": "sentence-transformers/all-mpnet-base-v2", "learning_rate": 6e-5, "seed": 4},
}
BEST = [[MINILM], [L12], [MODERNBERT]]
ROWS: list[Row] = [
    ("`raters-best`: both MiniLMs and ModernBERT", BEST),
    ("MiniLM-L6", [[MINILM]]),
    ("MiniLM-L6 with one CRF", [[ONE_CRF]]),
    ("MiniLM-L12", [[L12]]),
    ("RoBERTa", [[ROBERTA]]),
    ("MPNet", [[MPNET]]),
    ("ModernBERT", [[MODERNBERT]]),
    ("Both MiniLMs", [[MINILM], [L12]]),
    ("RoBERTa and ModernBERT", [[ROBERTA], [MODERNBERT]]),
    ("`raters-best` and RoBERTa", [*BEST, [ROBERTA]]),
    ("`raters-best` and MPNet", [*BEST, [MPNET]]),
    ("All five encoders", [*BEST, [ROBERTA], [MPNET]]),
]
app = shell.new_app("")


def recipes() -> dict[str, Recipe]:
    best = load_recipe("raters-best").settings
    assert isinstance(best, EnsembleSettings)
    members = {name: Recipe(name, About(), settings) for name, settings in best.members.items()}
    return members | {name: load_recipe(MINILM, changes) for name, changes in CHANGES.items()}


@app.command()
def encoder_ablation(
    raters: Annotated[Path, typer.Argument(help="The folder of rater files.")] = Path("corpus/raters"),
    runs: Path = Path("runs"),
    output: Path = RECORD,
) -> None:
    write_dev(raters, runs / DEV_FILE)
    for name, recipe in recipes().items():
        train(recipe, [raters], runs / name, cache=options.DEFAULT_CACHE, dev_file=runs / DEV_FILE, resume=True)
    records = compare(ROWS, raters, runs)
    write_json(output, records)
    shell.print_json(records)


if __name__ == "__main__":
    shell.run(app)
