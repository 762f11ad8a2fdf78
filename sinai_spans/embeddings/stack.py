"""Our word features as Flair embeddings, to be stacked. Saved Flair taggers need this module's path.

Three kinds are Flair's own: a frozen character language model, any other frozen embeddings of a user's, and a small
BiLSTM over each word's characters, which is trained with the tagger.
"""

import contextlib
import hashlib
import io
import json
import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sinai_spans.decoding.tagging import batches_by_length
from sinai_spans.embeddings.encoder import CachedFeatures, EncoderSource, FrozenEncoder
from sinai_spans.embeddings.kernels import bilstm
from sinai_spans.embeddings.vectors import WordVectors, digest_weights
from sinai_spans.errors import InputError, first_line
from sinai_spans.io.files import read_json, replacing, write_json
from sinai_spans.quiet_flair import (
    CharacterEmbeddings,
    FlairEmbeddings,
    LanguageModel,
    Sentence,
    StackedEmbeddings,
    TokenEmbeddings,
    evaluating,
    flair,
    flair_device,
    register_embeddings,
    to_dictionary,
    to_sentence,
)
from sinai_spans.text.subwords import readable

SHAPE_FILE = "language-model.json"
WEIGHTS_FILE = "language-model.safetensors"
PICKLE_FILE = "embeddings.pt"
SHAPE = ("is_forward_lm", "hidden_size", "nlayers", "embedding_size", "nout", "document_delimiter", "recurrent_type")

BATCH_CHARACTERS = 4096
STANDARD_LENGTH = 10.0  # of a typical standardised vector, whatever its width, so that stacked parts weigh the same


class FlairFeatures(CachedFeatures):
    """The vectors that one of Flair's own classes gives."""

    def __init__(self, embeddings: TokenEmbeddings) -> None:
        self.embeddings = embeddings
        self.width = embeddings.embedding_length

    def encode(self, posts: Sequence[Sequence[str]], *, bf16: bool) -> list[Tensor]:
        features = [torch.zeros(0, self.width) for _ in posts]
        with evaluating(self.embeddings):
            for batch in batches_by_length([sum(map(len, words)) + len(words) for words in posts], BATCH_CHARACTERS, 0):
                sentences = [to_sentence(posts[index]) for index in batch]
                for sentence in sentences:
                    Sentence.set_context_for_sentences([sentence])  # or else the batch's other posts are its context
                self.embeddings.embed(sentences)
                for index, sentence in zip(batch, sentences, strict=True):
                    features[index] = torch.stack([token.get_embedding() for token in sentence]).cpu().float()
        return features


class FrozenLanguageModel(FlairFeatures):
    """Flair stores one as a pickle. It is held here as JSON and tensors, so a model folder needs no trust."""

    def __init__(self, shape: dict[str, Any], weights: dict[str, Tensor], device: torch.device) -> None:
        self.shape = shape
        self.weights = weights
        dictionary = to_dictionary(shape["characters"])
        with flair_device(device):
            model = LanguageModel(dictionary, **{key: shape[key] for key in SHAPE}, dropout=0.0, has_decoder=False)
            model.load_state_dict(weights)
            super().__init__(FlairEmbeddings(model, is_lower=shape["is_lower"]))

    @classmethod
    def unpickle(cls, name: str, setting: str, device: torch.device) -> Self:
        """From a file, or a name that Flair downloads, such as `news-forward`. Either runs the code in a pickle."""
        try:
            with flair_device(device), contextlib.redirect_stdout(sys.stderr):
                embeddings = FlairEmbeddings(str(Path(name).expanduser()))
        except Exception as error:  # a download and a pickle can raise anything
            advice = f"Choose another with --set {setting}=NAME_OR_FILE."
            raise InputError(f"Cannot load the Flair language model {name}: {first_line(error)}. {advice}") from error
        return cls.of(embeddings, device)

    @classmethod
    def of(cls, embeddings: FlairEmbeddings, device: torch.device) -> Self:
        """A copy of Flair's embeddings, without the decoder that only predicts characters."""
        model = embeddings.lm
        shape = {key: getattr(model, key) for key in SHAPE}
        shape |= {"characters": model.dictionary.get_items(), "is_lower": embeddings.is_lower}
        weights = {key: value.cpu().clone() for key, value in model.state_dict().items() if "decoder." not in key}
        return cls(shape, weights, device)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        return cls(read_json(folder / SHAPE_FILE), load_file(folder / WEIGHTS_FILE), device)

    def save(self, folder: Path) -> None:
        write_json(folder / SHAPE_FILE, self.shape)
        save_file(self.weights, folder / WEIGHTS_FILE)

    def digest(self) -> str:
        return digest_weights(json.dumps(self.shape, sort_keys=True), self.weights)

    def identity(self) -> dict[str, object]:
        return {"language_model": self.digest()}


