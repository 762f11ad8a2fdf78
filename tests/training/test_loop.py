"""The parts of the training loop."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sinai_spans.corpus.reading import read_posts
from sinai_spans.families.loading import network_class
from sinai_spans.models.config import Epoch
from sinai_spans.training.loop import Average, Loop, epoch_batches
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.resume import next_epoch_rate, step_rate


def gradients(sample, name, *overrides):
    settings = sample.recipe(name, "batch_size=8", "group_size=4", "precision=fp32", *overrides).settings
    model = network_class(settings).create(settings, sample.cache)
    loop = Loop(model, settings, read_posts(sample.trial)[:8], sample.folder)
    seen = []
    loop.optimizer.register_step_pre_hook(lambda *_: seen.extend(p.grad.clone() for p in model.module.parameters()))
    torch.manual_seed(0)
    loop.step(loop.batches(1)[0], 0.1)
    return seen


def test_accumulation_and_checkpointing_leave_the_gradients_alone(sample):
    calm = "dropout=0", "word_dropout=0", "locked_dropout=0"
    torch.testing.assert_close(
        gradients(sample, "sinai-glove", *calm, "accumulation=2"), gradients(sample, "sinai-glove", *calm)
    )
    torch.testing.assert_close(
        gradients(sample, "youngsheldon-bert", "gradient_checkpointing=true"), gradients(sample, "youngsheldon-bert")
    )


@pytest.mark.parametrize("name", ["sinai-stacked", "youngsheldon-bert", "raters-minilm"])
def test_bf16_trains(name, sample, tmp_path):
    outcome = sample.train(name, tmp_path, "precision=bf16").outcome
    assert outcome.precision == "bf16"
    assert outcome.history[-1].loss < outcome.history[0].loss


@given(st.lists(st.integers(1, 200), min_size=1, max_size=80), st.integers(3, 20), st.integers(1, 9), st.integers(1, 3))
def test_an_epoch_holds_each_post_once_in_groups_of_like_length(lengths, size, group_size, passes):
    settings = load_recipe(
        "sinai-glove", [f"batch_size={size}", f"group_size={group_size}", f"accumulation={passes}"]
    ).settings
    batches = epoch_batches(lengths, settings, 1)
    groups = [group for batch in batches for groups in batch for group in groups]
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    assert len(batches) == -(-len(lengths) // size)
    for group in groups:
        low, high = min(lengths[i] for i in group), max(lengths[i] for i in group)
        assert len(group) <= group_size
        assert not [i for i, length in enumerate(lengths) if low * 1.07 < length < high / 1.07 and i not in group]


def rates(scores, *overrides):
    settings, history = load_recipe("sinai-glove", overrides).settings, []
    for f1 in scores:
        if (rate := next_epoch_rate(settings, history, None)) is None:
            break
        history.append(Epoch(epoch=len(history) + 1, learning_rate=rate, loss=0, dev_f1=f1, seconds=0))
    return [epoch.learning_rate for epoch in history]


def test_schedules():
    assert rates([0.5] * 10) == [0.1] * 5 + [0.05] * 4 + [0.025]
    assert len(rates([0.5] * 99)) == 41
    assert rates([0.1, 0.2, 0.3], "learning_rate=1e-5") == [1e-5] * 3
    linear = load_recipe("youngsheldon-bert").settings
    assert [step_rate(linear, 1.0, done) for done in (0, 1, 3.5)] == [1, 0.75, 0.125]


def test_the_average_lags_and_is_lent_without_a_trace():
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    average = Average(network, 4)
    torch.nn.init.ones_(network.weight)
    average.update(1000)
    with average.applied():
        assert network.weight.item() == 0.25
    assert network.weight.item() == 1
