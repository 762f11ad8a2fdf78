"""The rater models' ablation on the fixed dev set. It trains whatever `--runs` lacks, and never reads the test file."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from sinai_spans.cli import options, shell
from sinai_spans.corpus.held_out import DEV_FILE, write_dev
from sinai_spans.decoding.panel import Decoder
from sinai_spans.decoding.raters import Raters
from sinai_spans.evaluation.metric import bootstrap_means, f1_by_post, interval
from sinai_spans.evaluation.runs import decode_all
from sinai_spans.formats.posts import read_posts
from sinai_spans.io.files import write_json
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.loading import load_model
from sinai_spans.models.rater_model import RaterModel
from sinai_spans.models.settings import EnsembleSettings
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.training.recipe import About, Recipe, load_recipe
from sinai_spans.training.run import train

RECORD = Path(__file__).with_name("ablation.json")
MINILM, L12, ROBERTA, ONE_CRF = "raters-minilm", "minilm-l12", "raters-roberta", "one-crf"
# Each row's name, its models, and how its decoder differs. The first is what the others are compared with.
ROWS: list[tuple[str, list[str], dict[str, Any]]] = [
    ("`raters-minilm`", [MINILM], {}),
    ("Decoded as one rater", [MINILM], {"panel_size": 1}),
    ("Never empty", [MINILM], {"empty_margin": -1}),
    ("Empty margin -0.05", [MINILM], {"empty_margin": -0.05}),
    ("Empty margin 0.05", [MINILM], {"empty_margin": 0.05}),
    ("Temperature 0.9", [MINILM], {"temperature": 0.9}),
    ("Temperature 1.1", [MINILM], {"temperature": 1.1}),
    ("One CRF: no mixtures or `by_agreement`", [ONE_CRF], {}),
    ("One CRF at temperature 0.7", [ONE_CRF], {"temperature": 0.7}),
    ("MiniLM-L12, one epoch", [L12], {}),
    ("`raters-roberta`", [ROBERTA], {}),
    ("Both MiniLMs", [MINILM, L12], {}),
    ("Both MiniLMs and RoBERTa", [MINILM, L12, ROBERTA], {}),
    ("Both MiniLMs, temperature 1.1, 4,000 panels", [MINILM, L12], {"temperature": 1.1, "panels": 4000}),
]
app = shell.new_app("")


def recipes() -> dict[str, Recipe]:
    best = load_recipe("raters-best").settings
    assert isinstance(best, EnsembleSettings)
    members = {name: Recipe(name, About(), best.members[name]) for name in (MINILM, L12)}
    one_crf = load_recipe(MINILM, ["rater_components=1", "post_components=1", "by_agreement=false"])
    return members | {ROBERTA: load_recipe(ROBERTA), ONE_CRF: one_crf}


@app.command()
def ablation(
    raters: Annotated[Path, typer.Argument(help="The folder of rater files.")] = Path("corpus/raters"),
    runs: Path = Path("runs"),
    output: Path = RECORD,
) -> None:
    write_dev(raters, runs / DEV_FILE)
    posts = read_posts(runs / DEV_FILE)
    words, empty = list(map(Analyzer("regex").words, posts)), np.array([not post.offsets for post in posts])
    described = {}
    for name, recipe in recipes().items():
        train(recipe, [raters], runs / name, cache=options.DEFAULT_CACHE, dev_file=runs / DEV_FILE, resume=True)
        model = load_model(ModelChoice.of(runs / name))
        assert isinstance(model, RaterModel)
        described[name] = list(map(model.raters, words))

    scores, records = [], []
    for name, members, changes in ROWS:
        decoder = replace(Decoder(panel_size=3, panels=1000), **changes)
        pooled = map(Raters.pooled, zip(*(described[member] for member in members), strict=True))
        taggings = list(map(decoder.tag, (post.text for post in posts), words, pooled))
        scores.append(f1 := f1_by_post(posts, decode_all(taggings, None)))
        gain = interval(bootstrap_means(f1 - scores[0]))
        records.append({"name": name, "f1": f1.mean(), "gain_interval": gain, "empty_right": f1[empty].mean()})
        print(f"{f1.mean():.4f}  {name}")
    write_json(output, records)


if __name__ == "__main__":
    shell.run(app)
