"""Flair's contextual string embeddings: a frozen character language model as a source of word features."""

import contextlib
import hashlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from sinai_spans.decoding.batches import batches_by_length
from sinai_spans.embeddings.cache import cached_features
from sinai_spans.embeddings.quiet_flair import Dictionary, FlairEmbeddings, LanguageModel, flair_device, to_sentence
from sinai_spans.errors import InputError, first_line
from sinai_spans.io.files import read_json, write_json

SHAPE_FILE = "language-model.json"
WEIGHTS_FILE = "language-model.safetensors"
SHAPE = ("is_forward_lm", "hidden_size", "nlayers", "embedding_size", "nout", "document_delimiter", "recurrent_type")


class FrozenLanguageModel:
    """Flair stores one as a pickle. It is held here as JSON and tensors, so a model folder needs no trust."""

    def __init__(self, shape: dict[str, Any], weights: dict[str, Tensor], device: torch.device) -> None:
        self.shape = shape
        self.weights = weights
        self.device = device
        dictionary = Dictionary(add_unk=False)
        for character in shape["characters"]:
            dictionary.add_item(character)
        with flair_device(device):
            model = LanguageModel(dictionary, **{key: shape[key] for key in SHAPE}, dropout=0.0, has_decoder=False)
            model.load_state_dict(weights)
            self._embeddings = FlairEmbeddings(model, is_lower=shape["is_lower"])
        self.width: int = self._embeddings.embedding_length

    @classmethod
    def unpickle(cls, name: str, setting: str, device: torch.device) -> Self:
        """From a file, or a name that Flair downloads, such as `news-forward`. Either runs the code in a pickle."""
        try:
            with flair_device(device), contextlib.redirect_stdout(sys.stderr):
                embeddings = FlairEmbeddings(str(Path(name).expanduser()))
        except Exception as error:  # a download and a pickle can raise anything
            advice = f"Choose another with --set {setting}=NAME_OR_FILE."
            raise InputError(f"Cannot load the Flair language model {name}: {first_line(error)}. {advice}") from error
        model = embeddings.lm
        shape = {key: getattr(model, key) for key in SHAPE}
        shape |= {"characters": model.dictionary.get_items(), "is_lower": embeddings.is_lower}
        return cls(shape, {key: value.cpu().clone() for key, value in model.state_dict().items()}, device)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        return cls(read_json(folder / SHAPE_FILE), load_file(folder / WEIGHTS_FILE), device)

    def save(self, folder: Path) -> None:
        write_json(folder / SHAPE_FILE, self.shape)
        save_file(self.weights, folder / WEIGHTS_FILE)

    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps(self.shape, sort_keys=True).encode())
        for _, weight in sorted(self.weights.items()):
            digest.update(weight.numpy().data)
        return digest.hexdigest()

    def features(
        self, posts: Sequence[Sequence[str]], *, cache: Path | None = None, bf16: bool = False
    ) -> list[Tensor]:
        """(words, width) on the CPU for each post."""
        if cache is None:
            return self._encode(posts)
        identity: dict[str, object] = {"language_model": self.digest()}
        return cached_features(cache, identity, posts, self._encode, width=self.width, half=bf16)

    def _encode(self, posts: Sequence[Sequence[str]]) -> list[Tensor]:
        features = [torch.zeros(0, self.width) for _ in posts]
        with flair_device(self.device):
            for batch in batches_by_length([sum(map(len, words)) + len(words) for words in posts]):
                sentences = self._embeddings.embed([to_sentence(posts[index]) for index in batch])
                for index, sentence in zip(batch, sentences, strict=True):
                    features[index] = torch.stack([token.get_embedding() for token in sentence]).cpu()
        return features
