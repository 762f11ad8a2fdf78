"""Posts of like length, which can be padded together with little waste."""

from collections.abc import Iterator, Sequence

BATCH_WORDS = 4096


def batches_by_length(lengths: Sequence[int]) -> Iterator[list[int]]:
    """The indices of the posts that have a word, longest first, in batches of a bounded padded size."""
    queue = sorted((index for index, length in enumerate(lengths) if length), key=lambda index: -lengths[index])
    while queue:
        size = max(1, BATCH_WORDS // lengths[queue[0]])
        yield queue[:size]
        queue = queue[size:]
