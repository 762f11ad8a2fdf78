"""Trained rater models compared on the fixed dev set, by F1 and by the likelihood of the raters' own spans."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sinai_spans.corpus.formats.raters import read_rater_folder
from sinai_spans.corpus.held_out import listed
from sinai_spans.decoding.panel import Decoder
from sinai_spans.decoding.raters import Raters
from sinai_spans.decoding.span_crf import Floats
from sinai_spans.evaluation.metric import bootstrap_means, f1_by_post, interval
from sinai_spans.evaluation.runs import decode_all
from sinai_spans.families.loading import read_config
from sinai_spans.families.raters.likelihood import annotations_to_targets, log_likelihoods
from sinai_spans.families.raters.network import RaterNetwork
from sinai_spans.models.choice import ModelChoice
from sinai_spans.spans import Post
from sinai_spans.text.annotations import annotation_to_word_ranges
from sinai_spans.training.recipe import load_recipe

# A row's name, and its members. A member is the mean of some runs' weights.
Row = tuple[str, list[list[str]]]


def run_names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(run for _, members in rows for member in members for run in member))


def compare(rows: Sequence[Row], raters: Path, runs: Path) -> list[dict[str, Any]]:
    """A record for each row, with its gains over the first."""
    by_id = read_rater_folder(raters)
    posts = [by_id[id_] for id_ in listed("dev_ids.txt")]
    described = {}
    for member in dict.fromkeys(tuple(member) for _, members in rows for member in members):
        network = with_mean_weights([runs / run for run in member])
        described[member] = [describe_raters(network, post) for post in posts]

    scores = [score_row(posts, [described[tuple(member)] for member in members]) for _, members in rows]
    first_f1, first_likelihood = scores[0]
    return [
        {
            "name": name,
            "f1": f1.mean(),
            "gain_interval": interval(bootstrap_means(f1 - first_f1)),
            "log_likelihood": likelihood.mean(),
            "likelihood_gain_interval": interval(bootstrap_means(likelihood - first_likelihood)),
        }
        for (name, _), (f1, likelihood) in zip(rows, scores, strict=True)
    ]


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
