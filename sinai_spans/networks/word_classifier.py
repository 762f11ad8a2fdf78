"""The YoungSheldon system: a fine-tuned encoder with one sigmoid unit over each word's first sub-word."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sinai_spans.decoding.tagging import Tagging, tag_by_threshold
from sinai_spans.embeddings.encoder import first_subwords
from sinai_spans.models.base import Example
from sinai_spans.models.settings import WordClassifierSettings
from sinai_spans.networks.dropout import Dropout
from sinai_spans.networks.fine_tuned import FineTuned
from sinai_spans.spans import Post
from sinai_spans.text.splitters import SPLITTERS
from sinai_spans.text.subwords import Window
from sinai_spans.text.tags import is_toxic


class Head(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.dropout, self.unit = nn.BatchNorm1d(width), Dropout(dropout), nn.Linear(width, 1)

    def forward(self, states: Tensor) -> Tensor:
        """Logits (sub-words,) for states (sub-words, width). They hold no padding, so none reaches the statistics."""
        with torch.autocast(states.device.type, enabled=False):
            logits: Tensor = self.unit(self.dropout(self.norm(states.float())))
        return logits[:, 0]


class WordClassifier(FineTuned[WordClassifierSettings]):
    def new_head(self) -> nn.Module:
        return Head(self.encoder.width, self.settings.dropout)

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
        nn.init.constant_(self.head.get_parameter("unit.bias"), math.log((toxic + 1) / (clean + 1)))
        return examples

    def loss(self, groups: Sequence[Sequence[Example[Window]]], batch_posts: int) -> Tensor:
        """Summed over each post's words and averaged over posts. The head sees all the groups at once."""
        examples = [example for group in groups for example in group]
        with self.training_pass():
            states = torch.cat([self.encoder([example.inputs for example in group]) for group in groups])
        logits = self.head(states)[first_subwords([example.inputs for example in examples])]
        labels = torch.cat([example.labels for example in examples]).to(self.device)
        return nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum") / batch_posts
