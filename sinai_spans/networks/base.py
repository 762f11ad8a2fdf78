"""What a torch network provides to the training loop, the device that it runs on, and starting it from saved
weights.
"""

import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from sinai_spans.errors import InputError
from sinai_spans.models.base import Model, Scorer
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Origin
from sinai_spans.spans import Post

Inputs = TypeVar("Inputs")

FIRST_CAPABILITY_WITH_BF16 = 8

RowNames = Mapping[str, Sequence[str]]  # for each layer that has a row for each label or tag, the rows' names


@dataclass(frozen=True, slots=True)
class Example(Generic[Inputs]):
    """A training post in the form that its family's loss takes. Posts of like `length` are grouped.

    In each epoch, all the examples of one `phase` come before those of the next.
    """

    length: int
    inputs: Inputs
    labels: torch.Tensor
    phase: int = 0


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


if hasattr(os, "register_at_fork"):
    # A forked child would wait for good on its parent's OpenMP threads. torch's own data loaders do the same.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not _exists(name):
        raise InputError(f"torch sees no device {name!r}. Choose cpu as the device.")
    return torch.device(name)


def device_for(choice: ModelChoice, trained_on: str = "auto") -> torch.device:
    """The device that was asked for; or else the model's own setting, if this machine has such a device."""
    return choose_device(choice.device or (trained_on if trained_on == "auto" or _exists(trained_on) else "auto"))


def _exists(name: str) -> bool:
    device = torch.device(name)
    return device.type != "cuda" or (device.index or 0) < torch.cuda.device_count()


def uses_bf16(precision: str, device: torch.device) -> bool:
    """Resolve `auto` to bf16 only where the processor has instructions for it: emulation is slower than fp32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)  # `is_bf16_supported` only asks the current device
        return bool(torch.version.hip) or major >= FIRST_CAPABILITY_WITH_BF16
    return bool(torch.cpu._is_avx512_bf16_supported())


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """CPU kernels are deterministic already, and CUDA's must be asked.

    Under `warn_only`, a kernel with no deterministic form warns and does not end the run. Fused attention then stays
    non-deterministic, which is why encoders are trained with eager attention.
    """
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = platform.processor() or platform.machine()
    info = Path("/proc/cpuinfo")
    if info.exists():
        names = (line.partition(":")[2] for line in info.read_text().splitlines() if line.startswith("model name"))
        name = next(names, name).strip()
    threads = torch.get_num_threads()
    return f"{name} ({torch.backends.cpu.get_cpu_capability()}), {threads} thread{'s' * (threads > 1)}"


def copy_weights(module: torch.nn.Module, saved: Mapping[str, Tensor], old: RowNames, new: RowNames) -> None:
    """Copy each tensor of the same name and shape. Rows with names are matched by them, so a new one stays as it is."""
    for name, weight in module.state_dict().items():
        if name not in saved:
            continue
        layer = name.rpartition(".")[0]
        if layer in new and layer in old:
            sources, targets = shared_rows(old[layer], new[layer])
            if name.endswith("transitions"):  # its columns are tags too
                weight[np.ix_(targets, targets)] = saved[name][np.ix_(sources, sources)].to(weight)
            else:
                weight[targets] = saved[name][sources].to(weight)
        elif saved[name].shape == weight.shape:
            weight.copy_(saved[name])


def shared_rows(old: Sequence[str], new: Sequence[str]) -> tuple[list[int], list[int]]:
    """Where the names that both have stand in the old, and in the new."""
    shared = [name for name in new if name in old]
    return [old.index(name) for name in shared], [new.index(name) for name in shared]
