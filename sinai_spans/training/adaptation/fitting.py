"""Fitting an adapter. Its strength, calibration and threshold all come from posts that a fit did not see."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sinai_spans.decoding.tagging import sigmoid
from sinai_spans.families.moderator.adaptation.adapter import Adapter, Guard
from sinai_spans.families.moderator.adaptation.corrections import blamed_rows, find_corrections
from sinai_spans.families.moderator.adaptation.examples import Examples
from sinai_spans.families.moderator.adaptation.labels import fit_label_heads
from sinai_spans.families.moderator.adaptation.regression import Array, Prior, Regression, fit_platt, fit_regression
from sinai_spans.families.moderator.adaptation.slang import SlangFinder
from sinai_spans.metrics import auc_with_interval
from sinai_spans.training.adaptation.threshold import allowed_alarms, choose_threshold

FOLDS = 5
ENOUGH_HELD_OUT = 10_000
PRIORS = Prior(states=3, ngrams=2), Prior(states=3, ngrams=8), Prior(states=5, ngrams=30)
SIMILARITY_PRIOR = Prior(states=10, ngrams=10)
SITE_WEIGHT = 500.0  # of all of the site's posts together, against the anchors
DISSIMILAR_SHARE = 0.3  # of the site's passages, that may be too unlike the rest to get a new verdict
SIMILARITY_RANGE = 1.0, 2.5
LEAST_HARM = 0.3
MISJUDGED_SHARE = 0.003


class Fit(NamedTuple):
    adapter: Adapter
    held_out: Array  # whether each post has a cross-validated score
    scores: Array  # of those posts, without the corrections


class Predictions(NamedTuple):
    """What the parts of an adapter give for each passage."""

    scores: Array
    similarities: Array
    slang: Array

    def guarded(self, guard: Guard, examples: Examples, posts: Array) -> Array:
        """The score that the adapter gives each passage of the chosen posts. The other passages get 0."""
        scores = np.zeros(len(self.scores))
        rows = np.flatnonzero(examples.rows.spread(posts))
        earlier = [examples.earlier[row] for row in rows.tolist()]
        scores[rows] = list(map(guard.limit, *(values[rows].tolist() for values in self), earlier))
        return scores


def fit_adapter(
    examples: Examples, anchor_weights: Sequence[float], finder: SlangFinder, corrections: dict[int, bool]
) -> Fit:
    """`corrections` are those of earlier adapters, which stand unless these posts overturn them."""
    features = examples.features
    folds = _folds(examples)
    held_out = np.logical_or.reduce(folds)
    toxic = examples.toxic[held_out]
    no_odds = np.zeros(len(examples.odds))

    def out_of_fold(predict: Callable[[Array], Array]) -> Array:
        """`predict` learns from the posts that it is given, and answers for every passage."""
        return sum((predict(examples.own & ~fold) * examples.rows.spread(fold) for fold in folds), no_odds)

    def toxic_odds(posts: Array, prior: Prior) -> Array:
        return _fit_toxic(examples, posts, prior).log_odds(features, examples.odds)

    def similarities(posts: Array) -> Array:
        return _fit_similarity(examples, posts, anchor_weights).log_odds(features, no_odds)

    def by_post(values: Array) -> Array:
        return examples.rows.max(values)[held_out]

    # Cross-validate each part, and choose the guard's limits on those scores.
    tried = {prior: out_of_fold(partial(toxic_odds, prior=prior)) for prior in PRIORS}
    prior = max(PRIORS, key=lambda prior: auc_with_interval(toxic, by_post(tried[prior]))[0] or 0.0)
    slope, intercept = fit_platt(by_post(tried[prior]), toxic)
    unseen = Predictions(
        sigmoid(slope * tried[prior] + intercept),
        out_of_fold(similarities),
        out_of_fold(lambda posts: finder.scores(finder.find(posts))),
    )
    guard = _choose_guard(examples, unseen, held_out)

    # Fit each part on all of the posts, and keep the verdicts that the parts alone would not give.
    regression = _fit_toxic(examples, examples.own, prior).scaled(slope, intercept)
    similarity = _fit_similarity(examples, examples.own, anchor_weights)
    slang = finder.find(examples.own)
    seen = Predictions(
        sigmoid(regression.log_odds(features, examples.odds)),
        similarity.log_odds(features, no_odds),
        finder.scores(slang),
    )
    scores = seen.guarded(guard, examples, np.ones_like(examples.own))
    blamed = blamed_rows(examples, scores, guard.threshold, finder.has_span)
    adapter = Adapter(
        toxic=examples.projection.head(regression, features.buckets),
        similarity=examples.projection.head(similarity, features.buckets),
        labels=fit_label_heads(examples, blamed),
        guard=guard,
        slang=slang,
        corrections=corrections | find_corrections(examples, blamed, scores >= guard.threshold),
    )
    return Fit(adapter, held_out, by_post(unseen.guarded(guard, examples, held_out)))


def _fit_toxic(examples: Examples, posts: Array, prior: Prior) -> Regression:
    targets = examples.rows.spread(examples.toxic)
    chosen = examples.rows.spread(posts)
    return fit_regression(examples.features, examples.odds, targets, chosen.astype(float), chosen, prior, examples.rows)


def _fit_similarity(examples: Examples, posts: Array, anchor_weights: Sequence[float]) -> Regression:
    """A post's weight is shared among its passages."""
    post_weights = np.concatenate([posts[examples.own] * SITE_WEIGHT / posts.sum(), anchor_weights])
    weights = examples.rows.spread(post_weights / examples.rows.sizes)
    own = examples.rows.spread(examples.own)
    return fit_regression(examples.features, np.zeros(len(own)), own, weights, own, SIMILARITY_PRIOR)


