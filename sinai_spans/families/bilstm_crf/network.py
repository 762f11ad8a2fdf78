"""The SINAI system: Flair's BiLSTM-CRF over stacked embeddings.

Flair's `SequenceTagger` holds the weights. The arithmetic here is the same as its own, without its packed sequences
and Python loops. Each frozen part of the stack is kept under the setting that names it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sinai_spans.corpus.objects import label_type_for
from sinai_spans.decoding.crf import Transitions
from sinai_spans.decoding.raters import Floats
from sinai_spans.decoding.tagging import batches_by_length
from sinai_spans.embeddings import kernels
from sinai_spans.embeddings.encoder import EncoderSource, FrozenEncoder, locate
from sinai_spans.embeddings.kernels import START, bilstm, crf_loss, dropout, forbid_steps, split_transitions
from sinai_spans.embeddings.stack import (
    PICKLE_FILE,
    Features,
    FrozenLanguageModel,
    PickledEmbeddings,
    alphabet_of,
    stack,
)
from sinai_spans.embeddings.vectors import WordVectors, open_vectors
from sinai_spans.errors import InputError
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.families.tagger import FlatTagger
from sinai_spans.io.files import read_json, write_json
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Origin
from sinai_spans.networks.base import Example, choose_device, copy_weights, device_for
from sinai_spans.quiet_flair import SequenceTagger, TokenEmbeddings, flair_device, to_dictionary
from sinai_spans.spans import Post
from sinai_spans.text.subwords import ALPHABET_FILE
from sinai_spans.text.tags import TagScheme

WEIGHTS_FILE = "model.safetensors"
Part = tuple[Features, Origin]


class Embedded(NamedTuple):
    """A post's words, and their features from each frozen part of the stack: (words, that part's width)."""

    words: Sequence[str]
    parts: tuple[Tensor, ...]


class BilstmCrfNetwork:
    """Scores the tags of each word: `_embed` stacks its features, and `_emissions` runs the BiLSTM over them."""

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
        self.scheme = TagScheme(settings.labels, settings.tag_format)
        self.alphabet = alphabet
        self.module = self._new_tagger(device)

    @classmethod
    def create(cls, settings: BilstmCrfSettings, cache: Path, given: Sequence[Part] = ()) -> Self:
        """A new network. `given` holds the parts that the setting `embeddings` lists."""
        device = choose_device(settings.device)
        opened = open_parts(settings, cache, device, given)
        parts = {setting: part for setting, (part, _) in opened.items()}
        origins = {setting: origin for setting, (_, origin) in opened.items()}
        torch.manual_seed(settings.seed)
        return cls(settings, parts, origins, device, cache)

    @classmethod
    def start_from(cls, settings: BilstmCrfSettings, choice: ModelChoice, config: Config) -> Self:
        saved = cls.load(replace(choice, device=settings.device), config)
        torch.manual_seed(settings.seed)
        network = cls(settings, saved.parts, saved.origins, saved.device, saved.cache, saved.alphabet)
        copy_tagger(saved.module.state_dict(), saved.module.label_dictionary.get_items(), network.module)
        return network

    @classmethod
    def load(cls, choice: ModelChoice, config: Config) -> Self:
        settings = config.settings
        device = device_for(choice, settings.device)
        alphabet = read_json(choice.path / ALPHABET_FILE) if settings.characters else []
        loaded = cls(settings, load_parts(choice, config, device), config.origins, device, choice.cache, alphabet)
        loaded.module.load_state_dict(load_file(choice.path / WEIGHTS_FILE))
        return loaded

    def save(self, folder: Path) -> None:
        weights = {name: value.cpu().clone() for name, value in self.module.state_dict().items()}
        save_file(weights, folder / WEIGHTS_FILE)
        for setting, part in self.parts.items():
            if not isinstance(part, FrozenEncoder):
                part.save(folder if setting == "vectors" else folder / setting)
            elif part.source.local:  # for one from the Hub, its origin names the revision to fetch
                part.encoder.save(folder / setting)
        if self.settings.characters:
            write_json(folder / ALPHABET_FILE, self.alphabet)

    def as_model(self) -> FlatTagger:
        return FlatTagger.of(self.settings, self, self.transitions())

    def standardisation(self) -> tuple[Tensor, Tensor]:
        """The centre and the scale of each feature. The characters' vectors are trained, and so have none."""
        frozen = self.module.embeddings.embeddings[: len(self.parts)]
        trained = self.module.embeddings.embedding_length - sum(part.embedding_length for part in frozen)
        centre = torch.cat([*(part.centre.cpu() for part in frozen), torch.zeros(trained)])
        scale = torch.cat([*(part.scale.cpu() for part in frozen), torch.ones(trained)])
        return centre, scale

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        embedded = self._embed(posts)
        scores: dict[int, Floats] = {}
        for batch in batches_by_length(list(map(len, posts))):
            with torch.no_grad():
                batch_scores, _ = self._emissions([embedded[index] for index in batch])
            for index, padded in zip(batch, batch_scores.cpu().numpy(), strict=True):
                scores[index] = padded[: len(posts[index])]
        return [scores[index] for index in range(len(posts))]

    def transitions(self) -> Transitions | None:
        return kernels.read_transitions(self.module.crf.transitions) if self.settings.crf else None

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
            if self.settings.crf:
                losses.append(crf_loss(scores, tags, lengths, *split_transitions(self.module.crf.transitions)))
            else:
                real = torch.arange(tags.shape[1], device=self.device) < lengths[:, None]
                losses.append(torch.nn.functional.cross_entropy(scores[real], tags[real], reduction="sum"))
        return torch.stack(losses).sum()

    def _embed(self, posts: Sequence[Sequence[str]], *, bf16: bool = False, fit: bool = False) -> list[Embedded]:
        columns = []
        for embedding in self.module.embeddings.embeddings[: len(self.parts)]:
            part = embedding.features
            is_table = isinstance(part, WordVectors)
            column = part.features(posts) if is_table else part.features(posts, self.cache, bf16=bf16)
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
        sizes = torch.tensor(lengths, device=self.device)
        return emissions(self.module, features, sizes), sizes

    def _new_tagger(self, device: torch.device) -> SequenceTagger:
        alphabet = (self.alphabet or []) if self.settings.characters else None
        with flair_device(device):
            return new_tagger(stack(self.parts, alphabet), self.scheme, self.settings).eval()


