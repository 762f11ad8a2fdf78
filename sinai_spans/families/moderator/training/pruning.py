"""Narrowing the feed-forward blocks of a BERT-like encoder, which are two thirds of its work."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sinai_spans.embeddings.encoder import Encoder
from sinai_spans.errors import InputError
from sinai_spans.text.subwords import Window

RIDGE = 1e-3  # of the mean variance
PRUNING_ROUNDS = 24


@torch.no_grad()
def prune_feed_forward(encoder: Encoder, width: int, windows: Sequence[Window]) -> None:
    """Keep `width` units in each layer, and refit their weights to give what all the units gave on `windows`."""
    if not all(hasattr(layer, "intermediate") for layer in encoder.stack):
        raise InputError("Only an encoder of BERT's design can be pruned. Use --set feed_forward=0 with this one.")
    activations: list[list[Tensor]] = [[] for _ in encoder.stack]
    layers: list[Any] = list(encoder.stack)
    hooks = [
        layer.intermediate.register_forward_hook(lambda _, __, output, kept=kept: kept.append(output[0]))
        for layer, kept in zip(layers, activations, strict=True)
    ]
    for window in windows:
        encoder([window])
    for hook in hooks:
        hook.remove()
    if width < encoder.transformer.config.intermediate_size:
        for layer, kept in zip(encoder.stack, activations, strict=True):
            _prune_layer(layer, width, torch.cat(kept))
        encoder.transformer.config.intermediate_size = width


def _prune_layer(layer: Any, width: int, activations: Tensor) -> None:
    """Optimal Brain Surgeon: drop the units whose loss costs least once the others have made up for them."""
    widening = layer.intermediate.dense
    narrowing = layer.output.dense
    means = activations.mean(0).double()
    covariance = torch.cov(activations.T).double()
    covariance += RIDGE * covariance.diagonal().mean() * torch.eye(len(covariance), device=covariance.device)
    target = narrowing.weight.double() @ covariance  # (outputs, units)

    kept = torch.arange(len(covariance), device=covariance.device)
    dropped_at_once = max(1, (len(kept) - width) // PRUNING_ROUNDS)
    while True:
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(covariance[kept][:, kept]))
        weight = target[:, kept] @ inverse
        if len(kept) == width:
            break
        costs = weight.square().sum(0) / inverse.diagonal()
        kept = kept[costs.topk(max(width, len(kept) - dropped_at_once)).indices]

    bias = narrowing.bias + narrowing.weight.double() @ means - weight @ means[kept]
    _set_weights(narrowing, weight.float(), bias.float())
    _set_weights(widening, widening.weight[kept], widening.bias[kept])


def _set_weights(linear: nn.Linear, weight: Tensor, bias: Tensor) -> None:
    linear.weight = nn.Parameter(weight.contiguous(), linear.weight.requires_grad)
    linear.bias = nn.Parameter(bias.contiguous(), linear.bias.requires_grad)
    linear.out_features, linear.in_features = weight.shape
