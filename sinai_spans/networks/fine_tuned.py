"""What the families that fine-tune an encoder share: an encoder, a head, and their files."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Generic, Self, TypeVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from sinai_spans.decoding.raters import Floats
from sinai_spans.embeddings.encoder import ENCODER_FOLDER, Encoder, EncoderSource, locate
from sinai_spans.embeddings.kernels import speed_up_dropout
from sinai_spans.errors import InputError
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Origin
from sinai_spans.models.settings import FineTuningSettings
from sinai_spans.networks.base import RowNames, choose_device, copy_weights, device_for
from sinai_spans.text.subwords import Window

HEAD_FILE = "head.safetensors"
FamilySettings = TypeVar("FamilySettings", bound=FineTuningSettings)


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
        speed_up_dropout(encoder)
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
        folder = choice.path
        settings = config.settings
        encoder = Encoder(_stored_encoder(folder, config), settings.max_subwords, stored=True)
        loaded = cls(settings, encoder, config.origins, device_for(choice, settings.device))
        loaded.head.load_state_dict(load_file(folder / HEAD_FILE))
        return loaded

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / ENCODER_FOLDER)
        save_file(self.head.state_dict(), folder / HEAD_FILE)

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        with torch.no_grad():
            return [self.head(states).cpu().double().numpy() for states in self.encoder.word_states(posts)]

    def group_states(self, groups: Iterable[Sequence[Window]]) -> Tensor:
        """The states of all the windows' sub-words, end to end. Each group is padded by itself."""
        return torch.cat([self.encoder(windows) for windows in groups])


def _stored_encoder(folder: Path, config: Config) -> EncoderSource:
    path = str((folder / ENCODER_FOLDER).resolve(strict=True))
    return EncoderSource(path, config.origins["encoder"].revision, True, "Copy the whole model folder again.")
