import copy

import pytest
import torch

from sinai_spans.embeddings import kernels
from sinai_spans.embeddings.kernels import dropout


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(100_001, 4), rate)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, rel=0.1)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


@pytest.fixture
def networks():
    torch.manual_seed(0)
    plain = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 3, bias=False))
    fast = copy.deepcopy(plain)
    kernels.speed_up(fast)
    return plain, fast


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this build of torch has no oneDNN")
@torch.no_grad()
def test_onednn_inference_equals_torchs(networks, monkeypatch):
    monkeypatch.setattr(kernels, "USE_ONEDNN", True)
    values = torch.randn(4, 2, 5).transpose(0, 1)
    torch.testing.assert_close(networks[1](values), networks[0](values))
