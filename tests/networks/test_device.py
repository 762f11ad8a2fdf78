"""The choice of device. There need be no GPU: torch's answers about one are stood in for."""

import pytest
import torch

from sinai_spans import InputError, load
from sinai_spans.embeddings.kernels import packed_bilstm
from sinai_spans.models.choice import ModelChoice
from sinai_spans.networks import base

GPU = torch.device("cuda:1")


def gpus(monkeypatch, count):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)


@pytest.mark.parametrize(
    ("count", "asked", "trained_on", "chosen"),
    [
        (2, None, "cpu", "cpu"),
        (2, None, "cuda:1", "cuda:1"),
        (2, None, "auto", "cuda"),
        (2, "cpu", "cuda:1", "cpu"),
        (0, None, "cuda:1", "cpu"),
    ],
)
def test_loading_follows_the_option_and_then_the_setting(count, asked, trained_on, chosen, monkeypatch):
    gpus(monkeypatch, count)
    assert base.device_for(ModelChoice(device=asked), trained_on) == torch.device(chosen)


def test_each_kind_of_model_is_opened_on_the_device_that_was_asked_for(stacked, classifier, monkeypatch):
    gpus(monkeypatch, 1)
    for folder in (stacked, classifier):
        assert load(folder, device="cpu").detect("You idiot.").toxic
    with pytest.raises(InputError, match="no device 'cuda:3'"):
        load(stacked, device="cuda:3")
    with pytest.raises(InputError, match="Unknown device"):
        load(device="gpu")
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(InputError, match="no CUDA provider"):
        load(device="cuda")


def test_bf16_is_checked_on_the_chosen_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: [(8, 0), (7, 5)][gpu.index])
    assert [base.uses_bf16("auto", gpu) for gpu in (torch.device("cuda:0"), GPU)] == [True, False]


def test_determinism_is_asked_for_only_while_training(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with base.repeatable(GPU):
        assert torch.are_deterministic_algorithms_enabled()
    assert not torch.are_deterministic_algorithms_enabled()


def test_cudnns_lstm_stays_out_of_autocast():
    rnn = torch.nn.LSTM(3, 4, bidirectional=True, batch_first=True)
    with torch.autocast("cpu", torch.bfloat16):
        assert packed_bilstm(rnn, torch.ones(1, 2, 3).bfloat16(), torch.tensor([2])).dtype == torch.float32
