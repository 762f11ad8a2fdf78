"""The moderator in torch: a rater model with a post-level head at each early exit and at the top."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from sinai_spans.decoding.span_crf import Floats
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
from sinai_spans.text.subwords import Window

FEATURES = 64
EXIT_WEIGHT = 0.5


@dataclass(frozen=True, slots=True)
class PostExample:
    """A post's first window, and its `spans` if it has any. `targets` are the post's and then each label's."""

    window: Window
    spans: SpanExample | None
    targets: Tensor
    weights: Tensor


class PostHead(nn.Module):
    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.features, self.scores = nn.Linear(width, FEATURES), nn.Linear(2 * FEATURES, 1 + labels)

    def forward(self, states: Tensor, lengths: list[int]) -> Tensor:
        """Logits (windows, 1 + labels). The maximum keeps one abusive word from drowning among many others."""
        with torch.autocast(states.device.type, enabled=False):
            parts = nn.functional.gelu(self.features(states.float())).split(lengths)
            logits: Tensor = self.scores(torch.stack([torch.cat([part.amax(0), part.mean(0)]) for part in parts]))
        return logits


class ModeratorHead(RaterHead):
    def __init__(self, width: int, settings: ModeratorSettings) -> None:
        super().__init__(width, settings)
        self.posts = nn.ModuleList(PostHead(width, len(settings.labels)) for _ in range(len(settings.exits) + 1))


class ModeratorNetwork(RaterNetwork):
    settings: ModeratorSettings
    head: ModeratorHead

    def __init__(self, settings: ModeratorSettings, *parts: Any) -> None:
        super().__init__(settings, *parts)
        self.subwords, self.exits = self.encoder.subwords, [*settings.exits, len(self.encoder.stack)]
        if max(settings.exits, default=0) >= self.exits[-1]:
            raise InputError(f"The encoder has {self.exits[-1]} layers, so each of exits must be less than that.")
        self.calibration = Calibration(scales=[PlattScaling() for _ in self.exits])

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
            scores = self.head(layers[-1]).cpu().numpy()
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
        return loss / batch_posts

    def _post_loss(self, layers: Sequence[Tensor], examples: Sequence[Example[PostExample]]) -> Tensor:
        """An exit learns half from the labels and half from the last head, whose answer it stands in for."""
        lengths = [example.length for example in examples]
        targets = torch.stack([example.inputs.targets for example in examples]).to(self.device)
        weights = torch.stack([example.inputs.weights for example in examples]).to(self.device)
        *exits, last = (head(states, lengths) for head, states in zip(self.head.posts, layers, strict=True))
        loss = binary_cross_entropy_with_logits(last, targets, weights, reduction="sum")
        blend = (targets + last.detach().sigmoid()) / 2
        for logits in exits:
            loss = loss + EXIT_WEIGHT * binary_cross_entropy_with_logits(logits, blend, weights, reduction="sum")
        return loss

    def _example(self, post: JudgedPost) -> Example[PostExample] | None:
        settings = self.settings
        if not (words := settings.analyzer().words(post)):
            return None
        source, window = settings.sources[post.source], self.subwords.head([word.text for word in words])
        weight = settings.teacher_weight if source.pseudo_label else 1.0
        parts = self.examples(post, clean_posts=False, weight=weight) if post.raters else []
        first = parts[0] if parts and parts[0].inputs.window == window else None
        used = [{span.label for span in annotation} & set(settings.labels) for annotation in post.raters]
        typed = [labels for labels in used if labels]
        shares = [sum(label in labels for labels in typed) / max(len(typed), 1) for label in settings.labels]
        weights = [source.weight, *[bool(typed) / len(shares) for _ in shares]]
        inputs = PostExample(
            window, first.inputs if first else None, torch.tensor([float(post.toxic), *shares]), torch.tensor(weights)
        )
        return Example(len(window.ids), inputs, first.labels if first else torch.zeros(0))
