"""The SINAI system: Flair's BiLSTM-CRF over stacked, frozen embeddings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sinai_spans.decoding import crf
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.embeddings.encoder import Source, locate
from sinai_spans.embeddings.frozen import FrozenEncoder
from sinai_spans.embeddings.quiet_flair import Dictionary, SequenceTagger, flair
from sinai_spans.embeddings.stack import Features, stack
from sinai_spans.embeddings.vectors import WordVectors, open_vectors
from sinai_spans.models.base import Example, Origin
from sinai_spans.models.settings import BilstmCrfSettings
from sinai_spans.networks import fast_tagger
from sinai_spans.networks.device import choose_device
from sinai_spans.spans import Post
from sinai_spans.text.splitters import SPLITTERS, Word
from sinai_spans.text.tags import INSIDE, OUTSIDE, TAG_NAMES, post_to_tags

WEIGHTS_FILE = "model.safetensors"
BATCH_WORDS = 4096

Parts = tuple[Tensor, ...]  # a post's features from each embedding, (words, its width)


class BilstmCrf:
    def __init__(
        self,
        settings: BilstmCrfSettings,
        parts: dict[str, Features],
        origins: dict[str, Origin],
        device: torch.device,
        cache: Path | None,
    ) -> None:
        self.settings, self.parts, self.origins, self.device, self.cache = settings, parts, origins, device, cache
        self.network = self._new_tagger().to(device).eval()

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
    def load(cls, folder: Path, settings: BilstmCrfSettings, origins: dict[str, Origin], cache: Path | None) -> Self:
        device = choose_device()
        parts: dict[str, Features] = {}
        for setting, origin in sorted(origins.items()):
            if setting == "vectors":
                parts[setting] = WordVectors.load(folder)
                continue
            name = str((folder / setting).resolve(strict=True)) if origin.stored else origin.name
            advice = f"The tagger was trained on revision {origin.revision} of it, and needs that one."
            source = Source(name, origin.revision, origin.stored, advice)
            parts[setting] = FrozenEncoder(source, settings.layers, device, stored=origin.stored)
        model = cls(settings, parts, origins, device, cache)
        model.network.load_state_dict(load_file(folder / WEIGHTS_FILE))
        return model

    def save(self, folder: Path) -> None:
        save_file(
            {name: value.cpu().clone() for name, value in self.network.state_dict().items()}, folder / WEIGHTS_FILE
        )
        for setting, part in self.parts.items():
            if isinstance(part, WordVectors):
                part.save(folder)
            elif part.source.local:
                part.encoder.save(folder / setting)

    def to_flair(self) -> SequenceTagger:
        tagger = self._new_tagger()
        tagger.load_state_dict(self.network.state_dict())
        return tagger.to(flair.device).eval()

    def tag(self, texts: Sequence[str]) -> list[Tagging]:
        words = [SPLITTERS[self.settings.splitter](text) for text in texts]
        features = self._features(words)
        taggings = [Tagging(text, [], [], []) for text in texts]
        queue = sorted((index for index in range(len(texts)) if words[index]), key=lambda index: -len(words[index]))
        transitions = crf.Transitions(*(part.detach().cpu().numpy() for part in fast_tagger.transitions(self.network)))
        while queue:
            size = max(1, BATCH_WORDS // len(words[queue[0]]))
            batch, queue = queue[:size], queue[size:]
            with torch.no_grad():
                scores, lengths = self._emissions([features[index] for index in batch])
            arrays = scores.cpu().numpy(), lengths.cpu().numpy(), transitions
            paths, toxic = crf.viterbi(*arrays), (1 - crf.marginals(*arrays)[:, :, OUTSIDE]).clip(0, 1)
            for row, index in enumerate(batch):
                count = len(words[index])
                taggings[index] = Tagging(
                    texts[index], words[index], toxic[row, :count].tolist(), paths[row, :count].tolist()
                )
        return taggings

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Parts]]:
        words = [SPLITTERS[self.settings.splitter](post.text) for post in posts]
        parts = self._features(words, bf16=bf16, fit=self.settings.standardize)
        return [
            Example(len(post_words), features, torch.tensor(post_to_tags(post, post_words)))
            for post, post_words, features in zip(posts, words, parts, strict=True)
            if post_words
        ]

    def loss(self, groups: Sequence[Sequence[Example[Parts]]], batch_posts: int) -> Tensor:
        """Summed over posts, not averaged, as in Flair."""
        losses = []
        for group in groups:
            scores, lengths = self._emissions([example.inputs for example in group])
            tags = pad_sequence([example.labels for example in group], batch_first=True).to(self.device)
            losses.append(fast_tagger.crf_loss(scores, tags, lengths, *fast_tagger.transitions(self.network)))
        return torch.stack(losses).sum()

    def _features(self, posts: Sequence[Sequence[Word]], *, bf16: bool = False, fit: bool = False) -> list[Parts]:
        texts = [[word.text for word in words] for words in posts]
        columns = []
        for embedding in self.network.embeddings.embeddings:
            part = embedding.features
            options = {} if isinstance(part, WordVectors) else {"cache": self.cache, "bf16": bf16}
            column = part.features(texts, **options)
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
        return fast_tagger.emissions(self.network, features.to(self.device), length_tensor), length_tensor

    def _new_tagger(self) -> SequenceTagger:
        tags = Dictionary(add_unk=False)
        for name in TAG_NAMES:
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
            tagger.crf.transitions[INSIDE, [OUTSIDE, fast_tagger.START]] = fast_tagger.IMPOSSIBLE
        return tagger
