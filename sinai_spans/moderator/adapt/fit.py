"""Fitting an adapter. Its strength, calibration and threshold all come from posts that a fit did not see."""

import logging
import math
import random
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sinai_spans.corpus.labelled import KINDS
from sinai_spans.decoding.tagging import sigmoid
from sinai_spans.errors import excerpt
from sinai_spans.metrics import THRESHOLD_DIGITS, auc_with_interval
from sinai_spans.moderator.adapt.adapter import MOST_LOG_ODDS, Adapter, Guard, Head
from sinai_spans.moderator.adapt.examples import Examples, SlangFinder
from sinai_spans.moderator.adapt.regression import Array, Prior, Regression, fit_platt, fit_regression
from sinai_spans.spans import DEFAULT_LABEL, JudgedPost
from sinai_spans.tables.columns import fold_name

log = logging.getLogger(__name__)

FOLDS = 5
ENOUGH_HELD_OUT = 10_000
PRIORS = Prior(states=3, ngrams=2), Prior(states=3, ngrams=8), Prior(states=5, ngrams=30)
SIMILARITY_PRIOR = Prior(states=10, ngrams=10)
SITE_WEIGHT = 500.0  # of all of the site's posts together, against the anchors
DISSIMILAR_SHARE = 0.3  # of the site's passages, that may be too unlike the rest to get a new verdict
SIMILARITY_RANGE = 1.0, 2.5
LEAST_HARM = 0.3
MISJUDGED_SHARE = 0.003

LEAST_THRESHOLD = 0.3
TOLERATED_FALSE_ALARMS = 0.05  # a site that had fewer may come to have this many
MARGIN = 0.02  # by which the false alarms on unseen posts may pass the limit
STANDARD_ERRORS = 1.645  # so that they stay within the margin 19 times in 20
MIN_POSTS = 5
MOST_LABELS = 12
ANCHOR_WEIGHT = 0.1
PRIOR = Prior(states=3, ngrams=20)

RECURRING_WORDS = 3  # a sentence with no more words than this, such as "Thank you", stands in many harmless posts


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


def choose_threshold(scores: Array, count_alarms: Callable[[float], int], allowed: int) -> float:
    """The threshold with the best expected F1, raised until the false alarms are few enough.

    Args:
        scores: The calibrated score of each post.
        count_alarms: How many clean posts a threshold would flag. Some may be flagged at any threshold.
        allowed: How many false alarms there may be.
    """
    ranked = np.sort(scores)[::-1]
    found = np.cumsum(ranked)
    expected_f1 = 2 * found / (np.arange(1, len(ranked) + 1) + found[-1])
    best = max(float(expected_f1.max()) / 2, LEAST_THRESHOLD)  # Lipton et al., 2014

    scale: int = 10**THRESHOLD_DIGITS
    candidates = [step / scale for step in range(round(best * scale), scale)]
    allowed = max(allowed, count_alarms(candidates[-1]))
    return candidates[bisect_left(candidates, True, key=lambda threshold: count_alarms(threshold) <= allowed)]


def false_alarm_limit(earlier_rate: float) -> float:
    """The most false alarms that an adapted model may have on unseen posts, as a share of the clean ones."""
    return min(max(earlier_rate, TOLERATED_FALSE_ALARMS) + MARGIN, 1.0)


def allowed_alarms(clean_posts: int, earlier_alarms: int) -> int:
    """How many of the held-out clean posts may be flagged. The fewer they are, the further under the limit this is."""
    limit = false_alarm_limit(earlier_alarms / clean_posts)
    standard_error = math.sqrt(limit * (1 - limit) / clean_posts)
    rate = limit - max(STANDARD_ERRORS * standard_error, MARGIN)
    return max(math.floor(rate * clean_posts + 1e-9), 0)


