"""Calibrating a moderator on held-out posts: the scale of its scores, its threshold and those of its early exits."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from sinai_spans.decoding.raters import Floats, Ints
from sinai_spans.io.terminal import progress
from sinai_spans.metrics import auc
from sinai_spans.moderator.scoring import TOPIC_EXIT_LOGIT
from sinai_spans.moderator.settings import NEVER, Calibration, ModeratorSettings, PlattScaling, probability
from sinai_spans.moderator.train.network import ModeratorNetwork
from sinai_spans.spans import JudgedPost
from sinai_spans.text.subwords import Window

log = logging.getLogger(__name__)
BATCH_WINDOWS = 512

EXIT_STEP = 0.25  # between the logits that are tried, and from the highest of them to the one that flags
Mask = NDArray[np.bool_]


class ExitEffect(NamedTuple):
    """What an exit threshold does."""

    aucs: Floats  # the stream's, and then that of the other sources
    flagged: Mask  # for each post


@dataclass(frozen=True)
class ScoredPosts:
    logits: Floats  # (heads, windows)
    may_leave: Mask  # (heads, windows)
    first_windows: Ints  # (posts,)
    toxic: Mask  # (posts,)
    sources: NDArray[np.str_]  # (posts,)
    in_stream: Mask  # (posts,)

    def post_logits(self, window_logits: Floats) -> Floats:
        return np.maximum.reduceat(window_logits, self.first_windows)

    def outcome(self, exit_threshold: float, threshold: float) -> ExitEffect:
        leaves = (self.logits < exit_threshold) & self.may_leave
        leaves[-1] = True
        logits = self.post_logits(self.logits[leaves.argmax(axis=0), np.arange(leaves.shape[1])])
        aucs = [np.mean([auc(logits[toxic], logits[clean]) for toxic, clean in part]) for part in self._classes if part]
        return ExitEffect(np.array(aucs), logits >= threshold)

    @cached_property
    def _classes(self) -> list[list[tuple[Ints, Ints]]]:
        """The toxic and the clean posts of each source that has both: the stream's sources, and then the others."""
        parts: list[list[tuple[Ints, Ints]]] = [[], []]
        for source in np.unique(self.sources):
            own = self.sources == source
            toxic = np.flatnonzero(own & self.toxic)
            clean = np.flatnonzero(own & ~self.toxic)
            if len(toxic) and len(clean):
                parts[0 if self.in_stream[toxic[0]] else 1].append((toxic, clean))
        return parts


def fit_exit_threshold(posts: ScoredPosts, threshold: float, most_auc: float, most_flags: float) -> float:
    """The highest logit under which sentences may leave, within the limits on lost AUC and lost flags.

    The limits hold for the stream's posts and, apart from them, for the other sources'. All exits share the logit,
    since one for each would overfit these few posts.
    """
    full = posts.outcome(NEVER, threshold)
    chosen = NEVER
    for candidate in np.arange(np.floor(posts.logits.min()), threshold - EXIT_STEP, EXIT_STEP).tolist():
        outcome = posts.outcome(candidate, threshold)
        lost = full.flagged & ~outcome.flagged
        parts = posts.in_stream, ~posts.in_stream
        loses_flags = any(lost[part].sum() > most_flags * full.flagged[part].sum() for part in parts)
        if not loses_flags and (full.aucs - outcome.aucs).max() <= most_auc:
            chosen = candidate
    return chosen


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

    safe = fit_exit_threshold(posts, threshold, settings.exit_auc_loss, settings.exit_loss)
    fast = fit_exit_threshold(posts, threshold, settings.fast_exit_auc_loss, settings.fast_exit_loss)
    exits = len(settings.exits)
    return Calibration(
        scales=[scale] * settings.stages,  # each exit has learnt the last head's logits
        threshold=probability(scale.log_odds(threshold)),
        exit_thresholds={"safe": [scale.log_odds(safe)] * exits, "fast": [scale.log_odds(fast)] * exits},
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
