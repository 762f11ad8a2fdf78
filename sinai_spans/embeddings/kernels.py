"""Faster forms of torch's linear, dropout and BiLSTM layers.

Linear layers are most of an encoder's time. Dropout draws four mask values from each random number, where torch's
own draws one, which is slow on a CPU. The BiLSTM reads a padded batch by the fastest way that each device has.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

Pool = list[tuple[Tensor, Tensor]]  # the inputs and output gradients of each call, as rows

# torch gives fp32 products to MKL, which runs at half of oneDNN's speed on AMD's AVX-512 processors.
USE_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"

LEVELS = 2**16


class Linear(nn.Linear):
    shared: tuple[Tensor, Pool] | None = None

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor
        if self.shared is not None:
            weight, pool = self.shared
            bias = None if self.bias is None else self.bias.to(weight.dtype)
            output = _PooledProduct.apply(input.to(weight.dtype), weight, bias, pool)
            return output
        plain_inference = not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
        if USE_ONEDNN and plain_inference and input.is_cpu and input.dtype == torch.float32:
            rows = input.reshape(-1, self.in_features).contiguous().to_mkldnn()
            return nn.functional.linear(rows, self.weight, self.bias).to_dense().view(*input.shape[:-1], -1)
        return super().forward(input)


def speed_up_linear(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear


@contextmanager
def pooled_weight_gradients(network: nn.Module) -> Iterator[None]:
    """Give each layer one weight-gradient product for all its calls in this block: small ones run at half speed."""
    layers = [module for module in network.modules() if isinstance(module, Linear)]
    layers = [layer for layer in layers if layer.weight.is_cpu and layer.weight.requires_grad]
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
    for layer in layers:
        pool: Pool = []
        layer.shared = _SharedWeight.apply(layer.weight, dtype, pool), pool
    try:
        yield
    finally:
        for layer in layers:
            layer.shared = None


class _SharedWeight(torch.autograd.Function):
    """Autograd reaches this after every product that used the weight, so the pool is full by then."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, dtype: torch.dtype, pool: Pool) -> Tensor:
        ctx.pool = pool
        ctx.set_materialize_grads(False)
        return weight.to(dtype)

    @staticmethod
    def backward(ctx: Any, *_: Tensor | None) -> tuple[Tensor, None, None]:
        inputs, gradients = (torch.cat(parts) for parts in zip(*ctx.pool, strict=True))
        ctx.pool.clear()
        return (gradients.T @ inputs).float(), None, None


class _PooledProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, bias: Tensor | None, pool: Pool) -> Tensor:
        ctx.save_for_backward(values, weight)
        ctx.pool = pool
        return nn.functional.linear(values, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, Tensor | None, None]:
        values, weight = ctx.saved_tensors
        rows = gradients[0].flatten(0, -2)
        ctx.pool.append((values.flatten(0, -2), rows))
        return (rows @ weight).view(values.shape), None, rows.sum(0) if ctx.needs_input_grad[2] else None, None


def dropout(values: Tensor, rate: float) -> Tensor:
    if values.device.type != "cpu":
        return torch.nn.functional.dropout(values, rate)
    dropped = min(round(rate * LEVELS), LEVELS - 1)
    if not dropped:
        return values
    bits = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: values.numel()].view(values.shape).ge_(dropped - LEVELS // 2)
    return values * kept.to(values.dtype).mul_(LEVELS / (LEVELS - dropped))


class Dropout(torch.nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


def speed_up_dropout(network: torch.nn.Module) -> None:
    for module in list(network.modules()):
        for name, child in list(module.named_children()):
            if type(child) is torch.nn.Dropout:
                setattr(module, name, Dropout(child.p).train(child.training))


def bilstm(rnn: torch.nn.RNNBase, values: Tensor, lengths: Tensor) -> Tensor:
    """States (posts, words, both directions) for values (posts, words, width), padded on the right."""
    return mirrored_bilstm(rnn, values, lengths) if values.is_cpu else packed_bilstm(rnn, values, lengths)


def packed_bilstm(rnn: torch.nn.RNNBase, values: Tensor, lengths: Tensor) -> Tensor:
    """cuDNN takes packed sequences at full speed, which the CPU's fused kernel does not.

    It runs in fp32: autocast gives cuDNN's LSTM fp16 even when asked for bf16, and small gradients vanish there.
    """
    packed = pack_padded_sequence(values.float(), lengths.cpu(), batch_first=True, enforce_sorted=False)
    with torch.autocast(values.device.type, enabled=False):
        return pad_packed_sequence(rnn(packed)[0], batch_first=True)[0]


def mirrored_bilstm(rnn: torch.nn.RNNBase, values: Tensor, lengths: Tensor) -> Tensor:
    """Run each direction on its own, with each post reversed in place, so that padding always comes last."""
    posts, words, _ = values.shape
    place = torch.arange(words, device=values.device)
    mirrored = torch.where(place < lengths[:, None], lengths[:, None] - 1 - place, place)
    rows = (mirrored + words * torch.arange(posts, device=values.device)[:, None]).flatten()

    def reverse(sequence: Tensor) -> Tensor:
        return sequence.flatten(0, 1).index_select(0, rows).view(posts, words, -1)

    for layer in range(rnn.num_layers):
        if layer and rnn.training:
            values = dropout(values, rnn.dropout)
        ahead = _lstm(rnn, f"l{layer}", values)
        behind = reverse(_lstm(rnn, f"l{layer}_reverse", reverse(values)))
        values = torch.cat([ahead, behind], dim=2)
    return values


def _lstm(rnn: torch.nn.RNNBase, suffix: str, values: Tensor) -> Tensor:
    weights = [getattr(rnn, f"{name}_{suffix}") for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
    zeros = values.new_zeros(1, len(values), rnn.hidden_size)
    return torch.lstm(values, (zeros, zeros), weights, True, 1, 0.0, rnn.training, False, True)[0]
