"""The rater model: a fine-tuned encoder that scores the spans that one rater would mark."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sinai_spans.decoding.raters import Columns, Raters
from sinai_spans.embeddings.encoder import first_subwords
from sinai_spans.models.base import Example
from sinai_spans.models.rater_model import PanelModel
from sinai_spans.models.settings import RaterNetworkSettings
from sinai_spans.networks.fine_tuned import FineTuned
from sinai_spans.networks.rater_head import RaterHead
from sinai_spans.networks.rater_likelihood import annotations_to_targets, log_likelihoods
from sinai_spans.spans import Post
from sinai_spans.text.annotations import annotation_to_word_ranges, clip_ranges
from sinai_spans.text.splitters import SPLITTERS, Word
from sinai_spans.text.subwords import Window

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class SpanExample:
    window: Window
    label_votes: Tensor  # (words, labels). The words of each rater's span share one vote.
    weight: float = 1.0


class RaterModel(PanelModel, FineTuned[RaterNetworkSettings]):
    head: RaterHead

    def new_head(self) -> RaterHead:
        return RaterHead(self.encoder.width, self.settings)

    @property
    def panel_settings(self) -> RaterNetworkSettings:
        return self.settings

    @property
    def most_raters(self) -> int:
        return int(self.head.most_raters)

    def raters(self, words: Sequence[Word]) -> Raters:
        with torch.no_grad():
            scores = self.head(self.encoder.word_states([[word.text for word in words]])[0]).cpu().double().numpy()
        settings = self.settings
        return Raters.from_scores(scores, settings.styles, settings.moods, clean_posts=bool(self.head.clean_posts))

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
            self.decoder.panel_size,
            "any number of spans" if clean else "at least one span",
        )
        return examples

    def loss(self, groups: Sequence[Sequence[Example[SpanExample]]], batch_posts: int) -> Tensor:
        with self.training_pass():
            states = torch.cat([self.encoder([example.inputs.window for example in group]) for group in groups])
        return self.span_loss(states, [example for group in groups for example in group]) / batch_posts

    def span_loss(self, states: Tensor, examples: Sequence[Example[SpanExample]]) -> Tensor:
        """The negative log likelihood of all the raters' spans and their labels, given the states of all sub-words."""
        lessons, settings = [example.inputs for example in examples], self.settings
        lengths = [len(lesson.window.positions) for lesson in lessons]
        short_panel = None
        if settings.by_agreement:
            short = torch.tensor([len(example.labels) < self.decoder.panel_size for example in examples])
            short_panel = short.repeat_interleave(torch.tensor(lengths)).to(self.device)
        scores = self.head(states[first_subwords([lesson.window for lesson in lessons])], short_panel)
        annotations, clean = [example.labels for example in examples], bool(self.head.clean_posts)
        with torch.autocast(self.device.type, enabled=False):
            spans = log_likelihoods(
                scores.split(lengths), annotations, settings.styles, settings.moods, clean_posts=clean
            )
            labels = Columns.split(scores, settings.styles, settings.moods).labels.log_softmax(1)
            votes = torch.cat([lesson.label_votes for lesson in lessons]).to(self.device)
            loss: Tensor = (
                -(spans * spans.new_tensor([lesson.weight for lesson in lessons])).sum() - (votes * labels).sum()
            )
        return loss

    def examples(self, post: Post, *, clean_posts: bool, weight: float = 1.0) -> list[Example[SpanExample]]:
        """A post that is longer than a window is learnt in parts."""
        words = SPLITTERS[self.settings.splitter](post.text)
        annotations = [annotation_to_word_ranges(annotation, words) for annotation in post.annotations]
        votes, examples = self._label_votes(post, words), []
        for window in self.encoder.subwords.parts([word.text for word in words]):
            first, length = window.first_word, len(window.positions)
            clipped = [clip_ranges(ranges, first, length) for ranges in annotations]
            if kept := [ranges for ranges in clipped if ranges or clean_posts]:
                lesson = SpanExample(window, votes[first : first + length], weight)
                examples.append(Example(len(window.ids), lesson, annotations_to_targets(kept, length)))
        return examples

    def _label_votes(self, post: Post, words: Sequence[Word]) -> Tensor:
        labels = self.settings.labels
        votes = torch.zeros(len(words), len(labels))
        for mark in (mark for annotation in post.raters for mark in annotation if mark.label in labels):
            for first, stop in annotation_to_word_ranges((mark,), words):
                votes[first:stop, labels.index(mark.label)] += 1 / (stop - first)
        return votes