def _folds(examples: Examples) -> list[Array]:
    """Each has its share of both classes, and copies of a post stay together. A large file needs only the first."""
    own = examples.own
    identities = examples.rows.sum(examples.passage_keys)[own].tolist()
    is_toxic = dict(zip(identities, examples.toxic[own].tolist(), strict=True))
    shuffled = random.Random(0).sample(list(is_toxic), len(is_toxic))
    fold_of = {identity: place % FOLDS for place, identity in enumerate(sorted(shuffled, key=is_toxic.__getitem__))}
    numbers = np.full(len(own), -1)
    numbers[own] = [fold_of[identity] for identity in identities]
    return [numbers == fold for fold in range(FOLDS) if (own & (numbers < fold)).sum() < ENOUGH_HELD_OUT]


def _choose_guard(examples: Examples, unseen: Predictions, held_out: Array) -> Guard:
    usual_similarity = np.quantile(unseen.similarities[examples.rows.spread(held_out)], DISSIMILAR_SHARE)
    least_similarity = float(np.clip(usual_similarity, *SIMILARITY_RANGE))

    # The most harm that the site lets pass, apart from the few posts that its moderators may have misjudged.
    harms = examples.rows.max(np.array([earlier.harm for earlier in examples.earlier]))
    clean_harms = np.sort(harms[examples.own & ~examples.toxic])[::-1]
    most_harm = max(float(clean_harms[1 + int(MISJUDGED_SHARE * len(clean_harms))]), LEAST_HARM)

    clean = held_out & ~examples.toxic

    def guard_at(threshold: float) -> Guard:
        return Guard(threshold, least_similarity, most_harm, least_similarity_to_clear=least_similarity)

    def count_alarms(threshold: float) -> int:
        scores = unseen.guarded(guard_at(threshold), examples, clean)
        return int((examples.rows.max(scores) >= threshold).sum())

    allowed = allowed_alarms(int(clean.sum()), int(examples.flagged[clean].sum()))
    threshold = choose_threshold(examples.rows.max(unseen.scores)[held_out], count_alarms, allowed)
    return guard_at(threshold)
