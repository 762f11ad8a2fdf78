"""What a torch network provides, beside being a scorer, so that it can go through the training loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import torch

from sinai_spans.models.base import Model, Scorer
from sinai_spans.models.config import Origin
from sinai_spans.spans import Post

Inputs = TypeVar("Inputs")


@dataclass(frozen=True, slots=True)
class Example(Generic[Inputs]):
    """A training post in the form that its family's loss takes. Posts of like `length` are grouped."""

    length: int
    inputs: Inputs
    labels: torch.Tensor


class Trainable(Scorer, Protocol[Inputs]):
    """Its class also has `create(settings, cache)` for a new network, `load(choice, config)` for a saved one, and
    `start_from(settings, choice, config)` for one that is trained on from a saved one's weights.
    """

    origins: dict[str, Origin]  # by the setting that named each

    @property
    def module(self) -> torch.nn.Module:
        """Everything that training changes, and nothing else."""

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Inputs]]:
        """Set whatever initial weights depend on the data, and give an example for each post that has a word."""

    def loss(self, groups: Sequence[Sequence[Example[Inputs]]], batch_posts: int) -> torch.Tensor:
        """These groups' part of the loss of a batch of `batch_posts` posts."""

    def as_model(self) -> Model:
        """The family's model around this network as it is now, which is what the dev set scores."""

    def save(self, folder: Path) -> None: ...
