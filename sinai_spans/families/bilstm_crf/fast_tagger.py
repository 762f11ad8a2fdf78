"""The arithmetic of Flair's `SequenceTagger`, on its own weights, without its packed sequences and Python loops."""

import torch
from torch import Tensor

from sinai_spans.decoding.crf import IMPOSSIBLE
from sinai_spans.embeddings.kernels import bilstm, dropout
from sinai_spans.quiet_flair import SequenceTagger

# Flair appends these two to the tag dictionary of a tagger with a CRF.
START = -2
STOP = -1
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
