"""Several runs' answers made into one, character by character."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from sinai_spans.errors import InputError
from sinai_spans.evaluation.runs import Run
from sinai_spans.spans import Offsets

Method = Literal["vote", "union", "intersection"]


def combine_runs(runs: Sequence[Run], method: Method) -> list[Offsets]:
    """A vote keeps the characters that more than half of the runs mark."""
    quorums = {"vote": len(runs) // 2 + 1, "union": 1, "intersection": len(runs)}
    if method not in quorums:
        raise InputError(f"Unknown method {method!r}. Use one of: {', '.join(quorums)}.")
    if len({len(run.predictions) for run in runs}) > 1:
        sizes = ", ".join(f"{run.name} has {len(run.predictions)}" for run in runs)
        raise InputError(f"The runs do not cover the same posts: {sizes}.")
    combined = []
    for answers in zip(*(run.predictions for run in runs), strict=True):
        votes = Counter(offset for offsets in answers for offset in offsets)
        combined.append(frozenset(offset for offset, count in votes.items() if count >= quorums[method]))
    return combined
