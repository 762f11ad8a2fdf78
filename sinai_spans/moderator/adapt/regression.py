"""Logistic regression in NumPy alone, on a model's log odds, its states and the passages' n-grams."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.raters import Floats
from sinai_spans.decoding.tagging import sigmoid
from sinai_spans.moderator.adapt.adapter import BUCKETS, Head
from sinai_spans.moderator.scoring import Ids, Input, PassageScorer, equal_length_groups
from sinai_spans.runtime.threads import on_cores

Array = NDArray[Any]

# The priors of the weight on the model's own log odds, and of the intercept.
USUAL_SLOPE = 0.7
SLOPE_SPREAD = 0.25
INTERCEPT_SPREAD = 2.0
MIN_USES = 2  # an n-gram that occurs only once gets no weight, so that a rare name or number leaves no trace
SHARPNESS = 1.0

MAX_STEPS = 100
REMEMBERED_STEPS = 6
TOLERANCE = 2e-5  # a step that gains less than this share of the loss is the last

COMPONENTS = 128
RIDGE = 0.3  # as a multiple of the total variance of a stage's states


@dataclass(frozen=True)
class Groups:
    """Runs of neighbouring items, none of them empty. Group `i` is `starts[i]:starts[i + 1]`."""

    starts: Array

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def of(self, group: int) -> range:
        return range(self.starts[group], self.starts[group + 1])

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts[:-1])

    def max(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.starts[:-1])

    def spread(self, values: Array) -> Array:
        """Each group's value, for each of its items."""
        return np.repeat(values, self.sizes)


class Incidence(NamedTuple):
    """A sparse matrix of ones. `columns` lists where they are, row by row."""

    rows: Groups
    columns: Array
    width: int

    def times(self, values: Array) -> Array:
        return self.rows.sum(values[self.columns])

    def transposed_times(self, values: Array) -> Array:
        return np.bincount(self.columns, self.rows.spread(values), self.width)


class Features(NamedTuple):
    """A passage's n-grams are those of its terms. Two small matrices hold them, since their product would be large."""

    states: Array  # (passages, components)
    terms: Incidence  # (passages, terms)
    ngrams: Incidence  # (terms, n-grams)
    buckets: Array  # of each n-gram
    lengths: Array  # of each passage, as `Terms` measures it
    is_extra: Array  # whether each passage repeats the words of others

    def ngram_sums(self, weights: Array) -> Array:
        sums: Array = self.terms.times(self.ngrams.times(weights)) / self.lengths
        return sums

    def ngram_totals(self, values: Array) -> Array:
        """For each n-gram, the sum of `values` over the passages that hold it."""
        return self.ngrams.transposed_times(self.terms.transposed_times(values))


class Regression(NamedTuple):
    slope: float
    intercept: float
    states: Array
    ngrams: Array

    def log_odds(self, features: Features, inputs: Array) -> Array:
        """Those of each passage, where `inputs` are the log odds that the regression builds on."""
        from_states = features.states @ self.states
        odds: Array = self.slope * inputs + self.intercept + from_states + features.ngram_sums(self.ngrams)
        return odds

    def scaled(self, factor: float, shift: float) -> "Regression":
        intercept = factor * self.intercept + shift
        return Regression(factor * self.slope, intercept, factor * self.states, factor * self.ngrams)


class Prior(NamedTuple):
    """How far the states and the n-grams may move a typical passage's log odds, as variances."""

    states: float
    ngrams: float


