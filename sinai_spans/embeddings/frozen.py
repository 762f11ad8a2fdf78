"""An encoder that is never trained, as a source of word features."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoConfig

from sinai_spans.embeddings.cache import cached_features
from sinai_spans.embeddings.encoder import Encoder
from sinai_spans.embeddings.source import Source

MAX_SUBWORDS = 512


class FrozenEncoder:
    """Not a torch module, so that no tagger's `train()` turns its dropout on and no checkpoint holds its weights."""

    def __init__(self, source: Source, layers: str, device: torch.device, *, stored: bool = False) -> None:
        self.source = source
        self.layers = layers
        self.device = device
        self.stored = stored
        self.width: int = source.load(AutoConfig, trust_remote_code=False).hidden_size

    @cached_property
    def encoder(self) -> Encoder:
        """Loaded on first use: with every post in the cache, it never is."""
        return Encoder(self.source, MAX_SUBWORDS, stored=self.stored).to(self.device).eval()

    def features(
        self, posts: Sequence[Sequence[str]], *, cache: Path | None = None, bf16: bool = False
    ) -> list[Tensor]:
        """(words, width) on the CPU for each post."""

        def encode(posts: Sequence[Sequence[str]]) -> list[Tensor]:
            encoder = self.encoder
            with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=bf16):
                return [states.cpu() for states in encoder.word_states(posts, mean_of_layers=self.layers == "mean")]

        if cache is None:
            return encode(posts)
        identity: dict[str, object] = {
            "name": None if self.source.local else self.source.name,
            "revision": self.source.revision,
            "layers": self.layers,
        }
        return cached_features(cache, identity, posts, encode, width=self.width, half=bf16)
