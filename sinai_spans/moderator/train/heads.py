"""Fitting a moderator's sentence-level heads once its encoder is trained: lifting plain abuse, and the early exits.

The encoder reads each sentence once and its states are kept, so an epoch over the heads takes seconds.
"""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from sinai_spans.io.terminal import progress
from sinai_spans.models.base import Ids
from sinai_spans.moderator.train.network import ModeratorNetwork, distillation_loss
from sinai_spans.spans import JudgedPost
from sinai_spans.text.subwords import Window

ENCODED_WINDOWS = 512  # in one pass of the encoder
BATCH_SIZE = 128
LIFT_EPOCHS = 3
LIFT_RATE = 3e-4
OTHER_LANGUAGE_WEIGHT = 0.3  # they have few sentences each, so a larger weight would lift whatever is short in them
PLAIN_SUBWORDS = 12  # abuse of this length has a weight of 1, and shorter abuse, which is plainer, has more
CLEAN_GAP = 2.5  # how far under the margin clean sentences are held
KIND_DRIFT_WEIGHT = 0.1
# The exits have followed the last head through all of training, so more than this overfits them to the sample.
EXIT_EPOCHS = 1
EXIT_RATE = 1e-4


class Sentence(NamedTuple):
    """A window to fit the heads on. One with no weight has no label, and should keep the logits that it has."""

    ids: Ids
    toxic: bool = False
    weight: float = 0.0
    ngram_logit: float = 0.0
    rise: float = 0.0  # what its logit should gain all the same, if it has no label


States = dict[Ids, Tensor]  # (heads, sub-words, width), in half precision


def fit_heads(network: ModeratorNetwork, posts: Sequence[JudgedPost], certain: Sequence[JudgedPost]) -> None:
    """Lift the abuse among the `certain` posts, and distil the exits. A sample of `posts` stands for all other text."""
    sentences = _sample_sentences(network, posts) + _labelled_sentences(network, certain)
    states = _encode(network, {sentence.ids for sentence in sentences})
    if certain:
        lift_abuse(network, sentences, states)
    if network.settings.exits:
        distil_exits(network, sentences, states)


def lift_abuse(network: ModeratorNetwork, sentences: Sequence[Sentence], states: States) -> None:
    """Train the last head to put labelled abuse over `lift_margin`, and to leave unlabelled sentences where they are.

    The threshold lies far above the logit at which training separates the classes, and the n-grams add little to abuse
    that has no rude word. Training the encoder to lift it would spoil the ranking of other posts.
    """
    before = _last_logits(network, states)

    def loss(batch: Sequence[Sentence]) -> Tensor:
        ids = [sentence.ids for sentence in batch]
        logits = _logits(network, -1, ids, states)
        toxic, weights, from_ngrams, rises = logits.new_tensor([sentence[1:] for sentence in batch]).T
        over_margin = logits[:, 0] + from_ngrams - network.settings.lift_margin + CLEAN_GAP * (1 - toxic)
        lift = binary_cross_entropy_with_logits(over_margin, toxic, weights, reduction="sum")
        change = logits - torch.stack([before[window] for window in ids])
        drift = (change[:, 0] - rises)[weights == 0].square().sum() / 2
        total: Tensor = lift + drift + KIND_DRIFT_WEIGHT * change[:, 1:].square().sum()
        return total

    _descend(network.head.posts[-1], loss, sentences, LIFT_EPOCHS, LIFT_RATE, network.settings.seed)


def distil_exits(network: ModeratorNetwork, sentences: Sequence[Sentence], states: States) -> None:
    """Train each early exit to give the last head's logits."""
    answers = _last_logits(network, states)

    def loss(batch: Sequence[Sentence]) -> Tensor:
        ids = [sentence.ids for sentence in batch]
        wanted = torch.stack([answers[window] for window in ids])
        exits = range(len(network.settings.exits))
        return torch.stack([distillation_loss(_logits(network, stage, ids, states), wanted) for stage in exits]).sum()

    _descend(network.head.posts[:-1], loss, sentences, EXIT_EPOCHS, EXIT_RATE, network.settings.seed)


def _sample_sentences(network: ModeratorNetwork, posts: Sequence[JudgedPost]) -> list[Sentence]:
    """The distinct windows of random posts, up to `distillation_subwords` sub-words."""
    splitter = network.as_model().splitter
    settings = network.settings
    sentences: dict[Ids, Sentence] = {}
    subwords = 0
    for post in random.Random(settings.seed).sample(posts, len(posts)):
        if subwords >= settings.distillation_subwords:
            break
        windows = {window.ids for passage in splitter.split(post.text) for window in passage.windows}
        new = {ids for ids in windows if ids not in sentences}
        rise = settings.other_language_lift if post.language != settings.language else 0.0
        sentences |= {ids: Sentence(ids, rise=rise) for ids in new}
        subwords += sum(map(len, new))
    return sorted(sentences.values())


def _labelled_sentences(network: ModeratorNetwork, posts: Sequence[JudgedPost]) -> list[Sentence]:
    """The posts that are one sentence, since only there is the post's label surely the sentence's."""
    model = network.as_model()
    sentences = []
    for post in posts:
        passages = [passage for passage in model.splitter.split(post.text) if not passage.is_extra]
        inputs = [window for passage in passages for window in model.passage_scorer.inputs(passage)]
        if len(inputs) == 1:
            ids, ngram_logit = inputs[0]
            weight = 1.0 if post.language == network.settings.language else OTHER_LANGUAGE_WEIGHT
            weight *= PLAIN_SUBWORDS / len(ids) if post.toxic else 1
            sentences.append(Sentence(ids, post.toxic, weight, ngram_logit))
    return sentences


@torch.no_grad()
def _encode(network: ModeratorNetwork, windows: Iterable[Ids]) -> States:
    by_length = sorted(sorted(windows), key=len)
    states: States = {}
    with progress("Reading text for the heads", len(by_length)) as advance:
        for start in range(0, len(by_length), ENCODED_WINDOWS):
            batch = by_length[start : start + ENCODED_WINDOWS]
            layers = torch.stack(network.exit_states([Window(ids, 0, []) for ids in batch])).half()
            states.update(zip(batch, layers.split(list(map(len, batch)), dim=1), strict=True))
            advance(len(batch))
    return states


def _logits(network: ModeratorNetwork, stage: int, windows: Sequence[Ids], states: States) -> Tensor:
    """One head's logits, as (windows, 1 + labels)."""
    end_to_end = torch.cat([states[ids][stage] for ids in windows])
    logits: Tensor = network.head.posts[stage](end_to_end, list(map(len, windows)))
    return logits


@torch.no_grad()
def _last_logits(network: ModeratorNetwork, states: States) -> dict[Ids, Tensor]:
    return {ids: _logits(network, -1, [ids], states)[0] for ids in states}


def _descend(
    heads: nn.Module,
    loss: Callable[[Sequence[Sentence]], Tensor],
    sentences: Sequence[Sentence],
    epochs: int,
    rate: float,
    seed: int,
) -> None:
    """Minimise `loss` over shuffled batches, at a rate that falls to zero."""
    optimizer = torch.optim.Adam(heads.parameters(), rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs * math.ceil(len(sentences) / BATCH_SIZE))
    chance = random.Random(seed)
    for _ in range(epochs):
        shuffled = chance.sample(sentences, len(sentences))
        for start in range(0, len(shuffled), BATCH_SIZE):
            torch.autograd.backward(loss(shuffled[start : start + BATCH_SIZE]))
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
