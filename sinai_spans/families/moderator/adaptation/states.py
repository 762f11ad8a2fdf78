"""One set of features for the encoder's state, at whichever stage a passage leaves the network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from sinai_spans.families.moderator.adaptation.adapter import Head
from sinai_spans.families.moderator.adaptation.regression import Array, Regression
from sinai_spans.families.moderator.adaptation.terms import BUCKETS
from sinai_spans.families.moderator.scoring import Ids, Input, PassageScorer, equal_length_groups
from sinai_spans.runtime.threads import on_cores

COMPONENTS = 128
RIDGE = 0.3  # as a multiple of the total variance of a stage's states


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
