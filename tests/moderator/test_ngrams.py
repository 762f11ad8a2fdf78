"""The regression on n-grams, and its part in a sentence's score."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sinai_spans
from sinai_spans.detector import model_of
from sinai_spans.moderator.scoring import BUCKETS, NGRAM_DAMPING, NgramRegression, ngram_buckets
from sinai_spans.moderator.settings import log_odds
from sinai_spans.moderator.train.fit import fit_ngram_regression
from sinai_spans.spans import JudgedPost
from sinai_spans.training.recipe import load_recipe

WEIGHTS = np.random.default_rng(0).integers(-127, 128, BUCKETS).astype(np.int8)


def test_a_word_has_each_run_of_two_to_five_characters():
    assert len(ngram_buckets("idiot")) == 6 + 5 + 4 + 3
    assert len({*ngram_buckets("idiot")} & {*ngram_buckets("idiots")}) == 5 + 4 + 3 + 2


@given(st.lists(st.text("abя白\ud800", min_size=1, max_size=6), min_size=1, max_size=8))
def test_the_sum_from_remembered_words_is_the_plain_sum(words):
    buckets = [bucket for word in set(words) for bucket in ngram_buckets(word)]
    expected = 0.5 * WEIGHTS[buckets].sum() / math.sqrt(len(buckets))
    regression = NgramRegression(WEIGHTS, 0.5)
    assert regression.logit(words) == regression.logit(words[::-1]) == pytest.approx(expected)


def test_it_learns_a_stem_and_not_a_sources_toxic_share(tmp_path):
    posts = [
        JudgedPost(f"{mark} {word}", toxic=word == "blorfing", source=mark)
        for mark, toxic_posts in (("forum", 360), ("news", 40))
        for word in ["blorfing"] * toxic_posts + ["walking"] * (400 - toxic_posts)
    ]
    fit_ngram_regression(posts, load_recipe("default", []).settings).write(tmp_path)
    regression = NgramRegression.read(tmp_path)
    assert regression.logit(["blorfer"]) > 1 and regression.logit(["walker"]) < -1
    assert abs(regression.logit(["forum"]) - regression.logit(["news"])) < 1


@pytest.mark.parametrize("exit_threshold", [-1e3, 1e3])
def test_it_is_added_at_every_exit(exported_moderator, exit_threshold):
    model = model_of(sinai_spans.load(exported_moderator))[1]
    calibration = model.passage_scorer.calibration.model_copy(
        update={"exit_thresholds": {"safe": [exit_threshold] * 2}}
    )
    settings = model.settings.model_copy(update={"topic_kinds": ()})
    scorer = replace(model.passage_scorer, calibration=calibration, settings=settings)
    passages = model.splitter.split("You are an idiot")
    with_ngrams, without = (one.score([passages])[0][0] for one in (scorer, replace(scorer, ngrams=None)))
    added = (
        calibration.scales[0].slope
        * scorer.settings.ngram_weight
        * scorer.ngrams.logit(passages[0].words, NGRAM_DAMPING)
    )
    assert added and log_odds(with_ngrams.score) - log_odds(without.score) == pytest.approx(added)
    assert with_ngrams.worst_window.stage == (0 if exit_threshold > 0 else 2)
