"""A bidirectional LSTM over a padded batch, by the fastest way that each device has."""

import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from sinai_spans.layers.dropout import dropout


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
