"""The rater models' ablation on the fixed dev set. It trains whatever `--runs` lacks, and never reads the test file."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from rater_runs import HALF_ROBERTA, L12, MINILM, ONE_CRF, train_runs

from sinai_spans.cli import shell
from sinai_spans.corpus.formats.posts import read_posts
from sinai_spans.corpus.held_out import DEV_FILE
from sinai_spans.decoding.panel import Decoder
from sinai_spans.decoding.raters import Raters
from sinai_spans.evaluation.metric import bootstrap_means, f1_by_post, interval
from sinai_spans.evaluation.runs import decode_all
from sinai_spans.families.loading import load_model
from sinai_spans.families.raters.model import RaterModel
from sinai_spans.io.files import write_json
from sinai_spans.models.choice import ModelChoice
from sinai_spans.text.analyzer import Analyzer

RECORD = Path(__file__).with_name("ablation.json")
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
    ("`raters-roberta`", [HALF_ROBERTA], {}),
    ("Both MiniLMs", [MINILM, L12], {}),
    ("Both MiniLMs and RoBERTa", [MINILM, L12, HALF_ROBERTA], {}),
    ("Both MiniLMs, temperature 1.1, 4,000 panels", [MINILM, L12], {"temperature": 1.1, "panels": 4000}),
]
app = shell.new_app("")


@app.command()
def ablation(
    raters: Annotated[Path, typer.Argument(help="The folder of rater files.")] = Path("corpus/raters"),
    runs: Path = Path("runs"),
    output: Path = RECORD,
) -> None:
    names = list(dict.fromkeys(name for _, members, _ in ROWS for name in members))
    train_runs(names, raters, runs)
    posts = read_posts(runs / DEV_FILE)
    words, empty = list(map(Analyzer("regex").words, posts)), np.array([not post.offsets for post in posts])
    described = {}
    for name in names:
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
