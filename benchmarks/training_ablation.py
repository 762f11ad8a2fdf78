"""Ways to train a rater model, compared on the fixed dev set. It trains what `--runs` lacks, and never reads test."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rater_comparison import Row, compare, run_names

from sinai_spans.cli import options, shell
from sinai_spans.corpus.held_out import DEV_FILE, write_dev
from sinai_spans.io.files import write_json
from sinai_spans.models.settings import ModeratorSettings, SourceSettings
from sinai_spans.training.recipe import About, Recipe, load_recipe
from sinai_spans.training.run import train

RECORD = Path(__file__).with_name("training_ablation.json")
PSEUDO_LABELS = Path(__file__).parent / "lessons/raters-best.json"
FIRST_STAGE_POSTS = 10_000
PLAIN, POST_LEVEL, SELF_TRAINED = "one-epoch", "post-level", "self-trained"
ALL = [PLAIN, POST_LEVEL, SELF_TRAINED]
ROWS: list[Row] = [
    ("`raters-minilm` for one epoch", [[PLAIN]]),
    ("First tuned on post-level toxicity", [[POST_LEVEL]]),
    ("First tuned on that and on pseudo-labels", [[SELF_TRAINED]]),
    ("The mean of those three's weights", [ALL]),
    ("An ensemble of those three", [[run] for run in ALL]),
]
app = shell.new_app("")


def first_stage(teacher: str) -> Recipe:
    """One epoch on Civil Comments, which has no spans but those that a teacher gives its toxic posts."""
    shared = load_recipe("raters-minilm", ["epochs=1"]).settings.model_dump(exclude={"family", "clean_posts"})
    source = SourceSettings(
        path="civil_comments/posts.csv", sample=FIRST_STAGE_POSTS, stream=True, pseudo_label=True, hold_out=0.02
    )
    settings = ModeratorSettings(
        family="moderator", sources={"civil": source}, teacher=teacher, pseudo_label_words=250, exits=(), **shared
    )
    return Recipe("first-stage", About(), settings)


def train_run(name: str, data: Path, runs: Path) -> None:
    common: dict[str, Any] = {"cache": options.DEFAULT_CACHE, "dev_file": runs / DEV_FILE, "resume": True}
    start = None if name == PLAIN else runs / f"{name}-first-stage"
    if start:
        train(first_stage(str(PSEUDO_LABELS) if name == SELF_TRAINED else ""), [data], start, **common)
    train(load_recipe("raters-minilm", ["epochs=1"]), [data / "raters"], runs / name, start_from=start, **common)


@app.command()
def training_ablation(
    data: Annotated[Path, typer.Argument(help="The folder that holds raters and civil_comments.")] = Path("corpus"),
    runs: Path = Path("runs"),
    output: Path = RECORD,
) -> None:
    write_dev(data / "raters", runs / DEV_FILE)
    for name in run_names(ROWS):
        train_run(name, data, runs)
    records = compare(ROWS, data / "raters", runs)
    write_json(output, records)
    shell.print_json(records)


if __name__ == "__main__":
    shell.run(app)
