"""What a model family provides: `Model` to be used, `Trainable` to go through the training loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from pydantic import BaseModel

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.spans import Post

if TYPE_CHECKING:
    import torch

Inputs = TypeVar("Inputs")


class Origin(BaseModel):
    """Pretrained weights that a model was built on. `stored` says that the model's folder holds them."""

    name: str
    revision: str
    stored: bool


class Model(Protocol):
    def tag(self, texts: Sequence[str]) -> list[Tagging]: ...


class Savable(Model, Protocol):
    origins: dict[str, Origin]  # by the setting that named each

    def save(self, folder: Path) -> None: ...


@dataclass(frozen=True, slots=True)
class Example(Generic[Inputs]):
    """A training post in the form that its family's loss takes. Posts of like `length` are grouped."""

    length: int
    inputs: Inputs
    labels: "torch.Tensor"


class Trainable(Savable, Protocol[Inputs]):
    @property
    def network(self) -> "torch.nn.Module":
        """Everything that training changes, and nothing else."""

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Inputs]]:
        """Set whatever initial weights depend on the data, and give an example for each post that has a word."""

    def loss(self, groups: Sequence[Sequence[Example[Inputs]]], batch_posts: int) -> "torch.Tensor":
        """These groups' part of the loss of a batch of `batch_posts` posts."""
