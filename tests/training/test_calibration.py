import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sinai_spans.moderation.calibration import log_odds
from sinai_spans.training.moderator.calibration import HeldOut, fit_calibration
from sinai_spans.training.recipe import load_recipe

SETTINGS = load_recipe("default").settings


@pytest.fixture(scope="module")
def posts():
    """The early head is twice as noisy on the posts of other sources as on the stream's."""
    random, index = np.random.default_rng(0), np.arange(80_000)
    toxic, in_stream = index % 2 == 0, index < 40_000
    last = random.normal(3 * toxic - 1.5)  # so a balanced post's log odds are 3 * last
    early = last + random.normal(scale=np.where(in_stream, 0.4, 0.8))
    return HeldOut(np.stack([early, last], 1), toxic, in_stream, np.full(len(index), 100.0))


def test_calibration_recovers_a_streams_odds_from_balanced_posts(posts):
    fitted = fit_calibration(posts, [1, 6], SETTINGS)
    scale = fitted.scales[1]
    assert (scale.slope, scale.intercept) == pytest.approx((3, log_odds(SETTINGS.toxic_share)), abs=0.1)
    flagged = scale.slope * posts.logits[:, 1] + scale.intercept >= log_odds(fitted.threshold)
    assert flagged[posts.in_stream & ~posts.toxic].mean() == pytest.approx(SETTINGS.false_alarms, abs=1e-3)


def test_exits_cost_no_more_than_their_settings_allow_on_any_source(posts):
    fitted, leaving = fit_calibration(posts, [1, 6], SETTINGS), {}
    early, last = (one.slope * row + one.intercept for one, row in zip(fitted.scales, posts.logits.T, strict=True))
    limits = {
        "safe": (SETTINGS.exit_loss, SETTINGS.exit_auc_loss),
        "fast": (SETTINGS.fast_exit_loss, SETTINGS.fast_exit_auc_loss),
    }
    for name, (most_flags, most_auc) in limits.items():
        leaves = early < fitted.exit_bars(name)[0]
        odds, leaving[name] = np.where(leaves, early, last), leaves.mean()
        for part in (posts.in_stream, ~posts.in_stream):
            assert leaves[part & (last >= log_odds(fitted.threshold))].mean() <= most_flags
            assert (
                roc_auc_score(posts.toxic[part], last[part]) - roc_auc_score(posts.toxic[part], odds[part]) <= most_auc
            )
    assert 0.05 < leaving["safe"] < leaving["fast"]
    assert fitted.exit_bars("off") == []
