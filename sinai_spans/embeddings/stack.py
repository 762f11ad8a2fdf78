"""Our word features as Flair embeddings."""

from dataclasses import asdict
from typing import Any

from sinai_spans.embeddings.encoder import Source
from sinai_spans.embeddings.frozen import FrozenEncoder
from sinai_spans.embeddings.quiet_flair import Sentence, StackedEmbeddings, TokenEmbeddings, flair, register_embeddings
from sinai_spans.embeddings.vectors import WordVectors

Features = WordVectors | FrozenEncoder


@register_embeddings
class SinaiSpansEmbeddings(TokenEmbeddings):
    def __init__(self, features: Features, name: str) -> None:
        self.name, self.static_embeddings = name, True
        super().__init__()
        self.features = features

    @property
    def embedding_length(self) -> int:
        return self.features.width

    def _add_embeddings_internal(self, sentences: list[Sentence]) -> list[Sentence]:
        found = self.features.features([[token.text for token in sentence] for sentence in sentences])
        for sentence, vectors in zip(sentences, found, strict=True):
            for token, vector in zip(sentence, vectors, strict=True):
                token.set_embedding(self.name, vector)
        return sentences

    def to_params(self) -> dict[str, Any]:
        if isinstance(self.features, WordVectors):
            return {"name": self.name, "words": self.features.words, "matrix": self.features.matrix}
        return {"name": self.name, "source": asdict(self.features.source), "layers": self.features.layers}

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> "SinaiSpansEmbeddings":
        if "words" in params:
            return cls(WordVectors(params["words"], params["matrix"]), params["name"])
        return cls(FrozenEncoder(Source(**params["source"]), params["layers"], flair.device), params["name"])


def stack(parts: dict[str, Features]) -> StackedEmbeddings:
    # Flair joins a token's vectors in the order of their names, so the names begin with their place.
    embeddings: list[TokenEmbeddings] = [
        SinaiSpansEmbeddings(features, f"{place:03}-{name}") for place, (name, features) in enumerate(parts.items())
    ]
    return StackedEmbeddings(embeddings, overwrite_names=False)
