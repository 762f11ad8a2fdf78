"""The YoungSheldon system: a fine-tuned encoder with a linear classifier over each word's first sub-word.

With the setting `crf`, a CRF joins the words' tags.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from sinai_spans.decoding.crf import CRF_ENDS, Transitions
from sinai_spans.embeddings.kernels import Dropout, crf_loss, forbid_steps, read_transitions, split_transitions
from sinai_spans.families.tagger import FlatTagger
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.models.settings import FineTuningSettings
from sinai_spans.networks.base import Example, FineTuned, RowNames
from sinai_spans.spans import DEFAULT_LABEL, Post
from sinai_spans.text.analyzer import Context
from sinai_spans.text.subwords import Window
from sinai_spans.text.tags import TagScheme, is_toxic
from sinai_spans.text.words import Word

SAMPLED_WINDOWS = 128


class WordHead(nn.Module):
    def __init__(self, width: int, columns: int, dropout: float, transitions: Tensor | None) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width)
        self.dropout = Dropout(dropout)
        self.unit = nn.Linear(width, columns)
        self.crf = nn.ParameterDict({} if transitions is None else {"transitions": transitions})  # as Flair holds them

    def forward(self, states: Tensor) -> Tensor:
        """Logits (sub-words, columns). The states hold no padding, so none reaches the statistics."""
        with torch.autocast(states.device.type, enabled=False):
            logits: Tensor = self.unit(self.dropout(self.norm(states.float())))
        return logits


class WordClassifierNetwork(FineTuned[WordClassifierSettings]):
    head: WordHead
    is_converted = False  # whether it starts from a Flair tagger, which had no normalisation

    @property
    def scheme(self) -> TagScheme:
        return TagScheme(self.settings.labels, self.settings.tag_format)

    def new_head(self) -> WordHead:
        tags = len(self.scheme.names)
        size = tags + len(CRF_ENDS)
        transitions = forbid_steps(torch.zeros(size, size), self.scheme) if self.settings.crf else None
        return WordHead(self.encoder.width, tags if self.settings.has_tags else 1, self.settings.dropout, transitions)

    def row_names(self, settings: FineTuningSettings) -> RowNames:
        if not isinstance(settings, WordClassifierSettings):
            return {}
        names = TagScheme(settings.labels, settings.tag_format).names if settings.has_tags else (DEFAULT_LABEL,)
        return {"unit": names, "crf": (*names, *CRF_ENDS)}

    @classmethod
    def start_from(cls, settings: WordClassifierSettings, choice: ModelChoice, config: Config) -> Self:
        network = super().start_from(settings, choice, config)
        network.is_converted = not config.train
        network.head_is_new = network.head_is_new or config.settings.has_tags != settings.has_tags
        return network

    def transitions(self) -> Transitions | None:
        return read_transitions(self.head.crf["transitions"]) if self.settings.crf else None

    def as_model(self) -> FlatTagger:
        return FlatTagger.of(self.settings, self, self.transitions())

    def tag_layer(self) -> tuple[Tensor, Tensor]:
        """The head's weight and bias, with a row for each tag. Without tags, the rows are `O` and `toxic`.

        `O` then has the threshold's logit, so that the likelier of the two is the model's own decision.
        """
        weight, bias = self.as_linear(self.head)
        if self.settings.has_tags:
            return weight, bias
        outside = torch.tensor([self.settings.threshold], dtype=torch.double).logit(1e-9).float()
        return torch.cat([torch.zeros_like(weight), weight]), torch.cat([outside, bias])

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Window]]:
        analyzer = self.settings.analyzer()
        tags = self.scheme.tags
        examples = []
        for post in posts:
            words = analyzer.words(post)
            targets = torch.tensor(self._targets(post, words))
            # A CRF cannot begin inside a span, so no window of a long post does.
            cuts = [at for at, tag in enumerate(targets) if tags[tag].prefix not in "IE"] if self.settings.crf else []
            context = Context.of(post, analyzer, self.settings.context)
            windows = self.encoder.subwords.parts([word.text for word in words], cuts, context)
            for window in windows if self.settings.has_tags else windows[:1]:  # the paper cuts a long post short
                answered = slice(window.first_word, window.first_word + len(window.positions))
                examples.append(Example(len(window.ids), window, targets[answered]))
        if examples and self.is_converted:
            self._fit_normalisation([example.inputs for example in examples])
        if examples and self.head_is_new:
            self._start_at_the_prior(torch.cat([example.labels for example in examples]))
        return examples

    def _targets(self, post: Post, words: Sequence[Word]) -> list[int]:
        """Each word's tag or, without tags, whether it is toxic."""
        if self.settings.has_tags:
            scheme = self.scheme
            return scheme.encode(scheme.gold_spans(post, words), len(words))
        toxic = [is_toxic(word, post.offsets) for word in words]
        if self.settings.label_every_use:
            marked = {word.text for word in compress(words, toxic)}
            toxic = [word.text in marked for word in words]
        return list(map(int, toxic))

    @torch.no_grad()
    def _fit_normalisation(self, windows: Sequence[Window]) -> None:
        """Training normalises the states. The head takes in their mean and spread, so its answers stay."""
        states = self.group_states([window] for window in windows[:: 1 + len(windows) // SAMPLED_WINDOWS])
        norm = self.head.norm
        norm.load_state_dict({"running_mean": states.mean(0), "running_var": states.var(0)}, strict=False)
        self.head.unit.bias.add_(self.head.unit.weight @ states.mean(0))
        self.head.unit.weight.mul_((states.var(0) + norm.eps).sqrt())

    def _start_at_the_prior(self, targets: Tensor) -> None:
        """Batch normalisation pins the mean logit to the bias, which a fine-tuning rate barely moves."""
        bias = self.head.unit.bias.detach()
        counts = targets.bincount(minlength=max(len(bias), 2)).double() + 1
        log_ratios = (counts / counts[0]).log()
        bias.copy_(log_ratios if self.settings.has_tags else log_ratios[1:])

    def loss(self, groups: Sequence[Sequence[Example[Window]]], batch_posts: int) -> Tensor:
        """Summed over each post's words and averaged over posts."""
        by_window = self.group_scores(groups)
        targets = [example.labels for group in groups for example in group]
        if self.settings.crf:
            scores = pad_sequence(by_window, batch_first=True)
            tags = pad_sequence(targets, batch_first=True).to(self.device)
            lengths = torch.tensor(list(map(len, targets)), device=self.device)
            return crf_loss(scores, tags, lengths, *split_transitions(self.head.crf["transitions"])) / batch_posts
        logits = torch.cat(by_window)
        labels = torch.cat(targets).to(self.device)
        if self.settings.has_tags:
            return nn.functional.cross_entropy(logits, labels, reduction="sum") / batch_posts
        total = nn.functional.binary_cross_entropy_with_logits(logits[:, 0], labels.float(), reduction="sum")
        return total / batch_posts
