"""An epoch's batches, a function of the seed and the epoch alone, so that a resumed run meets the same ones."""

from collections.abc import Sequence

import numpy as np

from sinai_spans.models.settings import LoopSettings

Group = list[int]  # posts of like length, which are padded together
Pass = list[Group]  # one forward and backward pass
Batch = list[Pass]  # one step of the optimiser

JITTER = 0.03  # of a length, so that groups differ between epochs


def epoch_batches(lengths: Sequence[int], settings: LoopSettings, epoch: int) -> list[Batch]:
    random = np.random.default_rng([settings.seed, epoch])
    by_length = np.argsort(np.array(lengths) * random.uniform(1 - JITTER, 1 + JITTER, len(lengths))).tolist()

    # Lay out the size of every group first, then deal each a run of the sorted posts in a random order.
    batches: list[Batch] = []
    slots: list[tuple[Group, int]] = []
    for batch_size in _cut(len(lengths), settings.batch_size):
        batch: Batch = []
        for part in np.array_split(np.arange(batch_size), min(settings.accumulation, batch_size)):
            groups: list[tuple[Group, int]] = [([], size) for size in _cut(len(part), settings.group_size)]
            batch.append([group for group, _ in groups])
            slots += groups
        batches.append(batch)
    start = 0
    for slot in random.permutation(len(slots)):
        group, size = slots[slot]
        group += by_length[start : start + size]
        start += size
    return [batches[index] for index in random.permutation(len(batches))]


def _cut(total: int, size: int) -> list[int]:
    return [min(size, total - start) for start in range(0, total, size)]
