"""Logistic regression in NumPy alone, on a model's log odds, its pooled states and the posts' n-grams."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.sigmoid import sigmoid
from sinai_spans.families.moderator.adaptation.adapter import Head, Line
from sinai_spans.families.moderator.adaptation.fragments import BUCKETS

Array = NDArray[Any]
USUAL_SLOPE, SLOPE_SPREAD, INTERCEPT_SPREAD = 0.7, 0.25, 2.0  # the prior of the weight on the model's own log odds
MIN_USES = 2  # an n-gram that occurs only once gets no weight, so that a rare name or number leaves no trace
RIDGE = 0.3
MAX_STEPS, REMEMBERED_STEPS, TOLERANCE = 100, 6, 2e-5


@dataclass(frozen=True)
class Incidence:
    """A sparse matrix of ones, row by row. Row `i` has its ones at `columns[starts[i]:starts[i + 1]]`, and has some."""

    starts: Array
    columns: Array
    width: int

    def row(self, index: int) -> Array:
        return self.columns[self.starts[index] : self.starts[index + 1]]

    def times(self, values: Array) -> Array:
        return np.add.reduceat(values[self.columns], self.starts[:-1])

    def transposed_times(self, values: Array) -> Array:
        return np.bincount(self.columns, np.repeat(values, np.diff(self.starts)), self.width)


@dataclass(frozen=True)
class Features:
    """A post's n-grams are those of its terms. Two small matrices hold them, since their product would be large."""

    states: Array  # (posts, width)
    terms: Incidence  # (posts, terms)
    ngrams: Incidence  # (terms, n-grams)
    buckets: Array  # of each n-gram
    dilutions: Array  # of each post

    def ngram_sums(self, weights: Array) -> Array:
        sums: Array = self.terms.times(self.ngrams.times(weights)) / self.dilutions
        return sums

    def ngram_totals(self, values: Array) -> Array:
        """For each n-gram, the sum of `values` over the posts that hold it."""
        return self.ngrams.transposed_times(self.terms.transposed_times(values))

    def log_odds(self, head: Head, inputs: Array) -> Array:
        """What `head` gives for each post, where `inputs` are the log odds that it builds on."""
        odds: Array = head.lines[-1].of_many(inputs, self.states) + self.ngram_sums(head.ngrams[self.buckets])
        return odds


@dataclass(frozen=True)
class Prior:
    """How far the states and the n-grams may move a typical post's log odds, as variances."""

    states: float
    ngrams: float


def fit_head(features: Features, inputs: Array, targets: Array, weights: Array, own: Array, prior: Prior) -> Head:
    """A post of weight 0 has no say. The features are scaled by the `own` posts, which are the site's.

    Each feature is scaled by its prior's spread, so that the penalty is the plain sum of squares.
    """
    own = own & (weights > 0)
    share = (own / own.sum()).astype(np.float32)
    width, centre, mean_input = features.states.shape[1], share @ features.states, float(share @ inputs)
    variance = share @ np.einsum("ij,ij->i", features.states, features.states) - centre @ centre
    state_scale = float(np.sqrt(prior.states / max(variance, 1e-3)))
    ngram_scales = _ngram_scales(features, weights > 0, own) * np.sqrt(prior.ngrams)
    used = np.flatnonzero(ngram_scales)

    def unpack(point: Array) -> tuple[float, float, Array, Array]:
        slope, states = USUAL_SLOPE + SLOPE_SPREAD * point[0], (state_scale * point[2 : 2 + width]).astype(np.float32)
        ngrams = np.zeros(len(ngram_scales), np.float32)
        ngrams[used] = ngram_scales[used] * point[2 + width :]
        return float(slope), float(INTERCEPT_SPREAD * point[1] - slope * mean_input - centre @ states), states, ngrams

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        slope, intercept, states, ngrams = unpack(point)
        odds = slope * inputs + intercept + features.states @ states + features.ngram_sums(ngrams)
        errors = weights * (sigmoid(odds) - targets)
        gradient = [
            [SLOPE_SPREAD * errors @ (inputs - mean_input), INTERCEPT_SPREAD * errors.sum()],
            state_scale * (errors.astype(np.float32) @ features.states - errors.sum() * centre),
            ngram_scales[used] * features.ngram_totals(errors / features.dilutions)[used],
        ]
        return weights @ _log_loss(odds, targets) + point @ point / 2, np.concatenate(gradient) + point

    slope, intercept, states, ngrams = unpack(minimize(loss_and_gradient, np.zeros(2 + width + len(used))))
    by_bucket = np.zeros(BUCKETS, np.float32)
    by_bucket[features.buckets] = ngrams
    return Head([Line(slope, intercept, states)], by_bucket)


