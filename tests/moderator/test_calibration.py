import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sinai_spans.moderator.settings import log_odds
from sinai_spans.moderator.train.calibrate import ScoredPosts, fit_calibration
from sinai_spans.training.recipe import load_recipe

SETTINGS = load_recipe("default", ["exits=1"]).settings
POSTS = 40_000


@pytest.fixture(scope="module")
def posts():
    """Each post has its worst sentence and a milder one. The early head is noisier outside the stream."""
    random = np.random.default_rng(0)
    toxic = np.arange(POSTS) % 2 == 0
    in_stream = np.arange(POSTS) < POSTS / 2
    worst = random.normal(3 * toxic - 1.5)  # so a balanced post's log odds are 3 * worst
    last = np.stack([worst - 1, worst], 1).ravel()
    early = last + random.normal(scale=np.where(in_stream, 0.4, 0.8).repeat(2))
    logits = np.stack([early, last])
    sources = np.where(in_stream, "news", "chat")
    return ScoredPosts(logits, np.ones_like(logits, bool), 2 * np.arange(POSTS), toxic, sources, in_stream)


@pytest.fixture(scope="module")
def fitted(posts):
    return fit_calibration(posts, SETTINGS)


def worst_of(odds):
    return odds.reshape(POSTS, 2).max(1)


def test_calibration_recovers_a_streams_odds_from_balanced_posts(posts, fitted):
    scale = fitted.scales[1]
    assert (scale.slope, scale.intercept) == pytest.approx((3, log_odds(SETTINGS.toxic_share)), abs=0.15)
    flagged = worst_of(scale.log_odds(posts.logits[1])) >= log_odds(fitted.threshold)
    assert flagged[posts.in_stream & ~posts.toxic].mean() == pytest.approx(SETTINGS.false_alarms, abs=1e-3)


def test_exits_cost_no_more_than_their_settings_allow_on_any_source(posts, fitted):
    early, last = (scale.log_odds(row) for scale, row in zip(fitted.scales, posts.logits, strict=True))
    limits = {
        "safe": (SETTINGS.exit_loss, SETTINGS.exit_auc_loss),
        "fast": (SETTINGS.fast_exit_loss, SETTINGS.fast_exit_auc_loss),
    }
    leaving = {}
    for name, (most_flags, most_auc) in limits.items():
        leaves = early < fitted.exit_thresholds[name][0]
        leaving[name] = leaves.mean()
        full = worst_of(last)
        exited = worst_of(np.where(leaves, early, last))
        for part in (posts.in_stream, ~posts.in_stream):
            flagged = part & (full >= log_odds(fitted.threshold))
            assert (exited[flagged] < log_odds(fitted.threshold)).mean() <= most_flags
            toxic = posts.toxic[part]
            assert roc_auc_score(toxic, full[part]) - roc_auc_score(toxic, exited[part]) <= most_auc
    assert 0.05 < leaving["safe"] < leaving["fast"]