def emissions(tagger: SequenceTagger, features: Tensor, lengths: Tensor) -> Tensor:
    """Scores (posts, words, tags) for features (posts, words, width), padded on the right."""
    features = _drop(tagger, features, tagger.use_word_dropout)
    if tagger.reproject_embeddings:
        features = tagger.embedding2nn(features)
    states = _drop(tagger, bilstm(tagger.rnn, features, lengths) if tagger.use_rnn else features, 0.0)
    with torch.autocast(states.device.type, enabled=False):
        scores: Tensor = tagger.linear(states.float())
    return scores[..., :START] if tagger.use_crf else scores


def _drop(tagger: SequenceTagger, values: Tensor, word_rate: float) -> Tensor:
    if not tagger.training:
        return values
    posts, words, width = values.shape
    values = dropout(values, tagger.use_dropout)
    if word_rate:
        values = values * values.new_empty(posts, words, 1).bernoulli_(1 - word_rate)  # Flair does not rescale this
    return values * dropout(values.new_ones(posts, 1, width), tagger.use_locked_dropout)


def new_tagger(embeddings: TokenEmbeddings, scheme: TagScheme, settings: BilstmCrfSettings) -> SequenceTagger:
    tagger = SequenceTagger(
        embeddings,
        to_dictionary(scheme.names),
        label_type_for(scheme.labels),
        tag_format=settings.tag_format,
        use_rnn=settings.rnn_layers > 0,
        hidden_size=settings.hidden_size,
        rnn_layers=settings.rnn_layers,
        use_crf=settings.crf,
        reproject_embeddings=settings.reproject,
        dropout=settings.dropout,
        word_dropout=settings.word_dropout,
        locked_dropout=settings.locked_dropout,
    )
    if settings.crf:
        transitions = tagger.crf.transitions.detach()
        if settings.optimizer == "adamw":
            # AdamW moves a weight by about its rate in a step, too little to unlearn Flair's random transitions.
            transitions.zero_()
        forbid_steps(transitions, scheme)
    return tagger