def fit_label_heads(examples: Examples, blamed: Array) -> dict[str, Head]:
    """A post's labels fall on its `blamed` passage.

    The toxic anchors show what each label is not, which a site that uses only one of them never does.
    """
    spellings = KINDS | {fold_name(label): label for label in examples.label_odds}
    shares = [_shares(post, spellings) if post.toxic else {} for post in examples.posts]
    own_shares = shares[: examples.own.sum()]
    counts = Counter(label for found in own_shares for label, share in found.items() if share >= 0.5)
    learnt = [label for label, count in counts.most_common(MOST_LABELS) if count >= MIN_POSTS]
    rare = [excerpt(label) for label in counts if label not in learnt and label not in examples.label_odds]
    if rare:
        log.warning(
            "These labels are not learnt, and their posts count only as toxic: %s. A label needs %d posts, and at "
            "most %d are learnt.",
            ", ".join(rare[:MOST_LABELS]),
            MIN_POSTS,
            MOST_LABELS,
        )

    own = examples.rows.spread(examples.own)
    heads = {}
    for label in learnt:
        is_rated = np.array([label in found or any(found.values()) for found in shares])
        weights = np.zeros(len(own))
        weights[blamed] = is_rated * np.where(examples.own, 1.0, ANCHOR_WEIGHT)
        targets = examples.rows.spread(np.array([found.get(label, 0.0) for found in shares]))
        inputs = examples.label_odds.get(label, np.full(len(own), -MOST_LOG_ODDS))
        regression = fit_regression(examples.features, inputs, targets, weights, own, PRIOR)
        heads[label] = examples.projection.head(regression, examples.features.buckets)
    return heads


def _shares(post: JudgedPost, spellings: dict[str, str]) -> dict[str, float]:
    """The share of raters for each rated label. A span that is only `toxic` has none."""
    marked = [span.label for span in post.spans if fold_name(span.label) != DEFAULT_LABEL]
    return {spellings.setdefault(fold_name(label), label): 1.0 for label in marked} | dict(post.kinds)


def blamed_rows(examples: Examples, scores: Array, threshold: float, has_span: Array) -> Array:
    """For each post, the row of the passage that its verdict falls on if it is toxic.

    That is the one with the highest score, after four preferences. In order, they are for a passage that holds a marked
    span, one that stands in no clean post, one that was flagged before or is too long to recur by chance, and one that
    is flagged now.
    """
    keys = examples.passage_keys
    is_never_clean = ~np.isin(keys, keys[examples.rows.spread(~examples.toxic)])
    is_flagged = scores >= threshold
    was_flagged = np.array([earlier.is_flagged for earlier in examples.earlier])
    is_long = examples.word_counts > RECURRING_WORDS
    posts = examples.rows.spread(np.arange(len(examples.posts)))
    order = np.lexsort([scores, is_flagged, was_flagged | is_long, is_never_clean, has_span, posts])
    blamed: Array = order[examples.rows.starts[1:] - 1]
    return blamed


def find_corrections(examples: Examples, blamed: Array, is_flagged: Array) -> dict[int, bool]:
    """By its key, the verdict on each passage that the model gets wrong, before adaptation or after it.

    Every passage of a clean post is clean, and the `blamed` passage of a toxic post is toxic. Where posts disagree
    about a passage, the majority decides, and in a tie the last of them.
    """
    keys = examples.passage_keys.tolist()
    votes: dict[int, list[bool]] = defaultdict(list)
    disputed = set()
    for post in np.flatnonzero(examples.own).tolist():
        is_toxic = bool(examples.toxic[post])
        for row in [blamed[post]] if is_toxic else examples.rows.of(post):
            votes[keys[row]].append(is_toxic)
            if is_flagged[row] != is_toxic or examples.earlier[row].is_flagged != is_toxic:
                disputed.add(keys[row])
    return {key: _majority(votes[key]) for key in disputed}


def _majority(votes: list[bool]) -> bool:
    lead = 2 * sum(votes) - len(votes)
    return lead > 0 if lead else votes[-1]