def fit_regression(
    features: Features,
    inputs: Array,
    targets: Array,
    weights: Array,
    own: Array,
    prior: Prior,
    posts: Groups | None = None,
) -> Regression:
    """Each feature is scaled by its prior's spread, so that the penalty is the plain sum of squares.

    Args:
        features: A row for each passage. The next four have a value for each.
        inputs: The log odds to build on.
        targets: The probabilities to learn.
        weights: A passage of weight 0 has no say.
        own: Whether the passage is the site's. These set the scale of the features.
        prior: The strength of the features.
        posts: If given, the targets and weights are those of whole posts, each of which scores as a soft maximum of
            its passages. Every passage of a clean post then learns to be clean, and a toxic post's worst to be toxic.
    """
    own = own & (weights > 0)
    shares = (own / own.sum()).astype(np.float32)
    mean_input = float(shares @ inputs)
    mean_state = shares @ features.states
    variance = shares @ np.einsum("ij,ij->i", features.states, features.states) - mean_state @ mean_state
    state_scale = float(np.sqrt(prior.states / max(variance, 1e-3)))
    ngram_scales = _ngram_scales(features, weights > 0, own) * np.sqrt(prior.ngrams)
    used = np.flatnonzero(ngram_scales)
    first_ngram = 2 + len(mean_state)

    def unpack(point: Array) -> Regression:
        slope = USUAL_SLOPE + SLOPE_SPREAD * point[0]
        states = (state_scale * point[2:first_ngram]).astype(np.float32)
        intercept = INTERCEPT_SPREAD * point[1] - slope * mean_input - mean_state @ states
        ngrams = np.zeros(len(ngram_scales), np.float32)
        ngrams[used] = ngram_scales[used] * point[first_ngram:]
        return Regression(float(slope), float(intercept), states, ngrams)

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        odds = unpack(point).log_odds(features, inputs)
        row_weights = weights
        if posts:
            odds, blame = _soft_maximum(odds, posts)
            row_weights = weights * blame
        errors = row_weights * (sigmoid(odds) - targets)
        gradient = [
            [SLOPE_SPREAD * errors @ (inputs - mean_input), INTERCEPT_SPREAD * errors.sum()],
            state_scale * (errors.astype(np.float32) @ features.states - errors.sum() * mean_state),
            ngram_scales[used] * features.ngram_totals(errors / features.lengths)[used],
        ]
        return row_weights @ _log_loss(odds, targets) + point @ point / 2, np.concatenate(gradient) + point

    return unpack(minimize(loss_and_gradient, np.zeros(first_ngram + len(used))))


def _soft_maximum(odds: Array, posts: Groups) -> tuple[Array, Array]:
    """For each passage, the log odds of its post, and its own share of them."""
    highest = posts.spread(posts.max(odds))
    powers = np.exp(SHARPNESS * (odds - highest))
    totals = posts.spread(posts.sum(powers))
    return highest + np.log(totals) / SHARPNESS, powers / totals


def _ngram_scales(features: Features, seen: Array, own: Array) -> Array:
    """Inverse document frequencies, at which the site's passages have a mean squared length of 1."""
    uses = features.ngram_totals((seen & ~features.is_extra).astype(float))
    own_uses = features.ngram_totals((own & ~features.is_extra).astype(float))
    rarity = 1 + np.log((1 + own.sum()) / (1 + own_uses))
    rarity *= (uses >= MIN_USES) & (own_uses > 0)
    length = (features.ngram_sums(rarity**2) / features.lengths)[own].mean()
    scales: Array = rarity / np.sqrt(max(length, 1.0))
    return scales


def fit_platt(odds: Array, toxic: Array) -> tuple[float, float]:
    """The slope and intercept that calibrate log odds. A prior keeps the slope positive, and near 1 on few posts."""

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        slope = np.exp(np.clip(point[0], -5, 5))
        scaled = slope * odds + point[1]
        errors = sigmoid(scaled) - toxic
        penalty = np.array([10.0, 1.0]) * point
        gradient = np.array([slope * errors @ odds, errors.sum()]) + penalty
        return _log_loss(scaled, toxic).sum() + penalty @ point / 2, gradient

    log_slope, intercept = minimize(loss_and_gradient, np.zeros(2))
    return float(np.exp(log_slope)), float(intercept)


def _log_loss(odds: Array, targets: Array) -> Array:
    losses: Array = np.logaddexp(0, odds) - targets * odds
    return losses


