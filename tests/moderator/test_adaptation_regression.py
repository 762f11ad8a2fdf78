"""The parts of a fit against scikit-learn, against simulation, and against what a saved head computes."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from sinai_spans.corpus.judged import as_judged
from sinai_spans.corpus.task import sample_posts
from sinai_spans.decoding.tagging import sigmoid
from sinai_spans.families.loading import load_model
from sinai_spans.models.choice import ModelChoice
from sinai_spans.moderator.adapt import regression
from sinai_spans.moderator.adapt.adapter import Evidence, SiteAdaptation, Terms, text_key, word_buckets
from sinai_spans.moderator.adapt.fit import allowed_alarms, choose_threshold
from sinai_spans.moderator.adapt.regression import Examples, Prior, fit_regression, minimize
from sinai_spans.moderator.adapt.run import Outcomes, compare
from sinai_spans.moderator.passages import Passage


@pytest.fixture(scope="module")
def model():
    model = load_model(ModelChoice(early_exit="fast"))
    model.passage_scorer = replace(model.passage_scorer, keeps_states=True)
    return model


@pytest.fixture(scope="module")
def examples(model):
    posts = list(map(as_judged, sample_posts()[:60]))
    posts[::3] = [replace(post, text=f"{post.text} The bus leaves at noon on {len(post.text)}.") for post in posts[::3]]
    return Examples(posts, [], model, SiteAdaptation([], model.criteria))


def fit(examples):
    targets = examples.by_post.spread(examples.toxic)
    return fit_regression(examples, examples.odds, targets, np.ones(len(targets)), Prior(3, 8), by_post=True)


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


def test_the_gradient_through_a_posts_worst_passage_is_that_of_the_loss(examples, monkeypatch):
    calls = []
    monkeypatch.setattr(regression, "minimize", lambda function, start: calls.append((function, start)) or start)
    fit(examples)
    ((loss_and_gradient, start),) = calls
    point, direction = np.random.default_rng(0).normal(size=(2, len(start)))
    rise = loss_and_gradient(point + 1e-3 * direction)[0] - loss_and_gradient(point - 1e-3 * direction)[0]
    assert examples.by_post.sizes.max() > 1
    assert rise / 2e-3 == pytest.approx(loss_and_gradient(point)[1] @ direction, rel=0.01)


def test_a_head_scores_a_passage_as_its_fit_did_at_whichever_stage_it_leaves(model, examples):
    fitted = fit(examples)
    head = fitted.head(examples)
    passages = [passage for post in examples.posts for passage in model.splitter.split(post.text)]
    windows = [score.worst_window for score in model.passage_scorer.score([passages])[0]]
    one_by_one = [
        head.log_odds(odds, Evidence(Terms(passage.words), window.stage, window.state))
        for passage, window, odds in zip(passages, windows, examples.odds, strict=True)
    ]
    assert len({window.stage for window in windows}) > 1
    assert fitted.log_odds(examples, examples.odds) == pytest.approx(one_by_one, abs=0.05)  # pairs may collide


@pytest.mark.parametrize(("clean_posts", "earlier_rate"), [(50, 0.01), (150, 0.01), (800, 0.03), (150, 0.3)])
def test_the_threshold_keeps_false_alarms_on_unseen_posts_within_the_limit(clean_posts, earlier_rate):
    """The clean posts score uniformly, so a threshold of t has false alarms of 1 - t."""
    random = np.random.default_rng(0)
    allowed = allowed_alarms(clean_posts, round(earlier_rate * clean_posts))
    samples = random.random((60, clean_posts))
    rates = [1 - choose_threshold(one, lambda at, one=one: (one >= at).sum(), allowed) for one in samples]
    limit = max(earlier_rate, 0.05) + 0.02
    assert np.mean(np.array(rates) <= limit) >= 0.9 and np.mean(rates) > limit / 5


def test_a_better_ranking_has_not_helped_if_the_verdicts_are_worse():
    toxic = np.arange(400) < 100
    random = np.random.default_rng(0)
    before = Outcomes(toxic, random.normal(size=400) + toxic, 1.6)
    better = random.normal(size=400) + 3 * toxic
    results = [compare(before, Outcomes(toxic, better, threshold)) for threshold in (0.8, 1.9, 4.5)]
    assert results == ["did not help", "helped", "did not help"]


def test_the_hashes_of_saved_models_never_change():
    assert sorted(Terms(["Ez", "né", "ez"]).keys) == [190338904, 567593053, 1948636325, 3474572341]
    assert sorted(word_buckets("ez")) == [64783, 313437, 458513, 461142, 733518, 834062, 914352]
    assert text_key([Passage(0, "", ["Ez", "né"], [])]) == 12148856056991397985
    assert text_key([Passage(0, "", ["Ez"], []), Passage(0, "", ["né"], [])]) == 10809565831867880696
