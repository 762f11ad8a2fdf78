"""Faster forms of torch's linear, dropout and BiLSTM layers, and of the loss of Flair's CRF.

On a CPU, oneDNN nearly doubles the speed of linear layers where there is AVX-512. Dropout draws four mask values from
each random number, and takes under a third of the time. The BiLSTM learns two or three times as fast unpacked.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from sinai_spans.decoding.crf import IMPOSSIBLE, Transitions
from sinai_spans.text.tags import TagScheme

# torch gives fp32 products to MKL, which runs at half of oneDNN's speed on AMD's AVX-512 processors.
USE_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"

LEVELS = 2**16
# The places of the two tags that Flair adds to a CRF's.
START = -2
STOP = -1


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        plain_inference = not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
        if USE_ONEDNN and plain_inference and input.is_cpu and input.dtype == torch.float32:
            rows = input.reshape(-1, self.in_features).contiguous().to_mkldnn()
            return nn.functional.linear(rows, self.weight, self.bias).to_dense().view(*input.shape[:-1], -1)
        return super().forward(input)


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


def speed_up(network: nn.Module) -> None:
    """Give a network's linear and dropout layers their faster forms."""
    faster: dict[type, type] = {nn.Linear: Linear, nn.Dropout: Dropout}
    for module in network.modules():
        module.__class__ = faster.get(type(module), type(module))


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


def split_transitions(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Start (tags), step (from, to) and stop (tags) scores, out of Flair's one (to, from) matrix."""
    return matrix[:START, START], matrix[:START, :START].T, matrix[STOP, :START]


def read_transitions(matrix: Tensor) -> Transitions:
    """The same, for the decoder."""
    return Transitions(*(part.numpy() for part in split_transitions(matrix.detach().cpu())))


@torch.no_grad()
def forbid_steps(matrix: Tensor, scheme: TagScheme) -> Tensor:
    """Rule out, in Flair's (to, from) matrix, the steps that no sequence of the scheme's tags takes."""
    matrix[START, :] = IMPOSSIBLE
    matrix[:, STOP] = IMPOSSIBLE
    for own, well_formed in zip(split_transitions(matrix), Transitions.well_formed(scheme), strict=True):
        own[torch.from_numpy(well_formed == IMPOSSIBLE)] = IMPOSSIBLE
    return matrix


def crf_loss(scores: Tensor, tags: Tensor, lengths: Tensor, start: Tensor, step: Tensor, stop: Tensor) -> Tensor:
    """The negative log-likelihood of `tags` (posts, words) under `scores` (posts, words, tags), summed over posts."""
    posts, words, count = scores.shape
    real = torch.arange(words, device=scores.device) < lengths[:, None]
    emitted = scores.gather(2, tags[:, :, None])[real]
    stepped = step.flatten().gather(0, (tags[:, :-1] * count + tags[:, 1:])[real[:, 1:]])
    gold = start[tags[:, 0]].sum() + emitted.sum() + stepped.sum() + stop[tags.gather(1, lengths[:, None] - 1)].sum()

    first, *rest = scores.unbind(1)
    paths = [start + first]  # at each word, the log-sum of the paths that end in each tag
    for emissions in rest:
        paths.append((paths[-1][:, :, None] + step).logsumexp(1) + emissions)
    at_last_word = torch.stack(paths)[lengths - 1, torch.arange(posts)]
    return (at_last_word + stop).logsumexp(1).sum() - gold
