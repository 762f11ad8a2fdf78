"""The SINAI system: Flair's BiLSTM-CRF over stacked embeddings.

Flair's `SequenceTagger` holds the weights. Each frozen part of the stack is kept under the setting that names it.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sinai_spans.corpus.objects import label_type_for
from sinai_spans.decoding.crf import IMPOSSIBLE, Transitions
from sinai_spans.decoding.raters import Floats
from sinai_spans.decoding.tagging import batches_by_length
from sinai_spans.embeddings.encoder import EncoderSource, FrozenEncoder, locate
from sinai_spans.embeddings.lookup import ALPHABET_FILE
from sinai_spans.embeddings.stack import Features, FrozenLanguageModel, alphabet_of, stack
from sinai_spans.embeddings.vectors import WordVectors, open_vectors
from sinai_spans.families.bilstm_crf import fast_tagger
from sinai_spans.families.bilstm_crf.fast_tagger import START
from sinai_spans.families.bilstm_crf.model import CrfTagger
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.io.files import read_json, write_json
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Origin
from sinai_spans.networks.base import Example, choose_device, copy_weights, device_for, shared_rows
from sinai_spans.quiet_flair import Dictionary, SequenceTagger, TokenEmbeddings, flair, flair_device
from sinai_spans.spans import Post
from sinai_spans.text.tags import OUTSIDE, TagScheme

WEIGHTS_FILE = "model.safetensors"


class Embedded(NamedTuple):
    """A post's words, and their features from each frozen part of the stack: (words, that part's width)."""

    words: Sequence[str]
    parts: tuple[Tensor, ...]


class BilstmCrfNetwork:
    threads = 1  # torch has threads of its own

    def __init__(
        self,
        settings: BilstmCrfSettings,
        parts: dict[str, Features],
        origins: dict[str, Origin],
        device: torch.device,
        cache: Path | None,
        alphabet: Sequence[str] | None = None,
    ) -> None:
        """A network with no `alphabet` is new: `start_training` gives it one, and fits its standardisation."""
        self.settings = settings
        self.parts = parts
        self.origins = origins
        self.device = device
        self.cache = cache
        self.scheme = TagScheme(settings.labels)
        self.alphabet = alphabet
        self.module = self._new_tagger(device)

    @classmethod
    def create(cls, settings: BilstmCrfSettings, cache: Path) -> Self:
        device = choose_device(settings.device)
        parts, origins = open_parts(settings, cache, device)
        torch.manual_seed(settings.seed)
        return cls(settings, parts, origins, device, cache)

    @classmethod
    def start_from(cls, settings: BilstmCrfSettings, choice: ModelChoice, config: Config) -> Self:
        saved = cls._open(choice, config, choose_device(settings.device))
        torch.manual_seed(settings.seed)
        network = cls(settings, saved.parts, saved.origins, saved.device, saved.cache, saved.alphabet)
        copy_tagger(saved.module, network.module)
        return network

    @classmethod
    def load(cls, choice: ModelChoice, config: Config) -> Self:
        return cls._open(choice, config, device_for(choice, config.settings.device))

    @classmethod
    def _open(cls, choice: ModelChoice, config: Config, device: torch.device) -> Self:
        folder = choice.path
        settings = config.settings
        alphabet = read_json(folder / ALPHABET_FILE) if settings.characters else []
        loaded = cls(settings, load_parts(folder, config, device), config.origins, device, choice.cache, alphabet)
        loaded.module.load_state_dict(load_file(folder / WEIGHTS_FILE))
        return loaded

    def save(self, folder: Path) -> None:
        weights = {name: value.cpu().clone() for name, value in self.module.state_dict().items()}
        save_file(weights, folder / WEIGHTS_FILE)
        save_parts(self.parts, folder)
        if self.settings.characters:
            write_json(folder / ALPHABET_FILE, self.alphabet)

    def to_flair(self) -> SequenceTagger:
        tagger = self._new_tagger(flair.device)
        tagger.load_state_dict(self.module.state_dict())
        return tagger

    def as_model(self) -> CrfTagger:
        return CrfTagger(self.settings, self)

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        embedded = self._embed(posts)
        scores: dict[int, Floats] = {}
        for batch in batches_by_length(list(map(len, posts))):
            with torch.no_grad():
                emissions, _ = self._emissions([embedded[index] for index in batch])
            for index, padded in zip(batch, emissions.cpu().numpy(), strict=True):
                scores[index] = padded[: len(posts[index])]
        return [scores[index] for index in range(len(posts))]

    def transitions(self) -> Transitions:
        if not self.settings.crf:
            return Transitions.free(len(self.scheme.names))
        return Transitions(*(part.detach().cpu().numpy() for part in fast_tagger.transitions(self.module)))

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Embedded]]:
        words = list(map(self.settings.analyzer().words, posts))
        texts = [[word.text for word in post_words] for post_words in words]
        is_new = self.alphabet is None
        if is_new and self.settings.characters:
            self.alphabet = alphabet_of(texts)
            self.module = self._new_tagger(self.device)
        embedded = self._embed(texts, bf16=bf16, fit=is_new and self.settings.standardize)
        examples = []
        for post, post_words, inputs in zip(posts, words, embedded, strict=True):
            if post_words:
                tags = self.scheme.encode(self.scheme.gold_spans(post, post_words), len(post_words))
                examples.append(Example(len(post_words), inputs, torch.tensor(tags)))
        return examples

    def loss(self, groups: Sequence[Sequence[Example[Embedded]]], batch_posts: int) -> Tensor:
        """Summed over posts, not averaged, as in Flair."""
        losses = []
        for group in groups:
            scores, lengths = self._emissions([example.inputs for example in group])
            tags = pad_sequence([example.labels for example in group], batch_first=True).to(self.device)
            losses.append(fast_tagger.loss(self.module, scores, tags, lengths))
        return torch.stack(losses).sum()

    def _embed(self, posts: Sequence[Sequence[str]], *, bf16: bool = False, fit: bool = False) -> list[Embedded]:
        columns = []
        for embedding in self.module.embeddings.embeddings[: len(self.parts)]:
            part = embedding.features
            options = {} if isinstance(part, WordVectors) else {"cache": self.cache, "bf16": bf16}
            column = part.features(posts, **options)
            if fit:
                embedding.fit(column)
            for index, vectors in enumerate(column):  # in place, so that the corpus is never in memory twice
                column[index] = embedding.standardized(vectors).to(torch.bfloat16 if bf16 else torch.float32)
            columns.append(column)
        return [Embedded(words, tuple(parts)) for words, *parts in zip(posts, *columns, strict=True)]

    def _emissions(self, posts: Sequence[Embedded]) -> tuple[Tensor, Tensor]:
        lengths = [len(post.words) for post in posts]
        widths = [part.width for part in self.parts.values()]
        dtype = torch.bfloat16 if torch.is_autocast_enabled(self.device.type) else torch.float32
        features = torch.zeros(len(posts), max(lengths), sum(widths), dtype=dtype)  # (posts, words, width)
        for row, post in enumerate(posts):
            if post.parts:
                torch.cat(post.parts, dim=1, out=features[row, : lengths[row]])
        features = features.to(self.device)
        if self.settings.characters:
            characters = self.module.embeddings.embeddings[-1]
            vectors = characters.word_vectors([word for post in posts for word in post.words])
            features = torch.cat([features, pad_sequence(vectors.split(lengths), batch_first=True).to(dtype)], dim=2)
        length_tensor = torch.tensor(lengths, device=self.device)
        return fast_tagger.emissions(self.module, features, length_tensor), length_tensor

    def _new_tagger(self, device: torch.device) -> SequenceTagger:
        alphabet = (self.alphabet or []) if self.settings.characters else None
        with flair_device(device):
            return new_tagger(stack(self.parts, alphabet), self.scheme, self.settings).eval()


def new_tagger(embeddings: TokenEmbeddings, scheme: TagScheme, settings: BilstmCrfSettings) -> SequenceTagger:
    tags = Dictionary(add_unk=False)
    for name in scheme.names:
        tags.add_item(name)
    tagger = SequenceTagger(
        embeddings,
        tags,
        label_type_for(scheme.labels),
        tag_format="BIO",
        hidden_size=settings.hidden_size,
        rnn_layers=settings.rnn_layers,
        use_crf=settings.crf,
        reproject_embeddings=settings.reproject,
        dropout=settings.dropout,
        word_dropout=settings.word_dropout,
        locked_dropout=settings.locked_dropout,
    )
    if settings.crf:
        with torch.no_grad():
            if settings.optimizer == "adamw":
                # AdamW moves a weight by about its rate in a step, too little to unlearn Flair's random transitions.
                tagger.crf.transitions[tagger.crf.transitions > IMPOSSIBLE] = 0.0
            for previous, tag in scheme.forbidden_steps():
                sources = [previous, START] if previous == OUTSIDE else [previous]
                tagger.crf.transitions[tag, sources] = IMPOSSIBLE
    return tagger


def copy_tagger(saved: SequenceTagger, tagger: SequenceTagger) -> None:
    """Give `tagger` the saved weights. A tag that only it has keeps its own scores and transitions."""
    old, new = (one.label_dictionary.get_items() for one in (saved, tagger))
    weights = saved.state_dict()
    transitions = weights.pop("crf.transitions", None)
    copy_weights(tagger, weights, {"linear": old}, {"linear": new})
    if transitions is not None and tagger.use_crf:
        sources, targets = map(torch.tensor, shared_rows(old, new))
        tagger.crf.transitions.detach()[targets[:, None], targets] = transitions[sources[:, None], sources]


def open_parts(
    settings: BilstmCrfSettings, cache: Path, device: torch.device
) -> tuple[dict[str, Features], dict[str, Origin]]:
    """The pretrained parts that the settings name, in the order of their settings, and where each came from."""
    parts: dict[str, Features] = {}
    origins = {}
    for key, name in sorted(settings.encoders.items()):
        if name:
            setting = f"encoders.{key}"
            source = locate(name, setting)
            parts[setting] = FrozenEncoder(source, settings.layers, device)
            origins[setting] = Origin(name=source.label, revision=source.revision, stored=source.local)
    for key, name in sorted(settings.flair.items()):
        if name:
            setting = f"flair.{key}"
            model = FrozenLanguageModel.unpickle(name, setting, device)
            parts[setting] = model
            origins[setting] = Origin(name=Path(name).name, revision=model.digest(), stored=True)
    if settings.vectors:
        vectors = open_vectors(settings.vectors, cache)
        parts["vectors"] = vectors
        origins["vectors"] = Origin(name=Path(settings.vectors).name, revision=vectors.digest(), stored=True)
    return parts, origins


def save_parts(parts: Mapping[str, Features], folder: Path) -> None:
    """An encoder from the Hub is not copied: its origin names the revision to fetch."""
    for setting, part in parts.items():
        if isinstance(part, WordVectors):
            part.save(folder)
        elif isinstance(part, FrozenLanguageModel):
            part.save(folder / setting)
        elif part.source.local:
            part.encoder.save(folder / setting)


def load_parts(folder: Path, config: Config, device: torch.device) -> dict[str, Features]:
    parts: dict[str, Features] = {}
    for setting, origin in sorted(config.origins.items()):
        if setting == "vectors":
            parts[setting] = WordVectors.load(folder)
        elif setting.startswith("flair."):
            parts[setting] = FrozenLanguageModel.load(folder / setting, device)
        else:
            name = str((folder / setting).resolve(strict=True)) if origin.stored else origin.name
            advice = f"The tagger was trained on revision {origin.revision} of it, and needs that one."
            source = EncoderSource(name, origin.revision, origin.stored, advice)
            parts[setting] = FrozenEncoder(source, config.settings.layers, device, stored=origin.stored)
    return parts