class PickledEmbeddings(FlairFeatures):
    """Frozen Flair embeddings of any class. Only a pickle can hold them, so their model's folder needs trust."""

    @classmethod
    def load(cls, file: Path | io.BytesIO, device: torch.device) -> Self:
        with flair_device(device):
            kind, state = torch.load(file, device, weights_only=False)
            return cls(kind.load_embedding(state) if isinstance(state, dict) else state)

    def pickled(self) -> bytes:
        """Flair's own classes are saved by their parameters, as in its models, and any other as it is."""
        kind = type(self.embeddings)
        file = io.BytesIO()
        try:
            state = self.embeddings
            if "embeddings_name" in vars(kind):
                state = self.embeddings.save_embeddings()
                del state["__cls__"]
            torch.save((kind, state), file, pickle_protocol=4)
        except Exception as error:  # an object can raise anything as it is pickled
            raise InputError(f"{kind.__name__} cannot be saved with the model: {first_line(error)}.") from error
        return file.getvalue()

    def save(self, folder: Path) -> None:
        with replacing(folder / PICKLE_FILE) as scratch:
            scratch.write_bytes(self.pickled())

    def digest(self) -> str:
        """A pickle's bytes differ from one sitting to the next, so a resumed run goes by the class and the weights."""
        return digest_weights(f"{type(self.embeddings).__name__} {self.width}", self.embeddings.state_dict())

    def identity(self) -> dict[str, object]:
        return {"pickle": self._pickle_digest}

    @cached_property
    def _pickle_digest(self) -> str:
        return hashlib.sha256(self.pickled()).hexdigest()


Features = WordVectors | FrozenEncoder | FrozenLanguageModel | PickledEmbeddings


@register_embeddings
class SinaiSpansEmbeddings(TokenEmbeddings):
    """One frozen part of the stack as a Flair embedding, which standardises its features."""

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
        assert isinstance(self.features, FrozenEncoder)
        return {"name": self.name, "source": asdict(self.features.source), "layers": self.features.layers}

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> "SinaiSpansEmbeddings":
        if "words" in params:
            return cls(WordVectors(params["words"], params["matrix"]), params["name"])
        if "shape" in params:
            return cls(FrozenLanguageModel(params["shape"], params["weights"], flair.device), params["name"])
        return cls(FrozenEncoder(EncoderSource(**params["source"]), params["layers"], flair.device), params["name"])


def stack(parts: dict[str, Features], alphabet: Sequence[str] | None) -> StackedEmbeddings:
    """The frozen parts and then, given an alphabet, character embeddings."""
    # Flair joins a token's vectors in the order of their names, so the names begin with their place.
    embeddings: list[TokenEmbeddings] = [
        SinaiSpansEmbeddings(features, f"{place:03}-{name}") for place, (name, features) in enumerate(parts.items())
    ]
    if alphabet is not None:
        dictionary = to_dictionary(alphabet, add_unk=True)
        embeddings.append(SinaiSpansCharacters(dictionary, name=f"{len(parts):03}-characters"))
    return StackedEmbeddings(embeddings, overwrite_names=False)


def alphabet_of(posts: Iterable[Sequence[str]]) -> list[str]:
    """A character that occurs once is left out, so that the unknown character is trained too."""
    counts = Counter(character for words in posts for word in words for character in readable(word))
    return sorted(character for character, count in counts.items() if count > 1)


@register_embeddings
class SinaiSpansCharacters(CharacterEmbeddings):
    """Flair's weights with another forward pass.

    Flair's own gives a word that a sentence repeats the vector of some other word, and reads the backward LSTM's state
    when it has seen only the last character.
    """

    def word_vectors(self, words: Sequence[str]) -> Tensor:
        """(words, width): the last state of each direction. A word that is repeated is read once."""
        device = self.char_embedding.weight.device
        rows = {word: row for row, word in enumerate(dict.fromkeys(words))}
        spellings = [torch.tensor(self.char_dictionary.get_idx_for_items(list(readable(word)))) for word in rows]
        lengths = torch.tensor(list(map(len, spellings)), device=device)
        characters = self.char_embedding(pad_sequence(spellings, batch_first=True).to(device))
        ahead, behind = bilstm(self.char_rnn, characters, lengths).chunk(2, dim=2)
        vectors = torch.cat([ahead[torch.arange(len(rows), device=device), lengths - 1], behind[:, 0]], dim=1)
        return vectors[[rows[word] for word in words]]

    def _add_embeddings_internal(self, sentences: list[Sentence]) -> list[Sentence]:
        tokens = [token for sentence in sentences for token in sentence]
        if tokens:
            for token, vector in zip(tokens, self.word_vectors([token.text for token in tokens]), strict=True):
                token.set_embedding(self.name, vector)
        return sentences
