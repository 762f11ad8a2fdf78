"""Our word features as Flair embeddings."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from sinai_spans.embeddings.characters import SinaiSpansCharacters
from sinai_spans.embeddings.frozen import FrozenEncoder
from sinai_spans.embeddings.language_model import FrozenLanguageModel
from sinai_spans.embeddings.quiet_flair import Sentence, StackedEmbeddings, TokenEmbeddings, flair, register_embeddings
from sinai_spans.embeddings.source import Source
from sinai_spans.embeddings.vectors import WordVectors

Features = WordVectors | FrozenEncoder | FrozenLanguageModel
STANDARD_LENGTH = 10.0  # of a typical standardised vector, whatever its width, so that stacked parts weigh the same


@register_embeddings
class SinaiSpansEmbeddings(TokenEmbeddings):
    def __init__(self, features: Features, name: str) -> None:
        self.name = name
        self.static_embeddings = True
        super().__init__()
        self.features = features
        self.register_buffer("centre", torch.zeros(features.width))
        self.register_buffer("scale", torch.ones(features.width))

    def fit(self, posts: Sequence[Tensor]) -> None:
        """Learn each dimension's mean and spread from the training words."""
        count = sum(map(len, posts))
        if count > 1:
            centre = sum((post.float().sum(0) for post in posts), torch.zeros(())) / count
            variance = sum(((post - centre).square().sum(0) for post in posts), torch.zeros(())) / count
            scale = torch.where(variance > 1e-8, variance.rsqrt(), 0.0)
            self.centre.copy_(centre)
            self.scale.copy_(scale * STANDARD_LENGTH / math.sqrt(self.features.width))

    def standardized(self, vectors: Tensor) -> Tensor:
        result: Tensor = (vectors - self.centre.cpu()) * self.scale.cpu()
        return result

    @property
    def embedding_length(self) -> int:
        return self.features.width

    def _add_embeddings_internal(self, sentences: list[Sentence]) -> list[Sentence]:
        found = self.features.features([[token.text for token in sentence] for sentence in sentences])
        for sentence, vectors in zip(sentences, found, strict=True):
            for token, vector in zip(sentence, self.standardized(vectors), strict=True):
                token.set_embedding(self.name, vector)
        return sentences

    def to_params(self) -> dict[str, Any]:
        if isinstance(self.features, WordVectors):
            return {"name": self.name, "words": self.features.words, "matrix": self.features.matrix}
        if isinstance(self.features, FrozenLanguageModel):
            return {"name": self.name, "shape": self.features.shape, "weights": self.features.weights}
        return {"name": self.name, "source": asdict(self.features.source), "layers": self.features.layers}

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> "SinaiSpansEmbeddings":
        if "words" in params:
            return cls(WordVectors(params["words"], params["matrix"]), params["name"])
        if "shape" in params:
            return cls(FrozenLanguageModel(params["shape"], params["weights"], flair.device), params["name"])
        return cls(FrozenEncoder(Source(**params["source"]), params["layers"], flair.device), params["name"])


def stack(parts: dict[str, Features], alphabet: Sequence[str] | None) -> StackedEmbeddings:
    """The frozen parts and then, given an alphabet, character embeddings."""
    # Flair joins a token's vectors in the order of their names, so the names begin with their place.
    embeddings: list[TokenEmbeddings] = [
        SinaiSpansEmbeddings(features, f"{place:03}-{name}") for place, (name, features) in enumerate(parts.items())
    ]
    if alphabet is not None:
        embeddings.append(SinaiSpansCharacters.of(alphabet, f"{len(parts):03}-characters"))
    return StackedEmbeddings(embeddings, overwrite_names=False)
