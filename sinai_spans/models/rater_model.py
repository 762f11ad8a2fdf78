"""The rater model: a fine-tuned encoder that scores the spans that one rater would mark."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sinai_spans.decoding.raters import Columns, Raters
from sinai_spans.embeddings.encoder import first_subwords
from sinai_spans.kernels.dropout import Dropout
from sinai_spans.models.base import Example
from sinai_spans.models.fine_tuned import FineTuned
from sinai_spans.models.panel_model import PanelModel
from sinai_spans.models.rater_likelihood import log_likelihoods, markings_to_labels
from sinai_spans.models.settings import RaterSettings
from sinai_spans.spans import Post
from sinai_spans.text.markings import clip_ranges, marking_to_word_ranges
from sinai_spans.text.subwords import Window
from sinai_spans.text.words import SPLITTERS, Word

log = logging.getLogger(__name__)


class Head(nn.Module):
    clean_posts: Tensor
    most_raters: Tensor

    def __init__(self, width: int, settings: RaterSettings) -> None:
        super().__init__()
        styles, moods = settings.styles, settings.moods
        self.styles, self.dropout = styles, Dropout(settings.dropout)
        columns = sum(Columns.widths(styles, moods))
        self.own = nn.Linear(width, columns)
        self.common = nn.Linear(width, 3, bias=False)  # start, inside and end, for every style
        self.short_panel = nn.Linear(width, columns)
        for weight in (self.own.weight, self.own.bias, self.short_panel.weight, self.short_panel.bias):
            nn.init.zeros_(weight)
        # Mixtures that start alike stay alike. Styles start from short spans to long, and moods from sparing to lavish.
        bias = Columns.split(self.own.bias.detach(), styles, moods)
        bias.inside.copy_(-torch.logspace(0.3, -0.7, styles))
        bias.penalty.fill_(-3)
        bias.styles.copy_((torch.outer(torch.linspace(-2, 0.5, moods), torch.arange(styles))).flatten())
        # Facts of the training corpus, which are saved with the weights.
        self.register_buffer("clean_posts", torch.tensor(False))
        self.register_buffer("most_raters", torch.tensor(1))

    def forward(self, states: Tensor, short_panel: Tensor | None = None) -> Tensor:
        """Scores (words, columns). `short_panel` (words,) is true in posts with fewer raters than a panel."""
        with torch.autocast(states.device.type, enabled=False):
            states = self.dropout(states.float())
            scores: Tensor = self.own(states)
            common = self.common(states)[:, :, None].expand(-1, -1, self.styles).flatten(1)
            scores = scores + nn.functional.pad(common, (0, scores.shape[1] - common.shape[1]))
            return scores if short_panel is None else scores + short_panel[:, None] * self.short_panel(states)


class RaterModel(PanelModel, FineTuned[RaterSettings]):
    head: Head

    def new_head(self) -> Head:
        return Head(self.encoder.width, self.settings)

    @property
    def panel_settings(self) -> RaterSettings:
        return self.settings

    @property
    def most_raters(self) -> int:
        return int(self.head.most_raters)

    def raters(self, words: Sequence[Word]) -> Raters:
        with torch.no_grad():
            scores = self.head(self.encoder.word_states([[word.text for word in words]])[0]).cpu().double().numpy()
        settings = self.settings
        return Raters.from_scores(scores, settings.styles, settings.moods, clean_posts=bool(self.head.clean_posts))

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Window]]:
        clean = self.settings.clean_posts
        if clean == "auto":
            clean = any(not marking for post in posts for marking in post.markings)
        examples = [example for post in posts for example in self._examples(post, clean_posts=clean)]
        self.head.clean_posts.fill_(clean)
        self.head.most_raters.fill_(max((len(example.labels) for example in examples), default=1))
        log.info(
            "Learning from %d markings, for a panel of %d in which a rater marks %s.",
            sum(len(example.labels) for example in examples),
            self.decoder.panel_size,
            "any number of spans" if clean else "at least one span",
        )
        return examples

    def loss(self, groups: Sequence[Sequence[Example[Window]]], batch_posts: int) -> Tensor:
        """The negative log likelihood of all of a post's raters, averaged over posts."""
        examples, settings = [example for group in groups for example in group], self.settings
        states = self.training_states(groups)[first_subwords([example.inputs for example in examples])]
        lengths = [len(example.inputs.positions) for example in examples]
        short_panel = None
        if settings.by_agreement:
            short = torch.tensor([len(example.labels) < self.decoder.panel_size for example in examples])
            short_panel = short.repeat_interleave(torch.tensor(lengths)).to(self.device)
        scores, labels = self.head(states, short_panel).split(lengths), [example.labels for example in examples]
        with torch.autocast(self.device.type, enabled=False):
            found = log_likelihoods(
                scores, labels, settings.styles, settings.moods, clean_posts=bool(self.head.clean_posts)
            )
        return -found.sum() / batch_posts

    def _examples(self, post: Post, *, clean_posts: bool) -> list[Example[Window]]:
        """A post that is longer than a window is learnt in parts."""
        words = SPLITTERS[self.settings.splitter](post.text)
        markings = [marking_to_word_ranges(marking, words) for marking in post.markings]
        examples = []
        for window in self.encoder.subwords.parts([word.text for word in words]):
            length = len(window.positions)
            clipped = [clip_ranges(ranges, window.first_word, length) for ranges in markings]
            if kept := [ranges for ranges in clipped if ranges or clean_posts]:
                examples.append(Example(len(window.ids), window, markings_to_labels(kept, length)))
        return examples
