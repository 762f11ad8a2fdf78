"""The nested tagger's network: a fine-tuned encoder that gives each word the columns of `model.py`."""

import logging
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sinai_spans.embeddings.kernels import Dropout
from sinai_spans.families.nested.model import (
    WIDTH_BUCKETS,
    Candidates,
    NestedTagger,
    candidate_spans,
    column_sizes,
    gold_spans,
    sentence_starts,
    span_logits,
)
from sinai_spans.families.nested.settings import NestedSettings
from sinai_spans.models.settings import FineTuningSettings
from sinai_spans.networks.base import Example, FineTuned, RowNames
from sinai_spans.spans import Post
from sinai_spans.text.analyzer import Context
from sinai_spans.text.subwords import Window
from sinai_spans.text.tags import TagScheme, WordSpan

log = logging.getLogger(__name__)


class NestedHead(nn.Module):
    def __init__(self, width: int, labels: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width)
        self.dropout = Dropout(dropout)
        self.groups = nn.ModuleDict({name: nn.Linear(width, size) for name, size in column_sizes(labels).items()})
        for name, layer in self.groups.items():
            if name not in ("query", "key"):  # a product of zeros would have no gradient
                for weight in layer.parameters():
                    nn.init.zeros_(weight)

    def forward(self, states: Tensor) -> Tensor:
        """Columns of (sub-words, columns). The states hold no padding, so none reaches the statistics."""
        with torch.autocast(states.device.type, enabled=False):
            states = self.dropout(self.norm(states.float()))
            return torch.cat([layer(states) for layer in self.groups.values()], dim=1)


class NestedNetwork(FineTuned[NestedSettings]):
    """An example is a window. Its labels are a row for each gold span: its first word, its last and its label."""

    head: NestedHead

    @property
    def labels(self) -> tuple[str, ...]:
        return TagScheme(self.settings.labels).labels

    def new_head(self) -> NestedHead:
        return NestedHead(self.encoder.width, len(self.labels), self.settings.dropout)

    def row_names(self, settings: FineTuningSettings) -> RowNames:
        return dict.fromkeys(["groups.start", "groups.end", "groups.inside"], TagScheme(settings.labels).labels)

    def as_model(self) -> NestedTagger:
        return NestedTagger(self.settings, self)

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Window]]:
        analyzer = self.settings.analyzer()
        examples = []
        too_wide = 0
        for post in posts:
            words = analyzer.words(post)
            spans = gold_spans(post, words, self.settings.labels)
            too_wide += sum(span.stop - span.first > self.settings.max_width for span in spans)
            cuts = sentence_starts(post.text, words, spans)
            context = Context.of(post, analyzer, self.settings.context)
            for window in self.encoder.subwords.parts([word.text for word in words], cuts, context):
                examples.append(Example(len(window.ids), window, self._gold_rows(window, spans)))
        if too_wide:
            log.warning("%d training spans have more words than max_width, so the tagger cannot learn them.", too_wide)
        if examples and self.head_is_new:
            self._start_at_the_prior(examples)
        return examples

    def _gold_rows(self, window: Window, spans: Sequence[WordSpan]) -> Tensor:
        """The spans that are among this window's candidates. `spans` are sorted."""
        start = window.first_word
        stop = start + len(window.positions)
        rows = [
            (span.first - start, span.stop - 1 - start, self.labels.index(span.label))
            for span in spans[bisect_left(spans, (start,)) : bisect_left(spans, (stop,))]
            if span.stop <= stop and span.stop - span.first <= self.settings.max_width
        ]
        return torch.tensor(rows, dtype=torch.long).reshape(-1, 3)

    def _start_at_the_prior(self, examples: Sequence[Example[Window]]) -> None:
        """Very few candidates are spans. A new head starts with the share of each width and of each label."""
        first, last, labels = torch.cat([example.labels for example in examples]).numpy().T
        gold_by_width = np.bincount(Candidates(first, last).buckets, minlength=len(WIDTH_BUCKETS)) + 0.5
        all_by_width = np.ones(len(WIDTH_BUCKETS))
        for example in examples:
            all_by_width += np.bincount(self._candidates(example).buckets, minlength=len(WIDTH_BUCKETS))
        by_label = np.bincount(labels, minlength=len(self.labels)) + 0.5
        biases = self.head.state_dict()
        biases["groups.start_width.bias"].copy_(torch.from_numpy(gold_by_width / all_by_width).log())
        biases["groups.start.bias"].copy_(torch.from_numpy(by_label / by_label.sum()).log())

    def _candidates(self, example: Example[Window]) -> Candidates:
        return candidate_spans(len(example.inputs.positions), self.settings.max_width)

    def loss(self, groups: Sequence[Sequence[Example[Window]]], batch_posts: int) -> Tensor:
        """Binary cross-entropy, summed over each window's candidates and labels and averaged over windows."""
        examples = [example for group in groups for example in group]
        return torch.stack(list(map(self._window_loss, examples, self.group_scores(groups)))).sum() / batch_posts

    def _window_loss(self, example: Example[Window], columns: Tensor) -> Tensor:
        candidates = self._candidates(example)
        logits = span_logits(columns, len(self.labels), candidates)
        first, last, labels = example.labels.T
        is_gold = torch.zeros(len(columns), self.settings.max_width, len(self.labels))
        is_gold[first, last - first, labels] = 1
        targets = is_gold[candidates.first, candidates.last - candidates.first].to(self.device)
        return nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
