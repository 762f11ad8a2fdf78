"""The moderator in torch: a rater model with a sentence-level head at each early exit and at the top."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from sinai_spans.decoding.tagging import batches_by_length
from sinai_spans.embeddings.encoder import first_subwords
from sinai_spans.errors import InputError
from sinai_spans.families.raters.network import RaterHead, RaterNetwork
from sinai_spans.models.base import Array, StageOutput
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.moderator.model import Moderator
from sinai_spans.moderator.passages import PassageSplitter
from sinai_spans.moderator.scoring import NgramRegression
from sinai_spans.moderator.settings import Calibration, ModeratorSettings, PlattScaling
from sinai_spans.moderator.train.examples import KIND_WEIGHT, PostExample, make_examples
from sinai_spans.networks.base import Example
from sinai_spans.spans import JudgedPost, Post
from sinai_spans.text.subwords import Subwords, Window

WORD_WEIGHT = 0.5  # of the words' loss in a post that has no spans
EXIT_WEIGHT = 0.5  # of all the exits' loss, against the last head's
GROUP_SUBWORDS = 1024
LEAST_FILL = 0.8  # of a padded group's length, which each of its windows has


class PostHead(nn.Module):
    def __init__(self, width: int, features: int, labels: int) -> None:
        super().__init__()
        self.features = nn.Linear(width, features)
        self.scores = nn.Linear(2 * features, 1 + labels)

    def forward(self, states: Tensor, lengths: Sequence[int]) -> Tensor:
        """Logits (windows, 1 + labels). The maximum keeps one abusive word from drowning among many others."""
        with torch.autocast(states.device.type, enabled=False):
            features = nn.functional.gelu(self.features(states.float()))  # (sub-words, features)
            sizes = torch.tensor(lengths, device=states.device)
            pooled = [torch.segment_reduce(features, kind, lengths=sizes) for kind in ("max", "mean")]
            logits: Tensor = self.scores(torch.cat(pooled, 1))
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
    ngrams: NgramRegression | None = None

    def __init__(self, settings: ModeratorSettings, *parts: Any) -> None:
        super().__init__(settings, *parts)
        self.exits = [*settings.exits, len(self.encoder.stack)]  # the number of layers under each head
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
        loaded.ngrams = NgramRegression.read(choice.path) if config.settings.ngram_weight else None
        return loaded

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.save_beside_network(folder)

    def save_beside_network(self, folder: Path) -> None:
        """Write the parts that an exported model has as they are."""
        self.calibration.write(folder)
        if self.ngrams:
            self.ngrams.write(folder)

    def as_model(self) -> Moderator:
        return Moderator(self.settings, self, self.calibration, self.ngrams)

    @torch.no_grad()
    def run_stage(self, stage: int, inputs: Array) -> StageOutput:
        """The first stage runs the whole encoder and hands on every exit's states, so an exit saves no time in torch.

        Each window runs alone, because a batch would change the last digits of its scores.
        """
        if stage == 0:
            windows = [Window(tuple(ids), 0, []) for ids in inputs.tolist()]
            by_window = [torch.stack(self.encoder.layer_states([window], self.exits)) for window in windows]
            inputs = torch.stack(by_window).cpu().numpy()  # (windows, stages, sub-words, width)
        states = [torch.tensor(rows, device=self.device) for rows in inputs[:, stage]]
        logits = np.concatenate([self.head.posts[stage](rows, [len(rows)]).cpu().numpy() for rows in states])
        if stage < len(self.exits) - 1:
            return StageOutput(logits, inputs, inputs[:, stage])
        scores = np.stack([self.head.word_columns(rows).cpu().numpy() for rows in states])
        return StageOutput(logits, scores, inputs[:, stage])

    def exit_states(self, windows: Sequence[Window]) -> list[Tensor]:
        """The states under each head, as (sub-words, width), with the windows end to end in their order."""
        groups = list(batches_by_length([len(window.ids) for window in windows], GROUP_SUBWORDS, LEAST_FILL))
        by_group = [self.encoder.layer_states([windows[index] for index in group], self.exits) for group in groups]
        starts = np.cumsum([0, *(len(window.ids) for window in windows)])
        rows = np.concatenate([np.arange(starts[index], starts[index + 1]) for group in groups for index in group])
        in_order = torch.from_numpy(np.argsort(rows)).to(self.device)
        return [torch.cat(parts).index_select(0, in_order) for parts in zip(*by_group, strict=True)]

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Any]]:
        settings = self.settings
        splitter = PassageSplitter(settings.analyzer(), self.subwords, settings.unit, settings.skip_decoration)
        judged = [post for post in posts if isinstance(post, JudgedPost)]
        examples = make_examples(judged, splitter, settings, self.ngrams)
        self.head.most_raters.fill_(max((len(example.labels) for example in examples), default=1) or 1)
        return examples

    def loss(self, groups: Sequence[Sequence[Example[Any]]], batch_posts: int) -> Tensor:
        examples: list[Example[PostExample]] = [example for group in groups for example in group]
        posts = self._with_worst_windows([example.inputs for example in examples])
        layers = self.exit_states([window for post in posts for window in post.windows])
        states = layers[-1].split([sum(len(window.ids) for window in post.windows) for post in posts])

        loss = self.settings.post_weight * self._post_loss(layers, posts) + self._word_loss(layers[-1], posts)
        marked = [index for index, post in enumerate(posts) if post.spans]
        if marked:
            spans: list[Example[Any]] = [
                Example(examples[index].length, posts[index].spans, examples[index].labels) for index in marked
            ]
            own_states = [
                states[index][: len(span.inputs.window.ids)] for index, span in zip(marked, spans, strict=True)
            ]
            loss = loss + self.span_loss(torch.cat(own_states), spans)
        return loss / batch_posts

    @torch.no_grad()
    def _with_worst_windows(self, posts: Sequence[PostExample]) -> list[PostExample]:
        """A post's label is learnt on its worst window, so the others of a long post are spared the backward pass.

        It keeps the worst window of each kind that it has, too. A post with spans keeps all.
        """
        long = [index for index, post in enumerate(posts) if not post.spans and len(post.windows) > 1]
        shortened = list(posts)
        if long:
            windows = [window for index in long for window in posts[index].windows]
            logits = self.head.posts[-1](self.exit_states(windows)[-1], [len(window.ids) for window in windows])
            for index, own in zip(long, logits.cpu().split([len(posts[index].windows) for index in long]), strict=True):
                own[:, 0] += torch.tensor(posts[index].ngram_logits)
                worst = own.argmax(0)  # (1 + labels,)
                kept = {int(worst[0]), *worst[posts[index].targets >= 0.5].tolist()}
                shortened[index] = replace(posts[index], windows=[posts[index].windows[at] for at in sorted(kept)])
        return shortened

    def _post_loss(self, layers: Sequence[Tensor], posts: Sequence[PostExample]) -> Tensor:
        """A post has the highest of its windows' logits. Each exit learns the last head's answer for each window."""
        lengths = [len(window.ids) for post in posts for window in post.windows]
        *exits, last = (head(states, lengths) for head, states in zip(self.head.posts, layers, strict=True))
        windows = torch.tensor([len(post.windows) for post in posts], device=self.device)
        logits = torch.segment_reduce(last, "max", lengths=windows)  # (posts, 1 + labels)
        biases = torch.zeros_like(logits)
        biases[:, 0] = torch.tensor([post.source_bias for post in posts])
        targets = torch.stack([post.targets for post in posts]).to(self.device)
        weights = torch.stack([post.weights for post in posts]).to(self.device)
        loss = binary_cross_entropy_with_logits(logits + biases, targets, weights, reduction="sum")
        for early in exits:
            loss = loss + EXIT_WEIGHT * distillation_loss(early, last.detach()) / len(exits)
        return loss

    def _word_loss(self, states: Tensor, posts: Sequence[PostExample]) -> Tensor | float:
        """Each word is judged for itself, where the rater model learns that a rater stops at the worst one or two."""
        if self.head.abusive is None:
            return 0.0
        with torch.autocast(self.device.type, enabled=False):
            rows = first_subwords([window for post in posts for window in post.windows])
            logits = self.head.abusive(states.float())[rows, 0]
        by_post = logits.split([sum(len(window.positions) for window in post.windows) for post in posts])
        losses = []
        for post, words in zip(posts, by_post, strict=True):
            if post.spans and post.abusive is not None:
                targets = post.abusive.to(self.device)
                summed = binary_cross_entropy_with_logits(words[: len(targets)], targets, reduction="sum")
                losses.append(post.spans.weight * summed)
            elif not post.toxic:
                losses.append(WORD_WEIGHT * softplus(words).sum())
            elif post.has_abusive_word:
                losses.append(WORD_WEIGHT * softplus(-words.max()))
        return torch.stack(losses).sum() if losses else 0.0


def distillation_loss(logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """The sum over windows, for logits of (windows, 1 + labels)."""
    weights = logits.new_full(logits.shape[1:], KIND_WEIGHT)
    weights[0] = 1
    return binary_cross_entropy_with_logits(logits, teacher_logits.sigmoid(), weights, reduction="sum")
