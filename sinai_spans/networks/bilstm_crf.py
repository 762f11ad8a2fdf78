"""The SINAI system: Flair's BiLSTM-CRF over stacked, frozen embeddings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sinai_spans.decoding.batches import batches_by_length
from sinai_spans.decoding.crf import IMPOSSIBLE, Transitions
from sinai_spans.decoding.span_crf import Floats
from sinai_spans.embeddings.encoder import Source, locate
from sinai_spans.embeddings.frozen import FrozenEncoder
from sinai_spans.embeddings.quiet_flair import Dictionary, SequenceTagger, flair
from sinai_spans.embeddings.stack import Features, stack
from sinai_spans.embeddings.vectors import WordVectors, open_vectors
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Origin
from sinai_spans.models.crf_tagger import CrfTagger
from sinai_spans.models.settings import BilstmCrfSettings
from sinai_spans.networks import fast_tagger
from sinai_spans.networks.base import Example
from sinai_spans.networks.device import choose_device
from sinai_spans.spans import Post
from sinai_spans.text.tags import OUTSIDE, TagScheme

WEIGHTS_FILE = "model.safetensors"

Parts = tuple[Tensor, ...]  # a post's features from each embedding, (words, its width)


class BilstmCrfNetwork:
    threads = 1  # torch has threads of its own

    def __init__(
        self,
        settings: BilstmCrfSettings,
        parts: dict[str, Features],
        origins: dict[str, Origin],
        device: torch.device,
        cache: Path | None,
    ) -> None:
        self.settings, self.parts, self.origins, self.device, self.cache = settings, parts, origins, device, cache
        self.scheme = TagScheme(settings.labels)
        self.module = self._new_tagger().to(device).eval()

    @classmethod
    def create(cls, settings: BilstmCrfSettings, cache: Path) -> Self:
        device = choose_device(settings.device)
        parts: dict[str, Features] = {}
        origins = {}
        for key, name in sorted(settings.encoders.items()):
            if name:
                source = locate(name, setting := f"encoders.{key}")
                parts[setting] = FrozenEncoder(source, settings.layers, device)
                origins[setting] = Origin(name=source.label, revision=source.revision, stored=source.local)
        if settings.vectors:
            parts["vectors"] = vectors = open_vectors(settings.vectors, cache)
            origins["vectors"] = Origin(name=Path(settings.vectors).name, revision=vectors.digest(), stored=True)
        torch.manual_seed(settings.seed)
        return cls(settings, parts, origins, device, cache)

    @classmethod
    def load(cls, choice: ModelChoice, config: Config) -> Self:
        folder, settings, origins, device = choice.path, config.settings, config.origins, choose_device()
        parts: dict[str, Features] = {}
        for setting, origin in sorted(origins.items()):
            if setting == "vectors":
                parts[setting] = WordVectors.load(folder)
                continue
            name = str((folder / setting).resolve(strict=True)) if origin.stored else origin.name
            advice = f"The tagger was trained on revision {origin.revision} of it, and needs that one."
            source = Source(name, origin.revision, origin.stored, advice)
            parts[setting] = FrozenEncoder(source, settings.layers, device, stored=origin.stored)
        loaded = cls(settings, parts, origins, device, choice.cache)
        loaded.module.load_state_dict(load_file(folder / WEIGHTS_FILE))
        return loaded

    def save(self, folder: Path) -> None:
        save_file(
            {name: value.cpu().clone() for name, value in self.module.state_dict().items()}, folder / WEIGHTS_FILE
        )
        for setting, part in self.parts.items():
            if isinstance(part, WordVectors):
                part.save(folder)
            elif part.source.local:
                part.encoder.save(folder / setting)

    def to_flair(self) -> SequenceTagger:
        tagger = self._new_tagger()
        tagger.load_state_dict(self.module.state_dict())
        return tagger.to(flair.device).eval()

    def as_model(self) -> CrfTagger:
        return CrfTagger(self.settings, self)

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        features, scores = self._features(posts), dict[int, Floats]()
        for batch in batches_by_length(list(map(len, posts))):
            with torch.no_grad():
                emissions, _ = self._emissions([features[index] for index in batch])
            for index, padded in zip(batch, emissions.cpu().numpy(), strict=True):
                scores[index] = padded[: len(posts[index])]
        return [scores[index] for index in range(len(posts))]

    def transitions(self) -> Transitions:
        return Transitions(*(part.detach().cpu().numpy() for part in fast_tagger.transitions(self.module)))

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Parts]]:
        words = list(map(self.settings.analyzer().words, posts))
        texts = [[word.text for word in post_words] for post_words in words]
        features = self._features(texts, bf16=bf16, fit=self.settings.standardize)
        examples = []
        for post, post_words, parts in zip(posts, words, features, strict=True):
            if post_words:
                tags = self.scheme.encode(self.scheme.gold_spans(post, post_words), len(post_words))
                examples.append(Example(len(post_words), parts, torch.tensor(tags)))
        return examples

    def loss(self, groups: Sequence[Sequence[Example[Parts]]], batch_posts: int) -> Tensor:
        """Summed over posts, not averaged, as in Flair."""
        losses = []
        for group in groups:
            scores, lengths = self._emissions([example.inputs for example in group])
            tags = pad_sequence([example.labels for example in group], batch_first=True).to(self.device)
            losses.append(fast_tagger.crf_loss(scores, tags, lengths, *fast_tagger.transitions(self.module)))
        return torch.stack(losses).sum()

    def _features(self, posts: Sequence[Sequence[str]], *, bf16: bool = False, fit: bool = False) -> list[Parts]:
        columns = []
        for embedding in self.module.embeddings.embeddings:
            part = embedding.features
            options = {} if isinstance(part, WordVectors) else {"cache": self.cache, "bf16": bf16}
            column = part.features(posts, **options)
            if fit:
                embedding.fit(column)
            for index, vectors in enumerate(column):  # in place, so that the corpus is never in memory twice
                column[index] = embedding.standardized(vectors).to(torch.bfloat16 if bf16 else torch.float32)
            columns.append(column)
        return list(zip(*columns, strict=True))

    def _emissions(self, posts: Sequence[Parts]) -> tuple[Tensor, Tensor]:
        lengths = [len(parts[0]) for parts in posts]
        widths = [part.width for part in self.parts.values()]
        dtype = torch.bfloat16 if torch.is_autocast_enabled(self.device.type) else torch.float32
        features = torch.zeros(len(posts), max(lengths), sum(widths), dtype=dtype)
        for index, columns in enumerate(features.split(widths, dim=2)):
            for row, parts in enumerate(posts):
                columns[row, : lengths[row]] = parts[index]
        length_tensor = torch.tensor(lengths, device=self.device)
        return fast_tagger.emissions(self.module, features.to(self.device), length_tensor), length_tensor

    def _new_tagger(self) -> SequenceTagger:
        tags = Dictionary(add_unk=False)
        for name in self.scheme.names:
            tags.add_item(name)
        settings = self.settings
        tagger = SequenceTagger(
            stack(self.parts),
            tags,
            "toxic",
            tag_format="BIO",
            hidden_size=settings.hidden_size,
            rnn_layers=settings.rnn_layers,
            reproject_embeddings=settings.reproject,
            dropout=settings.dropout,
            word_dropout=settings.word_dropout,
            locked_dropout=settings.locked_dropout,
        )
        with torch.no_grad():
            for previous, tag in self.scheme.forbidden_steps():
                sources = [previous, fast_tagger.START] if previous == OUTSIDE else [previous]
                tagger.crf.transitions[tag, sources] = IMPOSSIBLE
        return tagger
