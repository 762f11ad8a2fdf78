"""What a site decides about a model's scores."""

from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

from sinai_spans.errors import InputError

Mode = Literal["moderation", "benchmark"]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How scores become flags. A policy's threshold never changes a score.

    In `moderation` mode, a model with a post-level score flags a post whose score reaches `threshold`, and gives it at
    least one span. In `benchmark` mode it takes every post to be toxic. There, and for any other model in both modes,
    `threshold` is the probability that flags a word. Without a threshold, the model decides.
    """

    mode: Mode = "moderation"
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.mode not in get_args(Mode):
            raise InputError(f"Unknown mode {self.mode!r}. Use 'moderation' or 'benchmark'.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold is a probability, from 0 to 1, not {self.threshold}.")

    def overridden(self, mode: Mode | None, threshold: float | None) -> Self:
        """A copy with the mode and threshold of one call or request, where it gives them."""
        return replace(
            self, mode=self.mode if mode is None else mode, threshold=self.threshold if threshold is None else threshold
        )

    def threshold_or(self, default: float) -> float:
        """The threshold, or a model's own where the policy has none."""
        return default if self.threshold is None else self.threshold


BENCHMARK = Policy(mode="benchmark")
