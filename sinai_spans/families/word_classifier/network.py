"""The YoungSheldon system: a fine-tuned encoder with a linear classifier over each word's first sub-word."""

from collections.abc import Sequence
from itertools import compress

import torch
from torch import Tensor, nn

from sinai_spans.embeddings.encoder import first_subwords
from sinai_spans.families.word_classifier.model import WordClassifier
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.layers.dropout import Dropout
from sinai_spans.networks.base import Example
from sinai_spans.networks.fine_tuned import FineTuned
from sinai_spans.networks.transfer import RowNames
from sinai_spans.spans import Post
from sinai_spans.text.context import Context
from sinai_spans.text.splitters import Word
from sinai_spans.text.subwords import Window
from sinai_spans.text.tags import TagScheme, is_toxic


class Head(nn.Module):
    def __init__(self, width: int, columns: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width)
        self.dropout = Dropout(dropout)
        self.unit = nn.Linear(width, columns)

    def forward(self, states: Tensor) -> Tensor:
        """Logits (sub-words, columns). The states hold no padding, so none reaches the statistics."""
        with torch.autocast(states.device.type, enabled=False):
            logits: Tensor = self.unit(self.dropout(self.norm(states.float())))
        return logits


class WordClassifierNetwork(FineTuned[WordClassifierSettings]):
    head: Head

    def new_head(self) -> Head:
        columns = len(TagScheme(self.settings.labels).names) if self.settings.labels else 1
        return Head(self.encoder.width, columns, self.settings.dropout)

    def row_names(self, labels: Sequence[str]) -> RowNames:
        return {"unit": TagScheme(labels).names if labels else ["toxic"]}

    def as_model(self) -> WordClassifier:
        return WordClassifier(self.settings, self)

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Window]]:
        analyzer = self.settings.analyzer()
        examples = []
        for post in posts:
            words = analyzer.words(post)
            targets = torch.tensor(self._targets(post, words))
            context = Context.of(post, analyzer, self.settings.context)
            windows = self.encoder.subwords.parts([word.text for word in words], context=context)
            for window in windows if self.settings.labels else windows[:1]:  # the paper cuts a long post short
                answered = slice(window.first_word, window.first_word + len(window.positions))
                examples.append(Example(len(window.ids), window, targets[answered]))
        if examples and self.head_is_new:
            self._start_at_the_prior(torch.cat([example.labels for example in examples]))
        return examples

    def _targets(self, post: Post, words: Sequence[Word]) -> list[int]:
        """Each word's tag or, without labels, whether it is toxic."""
        if self.settings.labels:
            scheme = TagScheme(self.settings.labels)
            return scheme.encode(scheme.gold_spans(post, words), len(words))
        toxic = [is_toxic(word, post.offsets) for word in words]
        if self.settings.label_every_use:
            marked = {word.text for word in compress(words, toxic)}
            toxic = [word.text in marked for word in words]
        return list(map(int, toxic))

    def _start_at_the_prior(self, targets: Tensor) -> None:
        """Batch normalisation pins the mean logit to the bias, which a fine-tuning rate barely moves."""
        bias = self.head.unit.bias.detach()
        counts = targets.bincount(minlength=max(len(bias), 2)).double() + 1
        log_ratios = (counts / counts[0]).log()
        bias.copy_(log_ratios if self.settings.labels else log_ratios[1:])

    def loss(self, groups: Sequence[Sequence[Example[Window]]], batch_posts: int) -> Tensor:
        """Summed over each post's words and averaged over posts. The head sees all the groups at once."""
        examples = [example for group in groups for example in group]
        with self.training_pass():
            states = torch.cat([self.encoder([example.inputs for example in group]) for group in groups])
        logits = self.head(states)[first_subwords([example.inputs for example in examples])]
        labels = torch.cat([example.labels for example in examples]).to(self.device)
        if self.settings.labels:
            return nn.functional.cross_entropy(logits, labels, reduction="sum") / batch_posts
        total = nn.functional.binary_cross_entropy_with_logits(logits[:, 0], labels.float(), reduction="sum")
        return total / batch_posts