def minimize(loss_and_gradient: Callable[[Floats], tuple[float, Floats]], point: Floats) -> Floats:
    """The minimum that is reached from `point`. Each step is halved until the loss falls."""
    history: deque[tuple[Floats, Floats]] = deque(maxlen=REMEMBERED_STEPS)
    loss, gradient = loss_and_gradient(point)
    for _ in range(MAX_STEPS):
        step = -_inverse_hessian_times(gradient, history)
        new_loss, new_gradient = loss_and_gradient(point + step)
        while new_loss > loss + 1e-4 * gradient @ step:
            step /= 2
            if np.abs(step).max() < 1e-8:
                return point
            new_loss, new_gradient = loss_and_gradient(point + step)
        point = point + step
        if loss - new_loss <= TOLERANCE * new_loss:
            break
        change = new_gradient - gradient
        if step @ change > 0:
            history.append((step, change))
        loss = new_loss
        gradient = new_gradient
    return point


def _inverse_hessian_times(gradient: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    """The two-loop recursion, over the remembered steps and the changes of gradient that they made."""
    if not history:
        return gradient / max(float(np.linalg.norm(gradient)), 1.0)
    result = gradient.copy()
    shares = []
    for step, change in reversed(history):
        shares.append(step @ result / (step @ change))
        result -= shares[-1] * change
    step, change = history[-1]
    result *= step @ change / (change @ change)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        result += (share - change @ result / (step @ change)) * step
    return result


@dataclass(frozen=True)
class StateProjection:
    """The features are the principal components of the last stage's state. At an exit, they are estimated.

    No verdict has a part in this, so one projection serves every fold of a cross-validation.
    """

    weights: Array  # (stages, width, components)
    offsets: Array  # (stages, components)

    @classmethod
    def fit(cls, scorer: PassageScorer, windows: Sequence[Ids]) -> Self:
        groups = list(equal_length_groups((ids, 0.0) for ids in windows))
        by_group = on_cores(partial(_mean_states, scorer), groups, scorer.scorer.threads, size=len)
        states = np.concatenate(by_group, axis=1, dtype=np.float64)  # (stages, windows, width)
        means = states.mean(axis=1)
        states -= means[:, None]

        _, axes = np.linalg.eigh(states[-1].T @ states[-1])
        components = axes[:, -COMPONENTS:]
        features = states[-1] @ components
        weights = np.array([*(_ridge(early, features) for early in states[:-1]), components], np.float32)
        return cls(weights, -np.einsum("sw,swc->sc", means, weights).astype(np.float32))

    def features(self, stage: int, state: Array) -> Array:
        features: Array = state @ self.weights[stage] + self.offsets[stage]
        return features

    def head(self, regression: Regression, buckets: Array) -> Head:
        """The regression as a head that reads each stage's own state. `buckets` are those of its n-grams."""
        slopes = np.full(len(self.weights), regression.slope)
        intercepts = regression.intercept + self.offsets @ regression.states
        lines = np.column_stack([slopes, intercepts, self.weights @ regression.states])
        ngrams = np.zeros(BUCKETS, np.float32)
        ngrams[buckets] = regression.ngrams
        return Head(lines.astype(np.float32), ngrams)


def _mean_states(scorer: PassageScorer, group: Sequence[Input]) -> Array:
    """An array of (stages, windows, width)."""
    inputs = np.array([ids for ids, _ in group], np.int64)
    means = []
    for stage in range(scorer.settings.stages):
        output = scorer.scorer.run_stage(stage, inputs)
        means.append(output.states.mean(axis=1))
        inputs = output.values
    return np.array(means)


def _ridge(inputs: Array, targets: Array) -> Array:
    products = inputs.T @ inputs
    penalty = RIDGE * max(np.trace(products) / len(inputs), 1e-3)
    return np.linalg.solve(products + penalty * np.eye(len(products)), inputs.T @ targets)
