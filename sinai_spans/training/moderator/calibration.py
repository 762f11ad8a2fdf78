"""Calibrating a moderator on held-out posts, weighted as a real stream has them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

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
from sinai_spans.training.moderator.exits import ScoredPosts, fit_exit_bars

log = logging.getLogger(__name__)
NO_EXIT_SCORE = 0.9  # a word that scores this alone keeps its post from leaving early


@dataclass(frozen=True)
class HeldOut:
    """What calibration needs to know of each held-out post."""

    logits: Floats  # (posts, heads)
    toxic: NDArray[np.bool_]
    in_stream: NDArray[np.bool_]
    subwords: Floats


def calibrate(model: Moderator, posts: Sequence[JudgedPost], layers: Sequence[int]) -> Calibration:
    """`layers` is the number of the encoder's layers under each head."""
    held_out = score_held_out(model, posts)
    if len(set(held_out.toxic[held_out.in_stream])) < 2:
        raise InputError("Calibration needs both toxic and other posts that fit one window. Raise max_subwords.")
    fitted = fit_calibration(held_out, layers, model.settings)
    log.info("Calibrated on %d posts. The default threshold is %.3f.", len(held_out.toxic), fitted.threshold)
    fitted.disguised_words = model.calibration.disguised_words
    fitted.no_exit_words = [
        word for word in fitted.disguised_words if _score_alone(model, fitted, word) > NO_EXIT_SCORE
    ]
    return fitted


def score_held_out(model: Moderator, posts: Sequence[JudgedPost]) -> HeldOut:
    logits, toxic, in_stream, subwords = [], [], [], []
    with progress("Calibrating", len(posts)) as advance:
        for post in posts:
            if len(passages := split_passages(model.analyzer.word_texts(post), model.scorer.subwords)) == 1:
                logits.append([found[0] for found, _ in model.scorer.stages(passages[0])])
                toxic.append(post.toxic)
                in_stream.append(model.settings.sources[post.source].stream)
                subwords.append(len(passages[0].ids))
            advance(1)
    return HeldOut(np.array(logits, float), np.array(toxic, bool), np.array(in_stream, bool), np.array(subwords, float))


def _score_alone(model: Moderator, fitted: Calibration, word: str) -> float:
    *_, (post, _) = model.scorer.stages(model.scorer.subwords.head(["Well", ",", word, "."]))
    return probability(fitted.scales[-1].log_odds(float(post[0])))


def fit_calibration(posts: HeldOut, layers: Sequence[int], settings: ModeratorSettings) -> Calibration:
    """The scales and the threshold come from the stream's posts. The exits must suit the other sources' too."""
    toxic, stream = posts.toxic, posts.in_stream
    share = toxic[stream].mean()
    weights = stream * np.where(toxic, settings.toxic_share / share, (1 - settings.toxic_share) / (1 - share))
    scales = [_fit_scale(column[stream], toxic[stream], weights[stream]) for column in posts.logits.T]
    odds = np.array([one.slope * column + one.intercept for one, column in zip(scales, posts.logits.T, strict=True)])
    threshold = float(np.quantile(odds[-1, stream & ~toxic], 1 - settings.false_alarms))

    work, long = np.outer(layers, weights * posts.subwords), posts.subwords > settings.short_subwords
    safe = fit_exit_bars(
        ScoredPosts(odds, toxic, stream, long, work), threshold, settings.exit_auc_loss, settings.exit_loss
    )
    fast = fit_exit_bars(
        ScoredPosts(odds, toxic, stream, np.ones_like(long), work),
        threshold,
        settings.fast_exit_auc_loss,
        settings.fast_exit_loss,
    )
    for scale, safe_bar, fast_bar in zip(scales, safe, fast, strict=False):
        scale.margin, scale.fast_margin = threshold - safe_bar, threshold - fast_bar
    return Calibration(scales=scales, threshold=probability(threshold))


def _fit_scale(logits: Floats, toxic: NDArray[np.bool_], weights: Floats) -> PlattScaling:
    """Platt's softened targets keep the fit finite where the classes do not mix. Each post counts as both classes."""
    from sklearn.linear_model import LogisticRegression

    targets = np.where(toxic, 1 - 1 / (toxic.sum() + 2), 1 / ((~toxic).sum() + 2))
    inputs, classes = np.tile(logits, 2)[:, None], np.repeat([True, False], len(logits))
    both_weights = np.concatenate([weights * targets, weights * (1 - targets)])
    regression = LogisticRegression(C=np.inf, tol=1e-10).fit(inputs, classes, both_weights)
    return PlattScaling(slope=regression.coef_[0, 0], intercept=regression.intercept_[0])
