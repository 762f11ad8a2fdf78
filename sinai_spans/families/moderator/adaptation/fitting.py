"""Fitting an adapter. Its strength, calibration and threshold all come from posts that a fit did not see."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sinai_spans.decoding.sigmoid import sigmoid
from sinai_spans.evaluation.post_metric import THRESHOLD_DIGITS, auc_with_interval
from sinai_spans.families.moderator.adaptation.adapter import Adapter, Bars, Head
from sinai_spans.families.moderator.adaptation.anchors import Anchors
from sinai_spans.families.moderator.adaptation.examples import Examples
from sinai_spans.families.moderator.adaptation.labels import fit_label_heads
from sinai_spans.families.moderator.adaptation.model import AdaptedModerator
from sinai_spans.families.moderator.adaptation.regression import Array, Prior, fit_head, fit_line, fit_platt
from sinai_spans.families.moderator.adaptation.slang import SlangFinder
from sinai_spans.spans import JudgedPost

FOLDS, ENOUGH_HELD_OUT = 5, 10_000
PRIORS = Prior(states=3, ngrams=2), Prior(states=3, ngrams=8), Prior(states=5, ngrams=30)
LIKENESS_PRIOR = Prior(states=10, ngrams=10)
SITE_WEIGHT = 500.0  # of all of the site's posts together, against the anchors
UNLIKE_SHARE, LIKENESS_BARS = 0.3, (1.0, 2.5)
LEAST_THRESHOLD = 0.3
LEAST_HARM, MISJUDGED_SHARE = 0.2, 0.003


@dataclass(frozen=True)
class Fit:
    adapter: Adapter
    held_out: Array  # the rows that have a cross-validated score
    scores: Array  # of those rows


def fit_adapter(examples: Examples, model: AdaptedModerator, anchors: Anchors) -> Fit:
    features, own, toxic = examples.features, examples.own, examples.toxic
    folds, no_input = _folds(examples.posts, own), np.zeros(len(own))
    held_out = np.logical_or.reduce(folds)
    finder = SlangFinder(examples, model, anchors.harmless_uses)

    def fit_toxic(rows: Array, prior: Prior) -> Head:
        return fit_head(features, examples.odds, toxic, rows.astype(float), own, prior)

    def fit_likeness(rows: Array) -> Head:
        weights = np.concatenate([rows[own] * SITE_WEIGHT / rows.sum(), anchors.weights])
        return fit_head(features, no_input, own, weights, own, LIKENESS_PRIOR)

    def toxic_odds(rows: Array, prior: Prior) -> Array:
        return features.log_odds(fit_toxic(rows, prior), examples.odds)

    def out_of_fold(predict: Callable[[Array], Array]) -> Array:
        """`predict` learns from the rows that it is given, and answers for all."""
        answers: Array = sum((predict(own & ~fold) * fold for fold in folds), no_input)
        return answers[held_out]

    tried = {prior: out_of_fold(partial(toxic_odds, prior=prior)) for prior in PRIORS}
    prior = max(PRIORS, key=lambda prior: auc_with_interval(toxic[held_out], tried[prior])[0] or 0.0)
    slope, intercept = fit_platt(tried[prior], toxic[held_out])
    chances = sigmoid(slope * tried[prior] + intercept)
    likeness = out_of_fold(lambda rows: features.log_odds(fit_likeness(rows), no_input))
    slang = out_of_fold(lambda rows: finder.scores(finder.find(rows)))
    bars = Bars(
        threshold=_best_threshold(chances),
        likeness=float(np.clip(np.quantile(likeness, UNLIKE_SHARE), *LIKENESS_BARS)),
        harm=_tolerated_harm(examples.harms[own & ~toxic]),
    )
    earlier = sigmoid(examples.odds[held_out]), examples.flagged[held_out], examples.harms[held_out]
    scores = map(bars.score, chances, likeness, slang, *earlier)

    adapter = Adapter(
        _with_exits(fit_toxic(own, prior).scaled(slope, intercept), examples, uses_odds=True),
        _with_exits(fit_likeness(own), examples, uses_odds=False),
        fit_label_heads(examples, model.scored_labels),
        finder.find(own),
        bars,
    )
    return Fit(adapter, held_out, np.fromiter(scores, float))


def _folds(posts: Sequence[JudgedPost], own: Array) -> list[Array]:
    """Each has its share of both classes, and copies of a text stay together. A large file needs only the first."""
    texts = [hash(" ".join(post.text.casefold().split())) for post in posts[: own.sum()]]
    is_toxic = {text: post.toxic for text, post in zip(texts, posts, strict=False)}
    order = sorted(random.Random(0).sample(list(is_toxic), len(is_toxic)), key=is_toxic.__getitem__)
    fold_of = {text: place % FOLDS for place, text in enumerate(order)}
    numbers = np.full(len(own), -1)
    numbers[own] = [fold_of[text] for text in texts]
    return [numbers == fold for fold in range(FOLDS) if (own & (numbers < fold)).sum() < ENOUGH_HELD_OUT]


def _best_threshold(chances: Array) -> float:
    """The one with the best expected F1. On few posts that is steadier than the best observed F1."""
    ranked = np.sort(chances)[::-1]
    caught = np.cumsum(ranked)
    expected_f1 = 2 * caught / (np.arange(1, len(ranked) + 1) + caught[-1])
    return round(max(float(expected_f1.max()) / 2, LEAST_THRESHOLD), THRESHOLD_DIGITS)  # Lipton et al., 2014


def _tolerated_harm(clean_harms: Array) -> float:
    """The most that the site lets pass, apart from the few posts that its moderators may have misjudged."""
    return max(float(np.sort(clean_harms)[::-1][1 + int(MISJUDGED_SHARE * len(clean_harms))]), LEAST_HARM)


def _with_exits(head: Head, examples: Examples, *, uses_odds: bool) -> Head:
    """Each exit learns to estimate what the head makes of the top of the encoder. The n-grams need no estimate."""
    early = examples.at_exits
    if not len(early.rows):
        return head
    targets = head.lines[-1].of_many(examples.odds[early.rows] * uses_odds, examples.features.states[early.rows])
    lines = [fit_line(odds * uses_odds, early.states[:, stage], targets) for stage, odds in enumerate(early.odds.T)]
    return Head([*lines, head.lines[-1]], head.ngrams)
