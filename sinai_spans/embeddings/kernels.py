"""Faster forms of torch's linear, dropout and BiLSTM layers, and of the loss of Flair's CRF.

Linear layers are most of an encoder's time. Dropout draws four mask values from each random number, where torch's
own draws one, which is slow on a CPU. The BiLSTM reads a padded batch by the fastest way that each device has.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from sinai_spans.decoding.crf import IMPOSSIBLE
from sinai_spans.text.tags import OUTSIDE, TagScheme

# torch gives fp32 products to MKL, which runs at half of oneDNN's speed on AMD's AVX-512 processors.
USE_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"

LEVELS = 2**16
FEW_TAGS = 5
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


def speed_up_linear(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear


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


def split_transitions(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Start (tags), step (from, to) and stop (tags) scores, out of Flair's one (to, from) matrix."""
    return matrix[:START, START], matrix[:START, :START].T, matrix[STOP, :START]


@torch.no_grad()
def forbid_steps(matrix: Tensor, scheme: TagScheme) -> Tensor:
    """Rule out, in Flair's (to, from) matrix, the steps that no sequence of the scheme's tags takes."""
    matrix[START, :] = IMPOSSIBLE
    matrix[:, STOP] = IMPOSSIBLE
    for previous, tag in scheme.forbidden_steps():
        matrix[tag, [previous, START] if previous == OUTSIDE else [previous]] = IMPOSSIBLE
    return matrix


def crf_loss(scores: Tensor, tags: Tensor, lengths: Tensor, start: Tensor, step: Tensor, stop: Tensor) -> Tensor:
    """The negative log-likelihood of `tags` (posts, words) under `scores` (posts, words, tags), summed over posts."""
    _, words, count = scores.shape
    real = torch.arange(words, device=scores.device) < lengths[:, None]
    # One (from, to) matrix for each word; padding gets the identity of the log-space product.
    identity = (1 - torch.eye(count, device=scores.device)) * IMPOSSIBLE
    entering = torch.cat([start.expand(1, count, count), step.expand(words - 1, count, count)])
    matrices = torch.where(real[:, :, None, None], entering + scores[:, :, None, :], identity)

    taken = (tags.roll(1, 1) * count + tags)[:, :, None]
    gold = (matrices.flatten(2).gather(2, taken)[:, :, 0] * real).sum()
    gold = gold + stop[tags.gather(1, lengths[:, None] - 1)].sum()

    all_paths = _sum_in_pairs(matrices, identity) if count <= FEW_TAGS else _sum_word_by_word(matrices)
    return (all_paths + stop).logsumexp(1).sum() - gold


def _sum_word_by_word(matrices: Tensor) -> Tensor:
    """The forward algorithm: the log-sum of the paths that end in each tag, (posts, tags)."""
    first, *rest = matrices.unbind(1)
    paths = first[:, 0]
    for matrix in rest:
        paths = (paths[:, :, None] + matrix).logsumexp(1)
    return paths


def _sum_in_pairs(matrices: Tensor, identity: Tensor) -> Tensor:
    """The same sums in log2(words) rounds, since the product is associative. Each round costs the cube of the tags."""
    while matrices.shape[1] > 1:
        if matrices.shape[1] % 2:
            matrices = torch.cat([matrices, identity.expand(len(matrices), 1, -1, -1)], dim=1)
        matrices = (matrices[:, 0::2, :, :, None] + matrices[:, 1::2, None, :, :]).logsumexp(3)
    return matrices[:, 0, 0]