def copy_tagger(weights: Mapping[str, Tensor], tags: Sequence[str], tagger: SequenceTagger) -> None:
    """Give `tagger` the weights of one that has these `tags`. A tag that only it has keeps its own scores."""
    own_tags = tagger.label_dictionary.get_items()
    copy_weights(tagger, weights, {"linear": tags, "crf": tags}, {"linear": own_tags, "crf": own_tags})


def embeddings_setting(given: Sequence[Part]) -> dict[str, str]:
    """The setting `embeddings` for these parts: the kind of each, under its place in the stack."""
    kinds = {WordVectors: "vectors", FrozenLanguageModel: "language-model", PickledEmbeddings: "pickle"}
    return {
        f"{place:02}": part.layers if isinstance(part, FrozenEncoder) else kinds[type(part)]
        for place, (part, _) in enumerate(given)
    }


def open_parts(
    settings: BilstmCrfSettings, cache: Path, device: torch.device, given: Sequence[Part]
) -> dict[str, Part]:
    """The pretrained parts that the settings name, in the order of their settings, and where each came from."""
    if settings.embeddings != embeddings_setting(given):
        raise InputError("This run stacks Flair's embeddings. Give them as `embeddings` to `sinai_spans.train`.")
    parts = {f"embeddings.{key}": part for key, part in zip(settings.embeddings, given, strict=True)}
    for key, name in sorted(settings.encoders.items()):
        if name:
            source = locate(name, f"encoders.{key}")
            origin = Origin(name=source.label, revision=source.revision, stored=source.local)
            parts[f"encoders.{key}"] = FrozenEncoder(source, settings.layers, device), origin
    for key, name in sorted(settings.flair.items()):
        if name:
            model = FrozenLanguageModel.unpickle(name, f"flair.{key}", device)
            parts[f"flair.{key}"] = model, Origin(name=Path(name).name, revision=model.digest(), stored=True)
    if settings.vectors:
        vectors = open_vectors(settings.vectors, cache)
        parts["vectors"] = vectors, Origin(name=Path(settings.vectors).name, revision=vectors.digest(), stored=True)
    return parts


def load_parts(choice: ModelChoice, config: Config, device: torch.device) -> dict[str, Features]:
    settings = config.settings
    parts: dict[str, Features] = {}
    for setting, origin in sorted(config.origins.items()):
        table, _, key = setting.partition(".")
        kinds = {"vectors": "vectors", "flair": "language-model", "encoders": settings.layers}
        kind = settings.embeddings[key] if table == "embeddings" else kinds[table]
        folder = choice.path if setting == "vectors" else choice.path / setting
        if kind == "vectors":
            parts[setting] = WordVectors.load(folder)
        elif kind == "language-model":
            parts[setting] = FrozenLanguageModel.load(folder, device)
        elif kind == "pickle":
            choice.require_trust(f"{choice.name} holds Flair's {origin.name}, which is a pickle")
            parts[setting] = PickledEmbeddings.load(folder / PICKLE_FILE, device)
        else:
            name = str(folder.resolve(strict=True)) if origin.stored else origin.name
            advice = f"The tagger was trained on revision {origin.revision} of it, and needs that one."
            source = EncoderSource(name, origin.revision, origin.stored, advice)
            parts[setting] = FrozenEncoder(source, kind, device, stored=origin.stored)
    return parts
