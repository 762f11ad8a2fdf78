"""Calibrating a moderator on held-out posts, each of which scores as its worst sentence."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from sinai_spans.decoding.raters import Floats
from sinai_spans.families.moderator.calibration import Calibration, PlattScaling, probability
from sinai_spans.families.moderator.network import ModeratorNetwork
from sinai_spans.families.moderator.scoring import TOPIC_EXIT_LOGIT
from sinai_spans.families.moderator.settings import ModeratorSettings
from sinai_spans.io.terminal import progress
from sinai_spans.spans import JudgedPost
from sinai_spans.text.subwords import Window
from sinai_spans.training.moderator.exits import ScoredPosts, fit_exit_thresholds

log = logging.getLogger(__name__)
BATCH_WINDOWS = 512


def calibrate(network: ModeratorNetwork, posts: Sequence[JudgedPost]) -> Calibration:
    fitted = fit_calibration(score_posts(network, posts), network.settings)
    fitted.disguised_words = network.calibration.disguised_words
    log.info("Calibrated on %d posts. The default threshold is %.3f.", len(posts), fitted.threshold)
    return fitted


@torch.no_grad()
def score_posts(network: ModeratorNetwork, posts: Sequence[JudgedPost]) -> ScoredPosts:
    """Every head's logit for every window of the posts, with the n-grams' added."""
    model = network.as_model()
    passages = [model.splitter.split(post.text) for post in posts]
    by_post = [[window for passage in own for window in model.passage_scorer.inputs(passage)] for own in passages]
    posts = [post for post, windows in zip(posts, by_post, strict=True) if windows]
    windows = [Window(ids, 0, []) for windows in by_post for ids, _ in windows]
    from_ngrams = np.array([logit for windows in by_post for _, logit in windows])

    parts = []
    with progress("Calibrating", len(windows)) as advance:
        for start in range(0, len(windows), BATCH_WINDOWS):
            batch = windows[start : start + BATCH_WINDOWS]
            lengths = [len(window.ids) for window in batch]
            layers = zip(network.head.posts, network.exit_states(batch), strict=True)
            parts.append(torch.stack([head(states, lengths) for head, states in layers]))
            advance(len(batch))
    logits = torch.cat(parts, 1).double().cpu().numpy()  # (heads, windows, 1 + labels)

    settings = network.settings
    topics = [1 + settings.kinds.index(kind) for kind in settings.topic_kinds]
    return ScoredPosts(
        logits=logits[:, :, 0] + from_ngrams,
        may_leave=logits[:, :, topics].max(axis=2, initial=-np.inf) < TOPIC_EXIT_LOGIT,
        work=np.outer(network.exits, [len(window.ids) for window in windows]).astype(float),
        first_windows=np.cumsum([0, *(len(windows) for windows in by_post if windows)])[:-1],
        toxic=np.array([post.toxic for post in posts]),
        sources=np.array([post.source for post in posts]),
        in_stream=np.array([settings.sources[post.source].stream for post in posts]),
    )


def fit_calibration(posts: ScoredPosts, settings: ModeratorSettings) -> Calibration:
    """The scale and the threshold come from the stream's posts. The exits must suit the other sources' too."""
    logits = posts.post_logits(posts.logits[-1])[posts.in_stream]
    toxic = posts.toxic[posts.in_stream]
    share = toxic.mean()
    weights = np.where(toxic, settings.toxic_share / share, (1 - settings.toxic_share) / (1 - share))
    scale = _fit_scale(logits, toxic, weights)
    threshold = float(np.quantile(logits[~toxic], 1 - settings.false_alarms))

    safe = fit_exit_thresholds(posts, threshold, settings.exit_auc_loss, settings.exit_loss)
    fast = fit_exit_thresholds(posts, threshold, settings.fast_exit_auc_loss, settings.fast_exit_loss)
    return Calibration(
        scales=[scale] * settings.stages,  # each exit has learnt the last head's logits
        threshold=probability(scale.log_odds(threshold)),
        exit_thresholds={"safe": list(map(scale.log_odds, safe)), "fast": list(map(scale.log_odds, fast))},
    )


def _fit_scale(logits: Floats, toxic: NDArray[np.bool_], weights: Floats) -> PlattScaling:
    """Platt's softened targets keep the fit finite where the classes do not mix. Each post counts as both classes."""
    from sklearn.linear_model import LogisticRegression

    targets = np.where(toxic, 1 - 1 / (toxic.sum() + 2), 1 / ((~toxic).sum() + 2))
    inputs = np.tile(logits, 2)[:, None]
    classes = np.repeat([True, False], len(logits))
    both_weights = np.concatenate([weights * targets, weights * (1 - targets)])
    regression = LogisticRegression(C=np.inf, tol=1e-10).fit(inputs, classes, both_weights)
    return PlattScaling(slope=regression.coef_[0, 0], intercept=regression.intercept_[0])
