"""Linear layers, which are most of an encoder's time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

Pool = list[tuple[Tensor, Tensor]]  # the inputs and output gradients of each call, as rows

# torch gives fp32 products to MKL, which runs at half of oneDNN's speed on AMD's AVX-512 processors.
USE_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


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
