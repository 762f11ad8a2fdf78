"""The arithmetic of Flair's `SequenceTagger`, on its own weights, without its packed sequences and Python loops."""

import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from sinai_spans.decoding.crf import IMPOSSIBLE
from sinai_spans.embeddings.quiet_flair import SequenceTagger
from sinai_spans.networks.dropout import dropout

START, STOP = -2, -1  # Flair appends these two to the tag dictionary of a tagger with a CRF
FEW_TAGS = 5


def emissions(tagger: SequenceTagger, features: Tensor, lengths: Tensor) -> Tensor:
    """Scores (posts, words, tags) for features (posts, words, width), padded on the right."""
    features = _drop(tagger, features, tagger.use_word_dropout)
    if tagger.reproject_embeddings:
        features = tagger.embedding2nn(features)
    states = _drop(tagger, bilstm(tagger.rnn, features, lengths), 0.0)
    with torch.autocast(states.device.type, enabled=False):
        scores: Tensor = tagger.linear(states.float())
    return scores[..., :START] if tagger.use_crf else scores


def _drop(tagger: SequenceTagger, values: Tensor, word_rate: float) -> Tensor:
    if not tagger.training:
        return values
    posts, words, width = values.shape
    values = dropout(values, tagger.use_dropout)
    if word_rate:
        values = values * values.new_empty(posts, words, 1).bernoulli_(1 - word_rate)  # Flair does not rescale this
    return values * dropout(values.new_ones(posts, 1, width), tagger.use_locked_dropout)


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


def transitions(tagger: SequenceTagger) -> tuple[Tensor, Tensor, Tensor]:
    """Start (tags), step (from, to) and stop (tags) scores, out of Flair's one (to, from) matrix."""
    matrix = tagger.crf.transitions
    return matrix[:START, START], matrix[:START, :START].T, matrix[STOP, :START]


def loss(tagger: SequenceTagger, scores: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
    """The negative log-likelihood of `tags` (posts, words), summed over posts."""
    if tagger.use_crf:
        return crf_loss(scores, tags, lengths, *transitions(tagger))
    real = torch.arange(tags.shape[1], device=tags.device) < lengths[:, None]
    return torch.nn.functional.cross_entropy(scores[real], tags[real], reduction="sum")


def crf_loss(scores: Tensor, tags: Tensor, lengths: Tensor, start: Tensor, step: Tensor, stop: Tensor) -> Tensor:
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
