"""Calibrating a moderator on held-out posts, weighted as a real stream has them."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sinai_spans.decoding.span_crf import Floats
from sinai_spans.errors import InputError
from sinai_spans.io.progress import progress
from sinai_spans.models.settings import ModeratorSettings
from sinai_spans.moderation.calibration import Calibration, PlattScaling, probability
from sinai_spans.moderation.moderator import Moderator
from sinai_spans.moderation.passages import split_passages
from sinai_spans.spans import JudgedPost

log = logging.getLogger(__name__)
NO_EXIT_SCORE = 0.9  # a word that scores this alone keeps its post from leaving early
MIN_MARGIN = 0.25  # of log odds


def calibrate(model: Moderator, posts: Sequence[JudgedPost]) -> Calibration:
    logits, toxic = [], []
    with progress("Calibrating", len(posts)) as advance:
        for post in posts:
            if len(passages := split_passages(model.analyzer.word_texts(post), model.scorer.subwords)) == 1:
                logits.append([found[0] for found, _ in model.scorer.stages(passages[0])])
                toxic.append(post.toxic)
            advance(1)
    if len(set(toxic)) < 2:
        raise InputError("Calibration needs both toxic and other posts that fit one window. Raise max_subwords.")
    fitted = fit_calibration(np.array(logits, np.float64), np.array(toxic), model.settings)
    log.info("Calibrated on %d posts. The default threshold is %.3f.", len(toxic), fitted.threshold)
    fitted.disguised_words = model.calibration.disguised_words
    fitted.no_exit_words = [
        word for word in fitted.disguised_words if _score_alone(model, fitted, word) > NO_EXIT_SCORE
    ]
    return fitted


def _score_alone(model: Moderator, fitted: Calibration, word: str) -> float:
    *_, (post, _) = model.scorer.stages(model.scorer.subwords.head(["Well", ",", word, "."]))
    return probability(fitted.scales[-1].log_odds(float(post[0])))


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
    """Platt's softened targets keep the fit finite where the classes do not mix. Each post counts as both classes."""
    from sklearn.linear_model import LogisticRegression

    targets = np.where(toxic, 1 - 1 / (toxic.sum() + 2), 1 / ((~toxic).sum() + 2))
    inputs, classes = np.tile(logits, 2)[:, None], np.repeat([True, False], len(logits))
    both_weights = np.concatenate([weights * targets, weights * (1 - targets)])
    regression = LogisticRegression(C=np.inf, tol=1e-10).fit(inputs, classes, both_weights)
    return PlattScaling(slope=regression.coef_[0, 0], intercept=regression.intercept_[0])
