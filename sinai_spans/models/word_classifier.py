"""The YoungSheldon system: a fine-tuned encoder with one sigmoid unit over each word's first sub-word."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from sinai_spans.decoding.tagging import Tagging, tag_by_threshold
from sinai_spans.embeddings.encoder import Encoder, Source, first_subwords, locate
from sinai_spans.errors import InputError
from sinai_spans.hardware import choose_device
from sinai_spans.kernels.dropout import Dropout, speed_up_dropout
from sinai_spans.kernels.linear import pooled_weight_gradients
from sinai_spans.models.base import Example, Origin
from sinai_spans.models.settings import WordClassifierSettings
from sinai_spans.spans import Post
from sinai_spans.text.bio import is_toxic
from sinai_spans.text.subwords import Window
from sinai_spans.text.words import SPLITTERS

ENCODER_FOLDER, HEAD_FILE = "encoder", "head.safetensors"


class Head(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.dropout, self.unit = nn.BatchNorm1d(width), Dropout(dropout), nn.Linear(width, 1)

    def forward(self, states: Tensor) -> Tensor:
        """Logits (sub-words,) for states (sub-words, width). They hold no padding, so none reaches the statistics."""
        with torch.autocast(states.device.type, enabled=False):
            logits: Tensor = self.unit(self.dropout(self.norm(states.float())))
        return logits[:, 0]


class WordClassifier:
    def __init__(
        self, settings: WordClassifierSettings, encoder: Encoder, origins: dict[str, Origin], device: torch.device
    ) -> None:
        self.settings, self.encoder, self.origins, self.device = settings, encoder, origins, device
        self.head = Head(encoder.width, settings.dropout)
        self.network = nn.ModuleDict({"encoder": encoder, "head": self.head}).to(device).eval()

    @classmethod
    def create(cls, settings: WordClassifierSettings) -> Self:
        device = choose_device(settings.device)
        source = locate(settings.encoder, "encoder")
        torch.manual_seed(settings.seed)
        encoder = Encoder(source, settings.max_subwords, eager=device.type == "cpu")
        speed_up_dropout(encoder)
        # A dense gradient would fill and add the whole vocabulary's matrix once for each group.
        encoder.transformer.get_input_embeddings().sparse = device.type == "cpu"
        if settings.gradient_checkpointing:
            if not encoder.transformer.supports_gradient_checkpointing:
                raise InputError(
                    f"{source.name} has no gradient checkpointing. Use --set gradient_checkpointing=false."
                )
            encoder.transformer.config.use_cache = False
            encoder.transformer.gradient_checkpointing_enable({"use_reentrant": False})
        origin = Origin(name=source.label, revision=source.revision, stored=True)
        return cls(settings, encoder, {"encoder": origin}, device)

    @classmethod
    def load(cls, folder: Path, settings: WordClassifierSettings, origins: dict[str, Origin]) -> Self:
        path = str((folder / ENCODER_FOLDER).resolve(strict=True))
        source = Source(path, origins["encoder"].revision, True, "Copy the whole model folder again.")
        model = cls(settings, Encoder(source, settings.max_subwords, stored=True), origins, choose_device())
        model.head.load_state_dict(load_file(folder / HEAD_FILE))
        return model

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / ENCODER_FOLDER)
        save_file(self.head.state_dict(), folder / HEAD_FILE)

    def tag(self, texts: Sequence[str]) -> list[Tagging]:
        words = [SPLITTERS[self.settings.splitter](text) for text in texts]
        with torch.no_grad():
            states = self.encoder.word_states([[word.text for word in post_words] for post_words in words])
            return [
                tag_by_threshold(text, post_words, self.head(part).sigmoid().tolist(), self.settings.threshold)
                for text, post_words, part in zip(texts, words, states, strict=True)
            ]

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Window]]:
        examples = []
        for post in posts:
            if words := SPLITTERS[self.settings.splitter](post.text):
                window = self.encoder.subwords.head([word.text for word in words])
                labels = [float(is_toxic(word, post.offsets)) for word in words[: len(window.positions)]]
                examples.append(Example(len(window.ids), window, torch.tensor(labels)))
        # Batch normalisation pins the mean logit to the bias, which a fine-tuning rate barely moves: start it right.
        toxic = sum(float(example.labels.sum()) for example in examples)
        clean = sum(len(example.labels) for example in examples) - toxic
        nn.init.constant_(self.head.unit.bias, math.log((toxic + 1) / (clean + 1)))
        return examples

    def loss(self, groups: Sequence[Sequence[Example[Window]]], batch_posts: int) -> Tensor:
        """Summed over each post's words and averaged over posts. The head sees all the groups at once."""
        examples = [example for group in groups for example in group]
        # Pooling holds every layer's inputs, which is the memory that checkpointing is there to save.
        with nullcontext() if self.settings.gradient_checkpointing else pooled_weight_gradients(self.encoder):
            states = torch.cat([self.encoder([example.inputs for example in group]) for group in groups])
        logits = self.head(states)[first_subwords([example.inputs for example in examples])]
        labels = torch.cat([example.labels for example in examples]).to(self.device)
        return nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum") / batch_posts
