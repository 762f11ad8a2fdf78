"""Fitting a moderator's gate to held-out posts, weighted as a real stream has them."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.span_crf import Floats
from sinai_spans.errors import InputError
from sinai_spans.io.progress import progress
from sinai_spans.models.settings import ModeratorSettings
from sinai_spans.moderation.calibration import Calibration, PlattScaling, probability
from sinai_spans.moderation.moderator import Gated
from sinai_spans.spans import JudgedPost

log = logging.getLogger(__name__)
RUDE_SCORE = 0.9
MIN_MARGIN = 0.25  # of log odds


def calibrate(model: Gated, posts: Sequence[JudgedPost]) -> Calibration:
    logits, toxic = [], []
    with progress("Calibrating", len(posts)) as advance:
        for post in posts:
            if len(passages := model.passages(model.plain_words(post.text))) == 1:
                logits.append([found[0] for found, _ in model.stages(passages[0])])
                toxic.append(post.toxic)
            advance(1)
    if len(set(toxic)) < 2:
        raise InputError("Calibration needs both toxic and other posts that fit one window. Raise max_subwords.")
    gate = fit_calibration(np.array(logits, np.float64), np.array(toxic), model.gate_settings)
    log.info("Calibrated on %d posts. The default threshold is %.3f.", len(toxic), gate.threshold)
    gate.disguised_words = model.gate.disguised_words
    gate.rude_words = [word for word in gate.disguised_words if _score_alone(model, gate, word) > RUDE_SCORE]
    return gate


def _score_alone(model: Gated, gate: Calibration, word: str) -> float:
    *_, (post, _) = model.stages(model.subwords.head(["Well", ",", word, "."]))
    return probability(gate.scales[-1].slope * float(post[0]) + gate.scales[-1].intercept)


def fit_calibration(logits: Floats, toxic: NDArray[np.bool_], settings: ModeratorSettings) -> Calibration:
    """`logits` is (posts, heads). Each exit's margin loses `exit_loss` of the toxic posts that the last head flags."""
    weights = np.where(toxic, settings.toxic_share / toxic.mean(), (1 - settings.toxic_share) / (~toxic).mean())
    scales = [_fit_scale(column, toxic, weights) for column in logits.T]
    odds = np.array([scale.slope * column + scale.intercept for scale, column in zip(scales, logits.T, strict=True)])
    bar = float(np.quantile(odds[-1, ~toxic], 1 - settings.false_alarms))
    found = toxic & (odds[-1] >= bar)
    for scale, early in zip(scales[:-1], odds, strict=False):
        floor = np.quantile(early[found], settings.exit_loss) if found.any() else early.min()
        scale.margin = max(bar - float(floor), MIN_MARGIN)
    return Calibration(scales=scales, threshold=probability(bar))


def _fit_scale(logits: Floats, toxic: NDArray[np.bool_], weights: Floats) -> PlattScaling:
    """Logistic regression by Newton's method. Platt's softened targets keep it finite where the classes do not mix."""
    targets = np.where(toxic, 1 - 1 / (toxic.sum() + 2), 1 / ((~toxic).sum() + 2))
    inputs, fitted = np.stack([logits, np.ones_like(logits)], 1), np.zeros(2)
    for _ in range(50):
        chances = np.exp(-np.logaddexp(0, -inputs @ fitted))
        curvature = (inputs.T * weights * chances * (1 - chances)) @ inputs + 1e-6 * np.eye(2)
        step = np.linalg.solve(curvature, inputs.T @ (weights * (targets - chances)))
        fitted += step / max(1, np.abs(step).max())
    return PlattScaling(slope=fitted[0], intercept=fitted[1])
