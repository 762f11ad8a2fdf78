"""Ways to train a rater model, compared on the fixed dev set. It trains what `--runs` lacks, and never reads test."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer

from sinai_spans.cli import options, shell
from sinai_spans.corpus.held_out import DEV_FILE, listed, write_dev
from sinai_spans.decoding.panel import Decoder
from sinai_spans.decoding.raters import Raters
from sinai_spans.decoding.span_crf import Floats
from sinai_spans.evaluation.metric import bootstrap_means, f1_by_post, interval
from sinai_spans.evaluation.runs import decode_all
from sinai_spans.formats.raters import read_rater_folder
from sinai_spans.io.files import write_json
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import read_config
from sinai_spans.models.settings import ModeratorSettings, SourceSettings
from sinai_spans.networks.rater_likelihood import annotations_to_targets, log_likelihoods
from sinai_spans.networks.raters import RaterNetwork
from sinai_spans.spans import Post
from sinai_spans.text.annotations import annotation_to_word_ranges
from sinai_spans.training.recipe import About, Recipe, load_recipe
from sinai_spans.training.run import train

RECORD = Path(__file__).with_name("training_ablation.json")
PSEUDO_LABELS = Path(__file__).parent / "lessons/raters-best.json"
FIRST_STAGE_POSTS = 10_000
PLAIN, POST_LEVEL, SELF_TRAINED = "one-epoch", "post-level", "self-trained"
ALL = [PLAIN, POST_LEVEL, SELF_TRAINED]
# Each row's name, and its members. A member is the mean of some runs' weights. The others are compared with the first.
ROWS: list[tuple[str, list[list[str]]]] = [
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


def with_mean_weights(folders: Sequence[Path]) -> RaterNetwork:
    networks = [RaterNetwork.load(ModelChoice.of(folder), read_config(folder)) for folder in folders]
    with torch.no_grad():
        for weights in zip(*(network.module.parameters() for network in networks), strict=True):
            weights[0].copy_(torch.stack(weights).mean(0))
    return networks[0]


def describe_raters(network: RaterNetwork, post: Post) -> tuple[Raters, float]:
    """What the network expects of a post's raters, and its log likelihood of what they really marked."""
    words, components = network.settings.analyzer().words(post), network.settings.components
    (scores,) = network.word_scores([[word.text for word in words]])
    marked = [ranges for annotation in post.annotations if (ranges := annotation_to_word_ranges(annotation, words))]
    targets = annotations_to_targets(marked, len(words))
    likelihood = log_likelihoods([torch.tensor(scores).float()], [targets], *components, clean_posts=False)
    return Raters.from_scores(scores, *components, clean_posts=False), float(likelihood)


def score_row(posts: Sequence[Post], members: Sequence[Sequence[tuple[Raters, float]]]) -> tuple[Floats, Floats]:
    """Each post's F1 and log likelihood. In an ensemble, all of a post's raters come from one member."""
    decoder, analyzer = Decoder(panel_size=3, panels=4000), load_recipe("raters-minilm").settings.analyzer()
    taggings, likelihoods = [], []
    for post, *described in zip(posts, *members, strict=True):
        raters, by_member = zip(*described, strict=True)
        taggings.append(decoder.tag(post.text, analyzer.words(post), Raters.pooled(raters)))
        likelihoods.append(np.logaddexp.reduce(by_member) - math.log(len(members)))
    return f1_by_post(posts, decode_all(taggings, None)), np.array(likelihoods)


@app.command()
def training_ablation(
    data: Annotated[Path, typer.Argument(help="The folder that holds raters and civil_comments.")] = Path("corpus"),
    runs: Path = Path("runs"),
    output: Path = RECORD,
) -> None:
    write_dev(data / "raters", runs / DEV_FILE)
    by_id = read_rater_folder(data / "raters")
    posts = [by_id[id_] for id_ in listed("dev_ids.txt")]
    for name in dict.fromkeys(run for _, members in ROWS for member in members for run in member):
        train_run(name, data, runs)

    described = {}
    for member in dict.fromkeys(tuple(member) for _, members in ROWS for member in members):
        network = with_mean_weights([runs / run for run in member])
        described[member] = [describe_raters(network, post) for post in posts]

    scores = [score_row(posts, [described[tuple(member)] for member in members]) for _, members in ROWS]
    first_f1, first_likelihood = scores[0]
    records = [
        {
            "name": name,
            "f1": f1.mean(),
            "gain_interval": interval(bootstrap_means(f1 - first_f1)),
            "log_likelihood": likelihood.mean(),
            "likelihood_gain_interval": interval(bootstrap_means(likelihood - first_likelihood)),
        }
        for (name, _), (f1, likelihood) in zip(ROWS, scores, strict=True)
    ]
    write_json(output, records)
    shell.print_json(records)


if __name__ == "__main__":
    shell.run(app)
