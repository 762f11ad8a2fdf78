"""The moderator in torch: a rater model with a post-level head at each early exit and at the top."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from sinai_spans.decoding.span_crf import Floats
from sinai_spans.embeddings.encoder import first_subwords
from sinai_spans.errors import InputError
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.models.settings import ModeratorSettings
from sinai_spans.moderation.calibration import Calibration, PlattScaling
from sinai_spans.moderation.moderator import Moderator
from sinai_spans.networks.base import Example
from sinai_spans.networks.rater_head import RaterHead
from sinai_spans.networks.raters import RaterNetwork, SpanExample
from sinai_spans.spans import JudgedPost, Post
from sinai_spans.text.annotations import annotation_to_word_ranges
from sinai_spans.text.splitters import Word
from sinai_spans.text.subwords import Subwords, Window

KIND_WEIGHT = 0.3  # of each rated kind's loss, against the post's
CLEAN_WORD_WEIGHT = 0.5
SHORT_SPAN_WORDS = 3


@dataclass(frozen=True, slots=True)
class PostExample:
    """A post's first window, and its `spans` if it has any. `targets` are the post's and then each label's."""

    window: Window
    spans: SpanExample | None
    targets: Tensor
    weights: Tensor
    abusive: Tensor | None  # (words,), where the post's spans or its being clean say which words are


class PostHead(nn.Module):
    def __init__(self, width: int, features: int, labels: int) -> None:
        super().__init__()
        self.features, self.scores = nn.Linear(width, features), nn.Linear(2 * features, 1 + labels)

    def forward(self, states: Tensor, lengths: list[int]) -> Tensor:
        """Logits (windows, 1 + labels). The maximum keeps one abusive word from drowning among many others."""
        with torch.autocast(states.device.type, enabled=False):
            parts = nn.functional.gelu(self.features(states.float())).split(lengths)
            logits: Tensor = self.scores(torch.stack([torch.cat([part.amax(0), part.mean(0)]) for part in parts]))
        return logits


class ModeratorHead(RaterHead):
    def __init__(self, width: int, settings: ModeratorSettings) -> None:
        super().__init__(width, settings)
        labels = len(settings.scored_labels)
        self.posts = nn.ModuleList(PostHead(width, settings.post_features, labels) for _ in range(settings.stages))
        self.abusive = nn.Linear(width, 1) if settings.every_word else None
        if self.abusive is not None:
            nn.init.constant_(self.abusive.bias, -3)

    def word_columns(self, states: Tensor) -> Tensor:
        """The rater model's columns and then, with `every_word`, the logit that the word is abusive."""
        scores: Tensor = self(states)
        return scores if self.abusive is None else torch.cat([scores, self.abusive(states)], 1)


