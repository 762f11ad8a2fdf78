import numpy as np
import pytest

from sinai_spans.moderation.calibration import log_odds
from sinai_spans.training.moderator.calibration import fit_calibration
from sinai_spans.training.recipe import load_recipe


def test_calibration_recovers_a_streams_odds_from_balanced_posts():
    random, settings = np.random.default_rng(0), load_recipe("default").settings
    toxic = np.arange(40_000) % 2 == 0
    last = random.normal(3 * toxic - 1.5)  # so a balanced post's log odds are 3 * last
    logits = np.stack([last + random.normal(size=len(last)), last], 1)
    fitted = fit_calibration(logits, toxic, settings)
    early, final = (
        scale.slope * column + scale.intercept for scale, column in zip(fitted.scales, logits.T, strict=True)
    )
    assert (fitted.scales[1].slope, fitted.scales[1].intercept) == pytest.approx(
        (3, log_odds(settings.toxic_share)), abs=0.1
    )
    flagged = final >= log_odds(fitted.threshold)
    assert flagged[~toxic].mean() == pytest.approx(settings.false_alarms, abs=1e-3)
    left = early < log_odds(fitted.threshold) - fitted.scales[0].margin
    assert left[flagged & toxic].mean() == pytest.approx(settings.exit_loss, abs=1e-3)