def _ngram_scales(features: Features, seen: Array, own: Array) -> Array:
    """Inverse document frequencies, at which the site's posts have a mean squared length of 1."""
    counts = features.ngram_totals(own.astype(float))
    rarity = (1 + np.log((1 + own.sum()) / (1 + counts))) * (features.ngram_totals(seen.astype(float)) >= MIN_USES)
    rarity *= counts > 0
    length = (features.ngram_sums(rarity**2) / features.dilutions)[own].mean()
    scales: Array = rarity / np.sqrt(max(length, 1.0))
    return scales


def fit_line(inputs: Array, states: Array, targets: Array) -> Line:
    """Ridge regression of `targets` on log odds and states."""
    columns = np.column_stack([inputs, states]).astype(float)
    centre = columns.mean(0)
    columns -= centre
    products = columns.T @ columns
    penalty = RIDGE * max(np.trace(products[1:, 1:]) / len(targets), 1e-3)
    weights = np.linalg.solve(products + penalty * np.diag([1e-3, *[1.0] * states.shape[1]]), columns.T @ targets)
    return Line(float(weights[0]), float(targets.mean() - centre @ weights), weights[1:].astype(np.float32))


def fit_platt(odds: Array, toxic: Array) -> tuple[float, float]:
    """The slope and intercept that calibrate log odds. A prior keeps the slope positive, and near 1 on few posts."""

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        slope = np.exp(np.clip(point[0], -5, 5))
        scaled = slope * odds + point[1]
        errors, penalty = sigmoid(scaled) - toxic, np.array([10.0, 1.0]) * point
        gradient = np.array([slope * errors @ odds, errors.sum()]) + penalty
        return _log_loss(scaled, toxic).sum() + penalty @ point / 2, gradient

    log_slope, intercept = minimize(loss_and_gradient, np.zeros(2))
    return float(np.exp(log_slope)), float(intercept)


def _log_loss(odds: Array, targets: Array) -> Array:
    losses: Array = np.logaddexp(0, odds) - targets * odds
    return losses


def minimize(loss_and_gradient: Callable[[Array], tuple[float, Array]], point: Array) -> Array:
    """L-BFGS, with a step that is halved until the loss falls."""
    history = deque[tuple[Array, Array]](maxlen=REMEMBERED_STEPS)
    loss, gradient = loss_and_gradient(point)
    for _ in range(MAX_STEPS):
        step = -_inverse_hessian_times(gradient, history)
        while (tried := loss_and_gradient(point + step))[0] > loss + 1e-4 * gradient @ step:
            step /= 2
            if np.abs(step).max() < 1e-8:
                return point
        if step @ (change := tried[1] - gradient) > 0:
            history.append((step, change))
        point, gain, (loss, gradient) = point + step, loss - tried[0], tried
        if gain <= TOLERANCE * loss:
            break
    return point


def _inverse_hessian_times(gradient: Array, history: deque[tuple[Array, Array]]) -> Array:
    """The two-loop recursion, over the remembered steps and the changes of gradient that they made."""
    if not history:
        return gradient / max(float(np.linalg.norm(gradient)), 1.0)
    result, shares = gradient.copy(), []
    for step, change in reversed(history):
        shares.append(step @ result / (step @ change))
        result -= shares[-1] * change
    step, change = history[-1]
    result *= step @ change / (change @ change)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        result += (share - change @ result / (step @ change)) * step
    return result
