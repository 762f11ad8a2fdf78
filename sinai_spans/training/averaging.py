"""A running average of the weights. It is what the dev set scores and what is saved; the steps never use it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


class Average:
    def __init__(self, network: torch.nn.Module, steps: float) -> None:
        """Average over about the last `steps` steps. With one or fewer, hold nothing and do nothing."""
        self._steps = steps
        self._live = dict(network.named_parameters()) if steps > 1 else {}
        self.restart()

    def restart(self) -> None:
        """Forget all but the network's weights as they are now."""
        self.weights = {name: value.detach().clone() for name, value in self._live.items()}

    def update(self, step: int) -> None:
        """Take in the weights after `step`, counted from 0. Early on the window is short, to forget the start."""
        for name, value in self._live.items():
            self.weights[name].lerp_(value.detach(), max(1 / self._steps, 9 / (step + 9)))

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for name, value in self._live.items():
            held = value.detach().clone()
            value.detach().copy_(self.weights[name])
            self.weights[name] = held
