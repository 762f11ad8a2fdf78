"""A BiLSTM-CRF's settings. `docs/training.md` gives their meaning."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sinai_spans.models.settings import LoopSettings, Name, Share, Splitter
from sinai_spans.text.tags import TagFormat


class BilstmCrfSettings(LoopSettings):
    fixed_by_weights = (
        "embeddings",
        "vectors",
        "encoders",
        "flair",
        "characters",
        "layers",
        "standardize",
        "hidden_size",
        "rnn_layers",
        "reproject",
    )

    packages = ("torch", "transformers", "flair", "gensim")

    family: Literal["bilstm-crf"]
    splitter: Splitter = "nltk"
    epochs: PositiveInt = 300
    optimizer: Literal["sgd", "adamw"] = "sgd"
    learning_rate: PositiveFloat = 0.1
    clip: PositiveFloat = 5.0
    schedule: Literal["plateau", "linear"] = "plateau"
    average_epochs: NonNegativeFloat = 1.0

    # The kind of each part that came as a Flair object: vectors, language-model, pickle, or an encoder's layers.
    embeddings: dict[Name, str] = Field(default_factory=dict)
    vectors: str = ""
    encoders: dict[Name, str] = Field(default_factory=dict)
    flair: dict[Name, str] = Field(default_factory=dict)
    characters: bool = False
    layers: Literal["mean", "last"] = "mean"
    standardize: bool = True
    hidden_size: PositiveInt = 256
    rnn_layers: NonNegativeInt = 1
    reproject: bool = False
    crf: bool = True
    tag_format: TagFormat = "BIO"
    dropout: Share = 0.01
    word_dropout: Share = 0.05
    locked_dropout: Share = 0.5

    @property
    def pickles(self) -> list[str]:
        return [name for name in self.flair.values() if name]

    @model_validator(mode="after")
    def _has_embeddings(self) -> Self:
        if not any([self.embeddings, self.vectors, *self.encoders.values(), *self.flair.values(), self.characters]):
            raise ValueError("the tagger needs vectors or another embedding: encoders.NAME, flair.NAME or characters")
        return self
