"""Lifting abuse and distilling the exits, on a tiny moderator."""

from dataclasses import replace

import pytest
import torch

from sinai_spans.families.loading import open_scorer, read_config
from sinai_spans.models.choice import ModelChoice
from sinai_spans.moderator.train import heads
from sinai_spans.moderator.train.calibrate import score_posts
from sinai_spans.spans import JudgedPost

ABUSE = [JudgedPost("you will regret this", toxic=True, source="civil", language="en")]
OTHERS = [
    JudgedPost(text, toxic=False, source="civil", language="en")
    for text in ("The pool opens on Monday", "Thanks for the help")
]


@pytest.fixture
def network(moderator, monkeypatch):
    for name, value in {"LIFT_EPOCHS": 300, "LIFT_RATE": 1e-2, "EXIT_EPOCHS": 300, "EXIT_RATE": 1e-2}.items():
        monkeypatch.setattr(heads, name, value)
    network = open_scorer(ModelChoice.of(moderator), read_config(moderator))
    margin = score_posts(network, ABUSE).logits[-1, 0] + 3
    network.settings = network.settings.model_copy(update={"lift_margin": margin})
    return network


def test_abuse_rises_over_the_margin_and_other_posts_stay(network):
    before = score_posts(network, ABUSE + OTHERS).logits[-1]
    encoder = {name: value.clone() for name, value in network.encoder.state_dict().items()}
    heads.fit_heads(network, OTHERS, ABUSE)
    after = score_posts(network, ABUSE + OTHERS).logits[-1]
    assert before[0] + 2 < network.settings.lift_margin < after[0]
    assert after[1:] == pytest.approx(before[1:], abs=0.3)
    assert all(torch.equal(value, encoder[name]) for name, value in network.encoder.state_dict().items())


def test_other_languages_rise_by_the_setting(network):
    posts = [OTHERS[0], replace(OTHERS[1], language="de")]
    before = score_posts(network, posts).logits[-1]
    heads.fit_heads(network, posts, ABUSE)
    assert score_posts(network, posts).logits[-1] - before == pytest.approx([0, 1], abs=0.3)


def test_the_exits_learn_the_last_heads_answers(network):
    before = score_posts(network, OTHERS).logits
    heads.fit_heads(network, OTHERS, ABUSE)
    after = score_posts(network, OTHERS).logits
    assert abs(after[:-1] - after[-1]).max() < abs(before[:-1] - after[-1]).max() / 4
