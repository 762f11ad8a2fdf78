"""The regression against scikit-learn's, and the arrays of a fit against what a saved head computes for one post."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import sinai_spans
from sinai_spans.corpus.formats.judged import as_judged
from sinai_spans.corpus.sample_posts import sample_posts
from sinai_spans.decoding.sigmoid import sigmoid
from sinai_spans.detector import model_of
from sinai_spans.families.moderator.adaptation.examples import Examples
from sinai_spans.families.moderator.adaptation.fragments import Terms, word_buckets
from sinai_spans.families.moderator.adaptation.regression import Prior, fit_head, fit_line, fit_platt, minimize
from sinai_spans.models.loading import ADAPTED_OPENER, load_model


def test_the_minimum_is_that_of_scikit_learn():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(200, 10)) * np.arange(1, 11)
    toxic = random.random(200) < sigmoid(inputs[:, 0] - inputs[:, 3] / 4)

    def loss_and_gradient(point):
        odds = inputs @ point
        loss = (np.logaddexp(0, odds) - toxic * odds).sum() + point @ point / 2
        return loss, (sigmoid(odds) - toxic) @ inputs + point

    expected = LogisticRegression(fit_intercept=False, tol=1e-9, max_iter=1000).fit(inputs, toxic).coef_[0]
    assert minimize(loss_and_gradient, np.zeros(10)) == pytest.approx(expected, abs=0.01)


def test_calibration_and_an_exits_estimate_recover_known_lines():
    random = np.random.default_rng(0)
    odds, states = random.normal(size=20_000) * 3, random.normal(size=(20_000, 4))
    assert fit_platt(odds, random.random(20_000) < sigmoid(odds / 2 - 1)) == pytest.approx((0.5, -1), abs=0.05)
    slope, intercept, weights = fit_line(odds, states, 2 * odds + 1 - states[:, 3])
    assert [slope, intercept, *weights] == pytest.approx([2, 1, 0, 0, 0, -1], abs=0.01)


def test_a_head_scores_one_post_as_its_fit_did_and_ignores_posts_of_no_weight():
    model = load_model(model_of(sinai_spans.load())[0], ADAPTED_OPENER)
    posts = list(map(as_judged, sample_posts()[:60]))
    examples, weights = Examples.read(model, posts, []), (np.arange(60) < 40).astype(float)
    features, prior = examples.features, Prior(3, 8)
    head = fit_head(features, examples.odds, examples.toxic, weights, examples.own, prior)
    one_by_one = [
        head.log_odds(-1, odds, state, Terms(model.analyzer.word_texts(post)))
        for post, odds, state in zip(posts, examples.odds, features.states, strict=True)
    ]
    assert features.log_odds(head, examples.odds) == pytest.approx(one_by_one, abs=0.02)  # a lone pair may collide

    alone = Examples.read(model, posts[:40], [])
    same = fit_head(alone.features, alone.odds, alone.toxic, weights[:40], alone.own, prior)
    assert features.log_odds(same, examples.odds) == pytest.approx(one_by_one, abs=0.05)


def test_the_hashes_of_saved_models_never_change():
    assert Terms(["Ez", "né", "ez"]).keys == [567593053, 190338904, 1948636325, 3474572341]
    assert sorted(word_buckets("ez")) == [64783, 313437, 458513, 461142, 733518, 834062, 914352]
