"""The rater model: a fine-tuned encoder that scores the spans that one rater would mark."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sinai_spans.decoding.raters import Columns
from sinai_spans.embeddings.encoder import first_subwords
from sinai_spans.families.raters.head import RaterHead
from sinai_spans.families.raters.likelihood import annotations_to_targets, log_likelihoods
from sinai_spans.families.raters.model import Member, RaterModel
from sinai_spans.families.raters.settings import RaterNetworkSettings
from sinai_spans.models.base import Model
from sinai_spans.networks.base import Example
from sinai_spans.networks.fine_tuned import FineTuned
from sinai_spans.networks.transfer import RowNames
from sinai_spans.spans import Post
from sinai_spans.text.annotations import annotation_to_word_ranges, clip_ranges
from sinai_spans.text.splitters import Word
from sinai_spans.text.subwords import Window

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class SpanExample:
    window: Window
    label_votes: Tensor  # (words, labels)
    weight: float = 1.0


class RaterNetwork(FineTuned[RaterNetworkSettings]):
    head: RaterHead

    def new_head(self) -> RaterHead:
        return RaterHead(self.encoder.width, self.settings)

    def row_names(self, labels: Sequence[str]) -> RowNames:
        return {"labels": labels}

    @property
    def clean_posts(self) -> bool:
        return bool(self.head.clean_posts)

    @property
    def most_raters(self) -> int:
        return int(self.head.most_raters)

    @property
    def _panel_size(self) -> int:
        return min(self.settings.panel_size, self.most_raters)

    def as_model(self) -> Model:
        return RaterModel(self.settings, [Member(self.settings, self)])

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[SpanExample]]:
        clean = self.settings.clean_posts
        if clean == "auto":
            clean = any(not annotation for post in posts for annotation in post.annotations)
        examples = [example for post in posts for example in self.examples(post, clean_posts=clean)]
        self.head.clean_posts.fill_(clean)
        self.head.most_raters.fill_(max((len(example.labels) for example in examples), default=1))
        log.info(
            "Learning from %d annotations, for a panel of %d in which a rater marks %s.",
            sum(len(example.labels) for example in examples),
            self._panel_size,
            "any number of spans" if clean else "at least one span",
        )
        return examples

    def loss(self, groups: Sequence[Sequence[Example[SpanExample]]], batch_posts: int) -> Tensor:
        with self.training_pass():
            states = torch.cat([self.encoder([example.inputs.window for example in group]) for group in groups])
        return self.span_loss(states, [example for group in groups for example in group]) / batch_posts

    def span_loss(self, states: Tensor, examples: Sequence[Example[SpanExample]]) -> Tensor:
        """The negative log likelihood of all the raters' spans and their labels, given the states of all sub-words."""
        inputs = [example.inputs for example in examples]
        settings = self.settings
        lengths = [len(part.window.positions) for part in inputs]
        short_panel = None
        if settings.by_agreement:
            short = torch.tensor([len(example.labels) < self._panel_size for example in examples])
            short_panel = short.repeat_interleave(torch.tensor(lengths)).to(self.device)
        scores = self.head(states[first_subwords([part.window for part in inputs])], short_panel)
        annotations = [example.labels for example in examples]
        with torch.autocast(self.device.type, enabled=False):
            spans = log_likelihoods(
                scores.split(lengths), annotations, *settings.components, clean_posts=self.clean_posts
            )
            labels = Columns.split(scores, *settings.components).labels.log_softmax(1)
            votes = torch.cat([part.label_votes for part in inputs]).to(self.device)
            loss: Tensor = -(spans * spans.new_tensor([part.weight for part in inputs])).sum() - (votes * labels).sum()
        return loss

    def examples(self, post: Post, *, clean_posts: bool, weight: float = 1.0) -> list[Example[SpanExample]]:
        """A post that is longer than a window is learnt in parts."""
        words = self.settings.analyzer().words(post)
        annotations = [annotation_to_word_ranges(annotation, words) for annotation in post.annotations]
        votes = label_votes(post, words, self.settings.labels)
        examples = []
        for window in self.encoder.subwords.parts([word.text for word in words]):
            first = window.first_word
            length = len(window.positions)
            clipped = [clip_ranges(ranges, first, length) for ranges in annotations]
            kept = [ranges for ranges in clipped if ranges or clean_posts]
            if kept:
                inputs = SpanExample(window, votes[first : first + length], weight)
                examples.append(Example(len(window.ids), inputs, annotations_to_targets(kept, length)))
        return examples


def label_votes(post: Post, words: Sequence[Word], labels: Sequence[str]) -> Tensor:
    """(words, labels). The words of each rater's span share one vote."""
    votes = torch.zeros(len(words), len(labels))
    for span in (span for annotation in post.raters for span in annotation if span.label in labels):
        for first, stop in annotation_to_word_ranges((span,), words):
            votes[first:stop, labels.index(span.label)] += 1 / (stop - first)
    return votes