class ModeratorNetwork(RaterNetwork):
    settings: ModeratorSettings
    head: ModeratorHead

    def __init__(self, settings: ModeratorSettings, *parts: Any) -> None:
        super().__init__(settings, *parts)
        self.exits = [*settings.exits, len(self.encoder.stack)]
        if max(settings.exits, default=0) >= self.exits[-1]:
            raise InputError(f"The encoder has {self.exits[-1]} layers, so each of exits must be less than that.")
        self.calibration = Calibration(scales=[PlattScaling() for _ in self.exits])
        if settings.skip_bare_spaces:
            self.encoder.skip_bare_spaces()
        if settings.freeze_words:
            self.encoder.transformer.get_input_embeddings().requires_grad_(False)
        for module in self.encoder.modules():
            if isinstance(module, nn.Dropout) and not settings.encoder_dropout:
                module.p = 0

    @property
    def subwords(self) -> Subwords:
        return self.encoder.subwords

    def new_head(self) -> ModeratorHead:
        return ModeratorHead(self.encoder.width, self.settings)

    @classmethod
    def load(cls, choice: ModelChoice, config: Config) -> Self:
        loaded = super().load(choice, config)
        loaded.calibration = Calibration.read(choice.path)
        return loaded

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.calibration.write(folder)

    def as_model(self) -> Moderator:
        return Moderator(self.settings, self, self.calibration)

    def stages(self, window: Window) -> Iterator[tuple[Floats, Floats]]:
        """Only an exported model saves time at an exit."""
        with torch.no_grad():
            layers = self.encoder.layer_states([window], self.exits)
            scores = self.head.word_columns(layers[-1]).cpu().numpy()
            posts = [head(states, [len(states)])[0] for head, states in zip(self.head.posts, layers, strict=True)]
        return ((post.cpu().numpy(), scores) for post in posts)

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Any]]:
        judged = [post for post in posts if isinstance(post, JudgedPost)]
        examples = [example for post in judged if (example := self._example(post))]
        self.head.most_raters.fill_(max((len(example.labels) for example in examples), default=1) or 1)
        return examples

    def loss(self, groups: Sequence[Sequence[Example[Any]]], batch_posts: int) -> Tensor:
        with self.training_pass():
            found = [self.encoder.layer_states([item.inputs.window for item in group], self.exits) for group in groups]
        layers = [torch.cat(parts) for parts in zip(*found, strict=True)]
        examples: list[Example[PostExample]] = [example for group in groups for example in group]
        loss = self.settings.post_weight * self._post_loss(layers, examples)
        marked = [
            (states, Example(example.length, example.inputs.spans, example.labels))
            for states, example in zip(layers[-1].split([item.length for item in examples]), examples, strict=True)
            if example.inputs.spans
        ]
        if marked:
            loss = loss + self.span_loss(torch.cat([states for states, _ in marked]), [item for _, item in marked])
        return (loss + self._word_loss(layers[-1], examples)) / batch_posts

    def _word_loss(self, states: Tensor, examples: Sequence[Example[PostExample]]) -> Tensor | float:
        """Each word is judged for itself, where the rater model learns that a rater stops at the worst one or two."""
        if self.head.abusive is None:
            return 0.0
        with torch.autocast(self.device.type, enabled=False):
            rows = first_subwords([example.inputs.window for example in examples])
            logits = self.head.abusive(states[rows].float())[:, 0]
        targets, weights = [], []
        for inputs in (example.inputs for example in examples):
            words = len(inputs.window.positions)
            weight = inputs.spans.weight if inputs.spans else CLEAN_WORD_WEIGHT
            targets.append(torch.zeros(words) if inputs.abusive is None else inputs.abusive)
            weights.append(torch.full([words], 0.0 if inputs.abusive is None else weight))
        return binary_cross_entropy_with_logits(
            logits, torch.cat(targets).to(self.device), torch.cat(weights).to(self.device), reduction="sum"
        )

    def _post_loss(self, layers: Sequence[Tensor], examples: Sequence[Example[PostExample]]) -> Tensor:
        """An exit learns half from the labels and half from the last head, whose answer it stands in for."""
        lengths = [example.length for example in examples]
        targets = torch.stack([example.inputs.targets for example in examples]).to(self.device)
        weights = torch.stack([example.inputs.weights for example in examples]).to(self.device)
        *exits, last = (head(states, lengths) for head, states in zip(self.head.posts, layers, strict=True))
        loss = binary_cross_entropy_with_logits(last, targets, weights, reduction="sum")
        blend = (targets + last.detach().sigmoid()) / 2
        for logits in exits:
            loss = loss + binary_cross_entropy_with_logits(logits, blend, weights, reduction="sum") / len(exits)
        return loss

    def _example(self, post: JudgedPost) -> Example[PostExample] | None:
        settings = self.settings
        if not (words := settings.analyzer().words(post)):
            return None
        source, window = settings.sources[post.source], self.subwords.head([word.text for word in words])
        weight = settings.teacher_weight if source.pseudo_label else 1.0
        parts = self.examples(post, clean_posts=False, weight=weight) if post.raters else []
        first = parts[0] if parts and parts[0].inputs.window == window else None
        shares, weights = (
            _kind_targets(post, settings.kinds) if settings.kinds else _label_shares(post, settings.labels)
        )
        inputs = PostExample(
            window,
            first.inputs if first else None,
            torch.tensor([float(post.toxic), *shares]),
            torch.tensor([source.weight, *weights]),
            _abusive_words(post, words)[: len(window.positions)] if first or not post.toxic else None,
        )
        return Example(len(window.ids), inputs, first.labels if first else torch.zeros(0))


def _kind_targets(post: JudgedPost, kinds: Sequence[str]) -> tuple[list[float], list[float]]:
    """Each kind's target and weight. One that no one rated gives no loss."""
    return [post.kinds.get(kind, 0.0) for kind in kinds], [KIND_WEIGHT * (kind in post.kinds) for kind in kinds]


def _label_shares(post: JudgedPost, labels: Sequence[str]) -> tuple[list[float], list[float]]:
    """Without `kinds`, a label's target is the share of a toxic post's raters who used it."""
    typed = [used for annotation in post.raters if (used := {span.label for span in annotation} & set(labels))]
    shares = [sum(label in used for used in typed) / max(len(typed), 1) for label in labels]
    return shares, [bool(typed) / len(labels) for _ in labels]


def _abusive_words(post: JudgedPost, words: Sequence[Word]) -> Tensor:
    """Raters leave many abusive words unmarked, so half of them are enough for a word in a short span."""
    votes = torch.zeros(len(words))
    for annotation in post.raters:
        for first, stop in annotation_to_word_ranges(annotation, words):
            votes[first:stop] += (2 if stop - first <= SHORT_SPAN_WORDS else 1) / len(post.raters)
    return votes.clamp(max=1)
