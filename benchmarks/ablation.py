"""The decoder's ablation on the fixed dev set. It trains `raters-minilm` if `--runs` lacks it, and never reads test."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from sinai_spans.cli import options, shell
from sinai_spans.corpus.reading import read_posts
from sinai_spans.corpus.task import DEV_FILE, write_dev
from sinai_spans.families.loading import load_model
from sinai_spans.families.raters.model import RaterModel
from sinai_spans.io.files import write_json
from sinai_spans.metrics import bootstrap_means, f1_by_post, interval
from sinai_spans.models.choice import ModelChoice
from sinai_spans.spans import offsets_of
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.run import train

RECIPE = "raters-minilm"
RECORD = Path(__file__).with_name("ablation.json")
# How each row's decoder differs from the recipe's. The others are compared with the first.
VARIANTS: dict[str, dict[str, Any]] = {
    f"`{RECIPE}`": {},
    "Decoded as one rater": {"panel_size": 1},
    "Never empty": {"empty_margin": -1},
    "Empty margin -0.05": {"empty_margin": -0.05},
    "Empty margin 0.05": {"empty_margin": 0.05},
    "Temperature 0.9": {"temperature": 0.9},
    "Temperature 1.1": {"temperature": 1.1},
}
app = shell.new_app("")


@app.command()
def ablation(
    raters: Annotated[Path, typer.Argument(help="The folder of rater files.")] = Path("corpus/raters"),
    runs: Path = Path("runs"),
    output: Path = RECORD,
) -> None:
    dev_file = runs / DEV_FILE
    write_dev(raters, dev_file)
    train(load_recipe(RECIPE), [raters], runs / RECIPE, cache=options.DEFAULT_CACHE, dev_file=dev_file, resume=True)
    model = load_model(ModelChoice.of(runs / RECIPE))
    assert isinstance(model, RaterModel)

    posts = read_posts(dev_file)
    texts = [post.text for post in posts]
    is_empty = np.array([not post.offsets for post in posts])
    words = list(map(model.analyzer.words, posts))
    expected_raters = list(map(model.raters, words))

    scores = []
    records = []
    for name, changes in VARIANTS.items():
        decoder = replace(model.decoder, **changes)
        taggings = list(map(decoder.tag, texts, words, expected_raters))
        f1 = f1_by_post(posts, [offsets_of(tagging.detection().spans) for tagging in taggings])
        scores.append(f1)
        gain = interval(bootstrap_means(f1 - scores[0]))
        records.append({"name": name, "f1": f1.mean(), "gain_interval": gain, "empty_right": f1[is_empty].mean()})
        print(f"{f1.mean():.4f}  {name}")
    write_json(output, records)


if __name__ == "__main__":
    shell.run(app)
