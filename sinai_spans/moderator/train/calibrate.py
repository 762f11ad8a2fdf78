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

MIN_MARGIN = 0.25  # of a logit, between an exit's threshold and the one that flags
LEAVING_SHARES = np.linspace(0.05, 0.95, 19)  # of all windows: the thresholds to try
Mask = NDArray[np.bool_]


class ExitEffect(NamedTuple):
    """What some exit thresholds do. Each array has the stream's figure, and then that of the other sources."""

    work: float  # as a share of the whole network's
    aucs: Floats
    flagged: Mask  # for each post


@dataclass(frozen=True)
class ScoredPosts:
    logits: Floats  # (heads, windows)
    may_leave: Mask  # (heads, windows)
    work: Floats  # (heads, windows): the sub-words times the layers under each head
    first_windows: Ints  # (posts,)
    toxic: Mask  # (posts,)
    sources: NDArray[np.str_]  # (posts,)
    in_stream: Mask  # (posts,)

    def post_logits(self, window_logits: Floats) -> Floats:
        return np.maximum.reduceat(window_logits, self.first_windows)

    def outcome(self, exit_thresholds: Sequence[float], threshold: float) -> ExitEffect:
        leaves = (self.logits < np.array([*exit_thresholds, np.inf])[:, None]) & self.may_leave
        leaves[-1] = True
        heads = leaves.argmax(axis=0)
        windows = np.arange(len(heads))
        logits = self.post_logits(self.logits[heads, windows])
        # Nearly all of a real stream is clean, so those are the posts whose work counts.
        work = np.add.reduceat(self.work[heads, windows], self.first_windows)[~self.toxic].sum()
        whole = np.add.reduceat(self.work[-1], self.first_windows)[~self.toxic].sum()
        aucs = [np.mean([auc(logits[toxic], logits[clean]) for toxic, clean in part]) for part in self._classes if part]
        return ExitEffect(work / whole, np.array(aucs), logits >= threshold)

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


def fit_exit_thresholds(posts: ScoredPosts, threshold: float, most_auc: float, most_flags: float) -> list[float]:
    """Raise one exit's threshold at a time, always the one that saves the most work for its cost.

    The limits on lost AUC and lost flags hold for the stream's posts and, apart from them, for the other sources'.
    """
    candidates = [
        np.unique(np.minimum(np.quantile(logits, LEAVING_SHARES), threshold - MIN_MARGIN)).tolist()
        for logits in posts.logits[:-1]
    ]
    chosen = [NEVER] * len(candidates)
    full = posts.outcome(chosen, threshold)

    def cost(outcome: ExitEffect) -> float:
        """The largest share of a limit that is used up."""
        lost = full.flagged & ~outcome.flagged
        flags = [lost[part].sum() / max(full.flagged[part].sum(), 1) for part in (posts.in_stream, ~posts.in_stream)]
        return float(max((full.aucs - outcome.aucs).max() / (most_auc or 1e-12), max(flags) / (most_flags or 1e-12), 0))

    current = full
    while True:
        steps = []
        for index, values in enumerate(candidates):
            for value in (value for value in values if value > chosen[index]):
                raised = [*chosen[:index], value, *chosen[index + 1 :]]
                outcome = posts.outcome(raised, threshold)
                if cost(outcome) <= 1 and outcome.work < current.work:
                    further_cost = max(cost(outcome) - cost(current), 0) + 0.01  # so that a free step has a rank too
                    steps.append(((current.work - outcome.work) / further_cost, raised, outcome))
        if not steps:
            return chosen
        _, chosen, current = max(steps, key=lambda step: step[0])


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
