"""Teaching the early exits the last head's answers. That needs no labels, so any text will do."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sinai_spans.families.moderator.network import ModeratorNetwork, distillation_loss
from sinai_spans.io.terminal import progress
from sinai_spans.text.subwords import Window

BATCH_WINDOWS = 256
EPOCHS = 6
LEARNING_RATE = 2e-3


class Lesson(NamedTuple):
    """A batch of windows as the finished encoder sees them."""

    states: list[Tensor]  # for each early exit, (sub-words, width) in half precision
    lengths: list[int]
    logits: Tensor  # the last head's, (windows, 1 + labels)


def distil_exits(network: ModeratorNetwork, texts: Sequence[str]) -> None:
    """Train the exits' heads alone, on a sample of `texts` that has `distillation_subwords` sub-words."""
    chance = random.Random(network.settings.seed)
    windows = _distinct_windows(network, chance.sample(texts, len(texts)))
    chance.shuffle(windows)
    lessons = list(_lessons(network, windows))
    if not lessons:
        return
    heads = network.head.posts[:-1]
    optimizer = torch.optim.AdamW(heads.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, EPOCHS * len(lessons))
    for _ in range(EPOCHS):
        for lesson in chance.sample(lessons, len(lessons)):
            for head, states in zip(heads, lesson.states, strict=True):
                distillation_loss(head(states, lesson.lengths), lesson.logits).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()


def _distinct_windows(network: ModeratorNetwork, texts: Sequence[str]) -> list[Window]:
    splitter = network.as_model().splitter
    windows: dict[tuple[int, ...], Window] = {}
    subwords = 0
    for text in texts:
        if subwords >= network.settings.distillation_subwords:
            break
        for passage in splitter.split(text):
            for window in passage.windows:
                subwords += 0 if window.ids in windows else len(window.ids)
                windows[window.ids] = window
    return list(windows.values())


@torch.no_grad()
def _lessons(network: ModeratorNetwork, windows: Sequence[Window]) -> Iterator[Lesson]:
    with progress("Reading text for the exits", len(windows)) as advance:
        for start in range(0, len(windows), BATCH_WINDOWS):
            batch = windows[start : start + BATCH_WINDOWS]
            lengths = [len(window.ids) for window in batch]
            *early, last = network.exit_states(batch)
            yield Lesson([states.half() for states in early], lengths, network.head.posts[-1](last, lengths))
            advance(len(batch))
