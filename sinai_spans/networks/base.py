"""What a torch network provides to the training loop, and the device that it runs on.

`FineTuned` is the base of the families that fine-tune an encoder: it holds the encoder, a head, and their files.
"""

import os
import platform
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from sinai_spans.decoding.raters import Floats
from sinai_spans.embeddings.encoder import ENCODER_FOLDER, Encoder, EncoderSource, first_subwords, locate
from sinai_spans.errors import InputError
from sinai_spans.models.base import Model, Scorer
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Origin
from sinai_spans.models.settings import FineTuningSettings
from sinai_spans.spans import Post
from sinai_spans.text.subwords import Window

Inputs = TypeVar("Inputs")
FamilySettings = TypeVar("FamilySettings", bound=FineTuningSettings)

HEAD_FILE = "head.safetensors"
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


class FineTuned(ABC, Generic[FamilySettings]):
    threads = 1  # torch has threads of its own
    head_is_new = True  # and not a saved model's, for the same labels

    def __init__(
        self, settings: FamilySettings, encoder: Encoder, origins: dict[str, Origin], device: torch.device
    ) -> None:
        self.settings = settings
        self.encoder = encoder
        self.origins = origins
        self.device = device
        self.head = self.new_head()
        self.module = nn.ModuleDict({"encoder": encoder, "head": self.head}).to(device).eval()

    @abstractmethod
    def new_head(self) -> nn.Module: ...

    def row_names(self, settings: FineTuningSettings) -> RowNames:
        """The head's layers that depend on the labels, with the name of each row under these settings."""
        return {}

    @classmethod
    def create(cls, settings: FamilySettings, cache: Path) -> Self:
        source = locate(settings.encoder, "encoder")
        return cls._to_train(settings, source, Origin(name=source.label, revision=source.revision, stored=True))

    @classmethod
    def start_from(cls, settings: FamilySettings, choice: ModelChoice, config: Config) -> Self:
        """With the encoder of a saved model of any fine-tuned family, and as much of its head as fits."""
        network = cls._to_train(settings, _stored_encoder(choice.path, config), config.origins["encoder"], stored=True)
        old = network.row_names(config.settings)
        new = network.row_names(settings)
        copy_weights(network.head, load_file(choice.path / HEAD_FILE), old, new)
        network.head_is_new = (config.settings.family, config.settings.labels) != (settings.family, settings.labels)
        return network

    @classmethod
    def _to_train(
        cls, settings: FamilySettings, source: EncoderSource, origin: Origin, *, stored: bool = False
    ) -> Self:
        device = choose_device(settings.device)
        torch.manual_seed(settings.seed)
        encoder = Encoder(source, settings.max_subwords, stored=stored, eager=True)
        # A dense gradient would fill and add the whole vocabulary's matrix once for each group.
        encoder.transformer.get_input_embeddings().sparse = device.type == "cpu"
        if settings.depth:
            encoder.shorten(settings.depth)
        if settings.frozen_layers:
            encoder.freeze(settings.frozen_layers)
        if settings.gradient_checkpointing:
            if not encoder.transformer.supports_gradient_checkpointing:
                raise InputError(
                    f"{source.name} has no gradient checkpointing. Use --set gradient_checkpointing=false."
                )
            encoder.transformer.config.use_cache = False
            encoder.transformer.gradient_checkpointing_enable({"use_reentrant": False})
        return cls(settings, encoder, {"encoder": origin}, device)

    @classmethod
    def load(cls, choice: ModelChoice, config: Config) -> Self:
        encoder = Encoder(_stored_encoder(choice.path, config), config.settings.max_subwords, stored=True)
        loaded = cls(config.settings, encoder, config.origins, device_for(choice, config.settings.device))
        loaded.head.load_state_dict(load_file(choice.path / HEAD_FILE))
        return loaded

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / ENCODER_FOLDER)
        save_file(self.head.state_dict(), folder / HEAD_FILE)

    @torch.no_grad()
    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        return [self.head(states).cpu().double().numpy() for states in self.encoder.word_states(posts)]

    def group_states(self, groups: Iterable[Sequence[Window]]) -> Tensor:
        """The states of all the windows' sub-words, end to end. Each group is padded by itself."""
        return torch.cat([self.encoder(windows) for windows in groups])

    def group_scores(self, groups: Sequence[Sequence[Example[Window]]]) -> list[Tensor]:
        """(words, columns) for each example. The head sees all the groups at once."""
        windows = [example.inputs for group in groups for example in group]
        scores = self.head(self.group_states([example.inputs for example in group] for group in groups))
        return list(scores[first_subwords(windows)].split([len(window.positions) for window in windows]))

    @torch.no_grad()
    def as_linear(self, head: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """Outside training every head is affine. This gives its weight, (columns, width), and its bias."""
        values = head(torch.eye(self.encoder.width + 1, self.encoder.width, device=self.device)).cpu()
        return (values[:-1] - values[-1]).T, values[-1]


def _stored_encoder(folder: Path, config: Config) -> EncoderSource:
    path = str((folder / ENCODER_FOLDER).resolve(strict=True))
    return EncoderSource(path, config.origins["encoder"].revision, True, "Copy the whole model folder again.")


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
            targets = [row for row, label in enumerate(new[layer]) if label in old[layer]]
            sources = [old[layer].index(new[layer][row]) for row in targets]
            if name.endswith("transitions"):  # its columns are tags too
                weight[np.ix_(targets, targets)] = saved[name][np.ix_(sources, sources)].to(weight)
            else:
                weight[targets] = saved[name][sources].to(weight)
        elif saved[name].shape == weight.shape:
            weight.copy_(saved[name])
