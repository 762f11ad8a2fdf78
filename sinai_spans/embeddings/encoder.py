"""A Hugging Face encoder with its tokenizer: windows of sub-words in, hidden states out.

It is found on the Hub or in a folder. A frozen one is a source of word features, which are cached on disk so that
each post is encoded once for all recipes.
"""

import hashlib
import json
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    AutoTokenizer,
)
from transformers.utils import logging as transformers_logging

from sinai_spans.decoding.tagging import batches_by_length
from sinai_spans.embeddings.kernels import speed_up
from sinai_spans.errors import InputError, first_line, missing_package
from sinai_spans.io.files import sha256
from sinai_spans.io.terminal import progress
from sinai_spans.models.config import is_own_folder
from sinai_spans.text.subwords import Layout, Subwords, Window

ENCODER_FOLDER = "encoder"  # in the folder of a fine-tuned model

_TOKENIZING = threading.Lock()  # a transformers tokenizer sets its own options on each call
MAX_SUBWORDS = 512
FORMAT_VERSION = 1
POSTS_PER_COMMIT = 128
Words = Sequence[str]
Layer = TypeVar("Layer")


@dataclass(frozen=True, slots=True)
class EncoderSource:
    """Where an encoder is. The revision is a commit on the Hub, or a hash of a folder's files."""

    name: str
    revision: str
    local: bool
    advice: str = ""

    @property
    def label(self) -> str:
        """The name to record, which for a folder leaves out its path."""
        path = Path(self.name)
        return (path.parent if path.name == ENCODER_FOLDER else path).name if self.local else self.name

    def load(self, kind: Any, **options: Any) -> Any:
        verbosity = transformers_logging.get_verbosity()
        transformers_logging.set_verbosity_error()  # or it warns of each pretraining head that is left unused
        try:
            return kind.from_pretrained(self.name, revision=None if self.local else self.revision, **options)
        except ImportError as error:
            raise missing_package(f"The encoder {self.name}", error) from error
        except (AttributeError, TypeError) as error:  # transformers goes on with None for a file that it cannot get
            cause = "some of its files are missing" + ("" if self.local else " from the cache, and cannot be fetched")
            raise InputError(f"Cannot load the encoder {self.name}: {cause}. {self.advice}") from error
        except Exception as error:  # the Hub client, tokenizers and safetensors share no base class
            raise InputError(f"Cannot load the encoder {self.name}: {first_line(error)}. {self.advice}") from error
        finally:
            transformers_logging.set_verbosity(verbosity)


def locate(name: str, setting: str) -> EncoderSource:
    """Resolve `FOLDER`, `NAME` or `NAME@REVISION`, the value of `setting`."""
    advice = f"Choose another with --set {setting}=NAME_OR_FOLDER."
    folder = Path(name).expanduser()
    if folder.is_dir():
        return _in_folder(folder, advice)
    repository, _, revision = name.partition("@")
    if folder.is_absolute() or name.startswith(".") or repository.count("/") > 1:
        raise InputError(f"There is no encoder folder {name}. {advice}")
    config = EncoderSource(repository, revision or "main", False, advice).load(AutoConfig, trust_remote_code=False)
    return EncoderSource(repository, config._commit_hash or revision or "main", False, advice)


def _in_folder(folder: Path, advice: str) -> EncoderSource:
    """One of our own model folders stands for the encoder that was fine-tuned in it."""
    if is_own_folder(folder):
        if not (folder / ENCODER_FOLDER).is_dir():
            raise InputError(f"{folder} is a sinai-spans model with no fine-tuned encoder in torch's form. {advice}")
        folder /= ENCODER_FOLDER
    hashes = [sha256(file) for file in sorted(folder.iterdir()) if file.is_file()]
    return EncoderSource(str(folder.resolve()), hashlib.sha256("".join(hashes).encode()).hexdigest(), True, advice)


class Encoder(torch.nn.Module):
    def __init__(
        self, source: EncoderSource, max_subwords: int, *, stored: bool = False, eager: bool = False, kind: Any = None
    ) -> None:
        """`stored` is for an encoder inside a model folder, whose weights must be safetensors.

        `eager` is for training. With dropout, torch's fused attention falls back to fp32 on a CPU, and on CUDA its
        backward pass is not deterministic. `kind` is a class of transformers' to load, in place of the bare encoder.
        """
        super().__init__()
        config = source.load(AutoConfig, trust_remote_code=False)
        options: dict[str, Any] = {"use_safetensors": True} if stored else {}
        if eager:
            options["attn_implementation"] = "eager"
        if kind is None:
            kind = AutoModelForTextEncoding if type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING else AutoModel
            if config.model_type in {"bert", "roberta", "xlm-roberta", "mpnet"}:
                options["add_pooling_layer"] = False
        self.transformer = source.load(kind, trust_remote_code=False, dtype=torch.float32, **options)
        speed_up(self.transformer)
        self.tokenizer = source.load(AutoTokenizer, trust_remote_code=False)
        positions = getattr(config, "max_position_embeddings", -1)  # XLNet and T5 have no limit
        limit = min(max_subwords, positions - 2) if positions > 0 else max_subwords
        layout, self.suffix_types = probe_layout(self.tokenizer, limit)
        self.subwords = Subwords(layout, partial(_encode, self.tokenizer))
        self.width: int = config.hidden_size
        # Padding on the left would shift an encoder's absolute positions. XLNet's are relative.
        self._is_xlnet = config.model_type == "xlnet"

    def forward(self, windows: Sequence[Window], layers: str = "last") -> Tensor:
        """Hidden states of the windows, end to end and free of padding: (sub-words, width)."""
        ids, real = self.padded(windows)
        return self.states(ids, real, layers)[real]

    def layer_states(self, windows: Sequence[Window], layers: Sequence[int]) -> list[Tensor]:
        """As `forward`, after each of these numbers of layers."""
        ids, real = self.padded(windows)
        every_layer = self.run(ids, real, output_hidden_states=True).hidden_states
        return [every_layer[layer][real] for layer in layers]

    def padded(self, windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
        """The windows' ids as (windows, longest), and whether each is real and not padding."""
        lengths = torch.tensor([len(window.ids) for window in windows])
        real = torch.arange(int(lengths.max())) < lengths[:, None]
        if self._is_xlnet:
            real = real.flip(1)
        ids = torch.full(real.shape, self.tokenizer.pad_token_id or 0)
        ids[real] = torch.tensor([id_ for window in windows for id_ in window.ids])
        return ids.to(self.transformer.device), real.to(self.transformer.device)

    def run(self, ids: Tensor, real: Tensor, **options: Any) -> Any:
        """All that the transformer gives. XLNet's special tokens come last, and have token types of their own."""
        if self._is_xlnet:
            suffix = ids.new_tensor(self.suffix_types).expand(ids.shape[0], -1)
            options["token_type_ids"] = torch.cat([torch.zeros_like(ids[:, len(self.suffix_types) :]), suffix], 1)
        return self.transformer(input_ids=ids, attention_mask=real.long(), **options)

    def states(self, ids: Tensor, real: Tensor, layers: str) -> Tensor:
        """The mean of the chosen layers' states, as (windows, longest, width)."""
        if layers == "last":
            return cast(Tensor, self.run(ids, real).last_hidden_state)
        every_layer = self.run(ids, real, output_hidden_states=True).hidden_states
        return torch.stack(chosen_layers(every_layer, layers)).mean(0)

    @torch.no_grad()
    def word_states(self, posts: Sequence[Sequence[str]], layers: str = "last") -> list[Tensor]:
        """The state of each word's first sub-word, however long the post: (words, width) for each post."""
        windows = [window for words in posts for window in self.subwords.windows(words)]
        states = torch.empty(sum(map(len, posts)), self.width, device=self.transformer.device)
        by_window = states.split([len(window.positions) for window in windows])
        for batch in batches_by_length([len(window.ids) for window in windows], least_fill=0.9):
            together = [windows[index] for index in batch]
            found = self(together, layers)[first_subwords(together)]
            for index, part in zip(batch, found.split([len(window.positions) for window in together]), strict=True):
                by_window[index].copy_(part)
        return list(states.split([len(words) for words in posts]))

    def use_tokenizer(self, tokenizer: Any) -> None:
        """Replace the tokenizer by one with the same special tokens at the same places."""
        self.tokenizer = tokenizer
        layout = replace(self.subwords.layout, control=sorted(tokenizer.all_special_ids))
        self.subwords = Subwords(layout, partial(_encode, tokenizer))

    def skip_bare_spaces(self) -> None:
        """Word by word, SentencePiece puts a sub-word for the space before each sign and Chinese character."""
        layout = replace(self.subwords.layout, bare_space=self.tokenizer.get_vocab().get("\u2581"))
        self.subwords = Subwords(layout, partial(_encode, self.tokenizer))

    @property
    def stack(self) -> torch.nn.ModuleList:
        return next(module for module in self.transformer.modules() if isinstance(module, torch.nn.ModuleList))

    def shorten(self, depth: int) -> None:
        if depth > len(self.stack):
            raise InputError(f"The encoder has {len(self.stack)} layers, so depth cannot be more than that.")
        del self.stack[depth:]
        self.transformer.config.num_hidden_layers = depth

    def freeze(self, layers: int) -> None:
        """Leave the embeddings and the lowest `layers` layers out of training, which spares their backward pass."""
        if layers >= len(self.stack):
            raise InputError(f"The encoder has {len(self.stack)} layers, so frozen_layers must be less than that.")
        embeddings = getattr(self.transformer, "embeddings", self.transformer.get_input_embeddings())
        for module in (embeddings, *self.stack[:layers]):
            module.requires_grad_(False)

    def save(self, folder: Path) -> None:
        self.transformer.save_pretrained(folder, safe_serialization=True)
        self.tokenizer.save_pretrained(folder)


def probe_layout(tokenizer: Any, limit: int) -> tuple[Layout, list[int]]:
    """The tokenizer's layout, and the token types of its suffix."""
    probe = tokenizer("a", return_special_tokens_mask=True, return_token_type_ids=True)
    special = probe["special_tokens_mask"]
    ids = probe["input_ids"]
    start = special.index(0)
    stop = len(ids) - special[::-1].index(0)
    layout = Layout(ids[:start], ids[stop:], sorted(tokenizer.all_special_ids), tokenizer.unk_token_id or 0, limit)
    return layout, probe["token_type_ids"][stop:]


def _encode(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    with _TOKENIZING:
        encoded = tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)
    return list(encoded["input_ids"])


def first_subwords(windows: Sequence[Window]) -> list[int]:
    """The rows of `Encoder.forward`'s result that stand for words."""
    rows: list[int] = []
    start = 0
    for window in windows:
        rows += [start + position for position in window.positions]
        start += len(window.ids)
    return rows


def chosen_layers(every_layer: Sequence[Layer], layers: str) -> list[Layer]:
    """Of the embeddings and each layer above them: the `last`, all for their `mean`, or numbers such as `-1,-2`."""
    if layers == "mean":
        return list(every_layer)
    return [every_layer[int(index)] for index in layers.replace("last", "-1").split(",")]


class CachedFeatures(ABC):
    """Frozen features of words, which are slow enough to be worth keeping on disk."""

    width: int

    @abstractmethod
    def encode(self, posts: Sequence[Words], *, bf16: bool) -> list[Tensor]:
        """(words, width) on the CPU for each post."""

    @abstractmethod
    def identity(self) -> dict[str, object]:
        """Everything but the words that the features depend on."""

    def features(self, posts: Sequence[Words], cache: Path | None = None, *, bf16: bool = False) -> list[Tensor]:
        """As `encode`. With a `cache` folder, only the posts that it lacks are encoded."""
        if cache is None:
            return self.encode(posts, bf16=bf16)
        path = cache / "features" / f"{_digest([FORMAT_VERSION, self.identity(), bf16])[:32]}.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=600)) as database:
                return self._through(database, posts, bf16=bf16)
        except sqlite3.Error as error:
            raise InputError(f"Cannot use the feature cache {path}: {error}. It is safe to delete.") from error

    def _through(self, database: sqlite3.Connection, posts: Sequence[Words], *, bf16: bool) -> list[Tensor]:
        dtype = np.dtype("<f2" if bf16 else "<f4")
        keys = [_digest(list(words)) for words in posts]
        database.execute("CREATE TABLE IF NOT EXISTS features (words TEXT PRIMARY KEY, data BLOB NOT NULL)")
        known = {key for (key,) in database.execute("SELECT words FROM features")}
        missing = {key: words for key, words in zip(keys, posts, strict=True) if key not in known}
        queue = sorted(missing, key=lambda key: len(missing[key]))
        with progress("Encoding words", sum(map(len, missing.values()))) as advance:
            for start in range(0, len(queue), POSTS_PER_COMMIT):
                chunk = queue[start : start + POSTS_PER_COMMIT]
                features = self.encode([missing[key] for key in chunk], bf16=bf16)
                blobs = [part.numpy().astype(dtype).tobytes() for part in features]
                with database:
                    database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", zip(chunk, blobs, strict=True))
                advance(sum(map(len, features)))
        rows = (database.execute("SELECT data FROM features WHERE words = ?", [key]).fetchone() for key in keys)
        return [torch.from_numpy(np.frombuffer(data, dtype).reshape(-1, self.width).copy()) for (data,) in rows]


class FrozenEncoder(CachedFeatures):
    """Not a torch module, so that no tagger's `train()` turns its dropout on and no checkpoint holds its weights."""

    def __init__(self, source: EncoderSource, layers: str, device: torch.device, *, stored: bool = False) -> None:
        self.source = source
        self.layers = layers
        self.device = device
        self.stored = stored
        self.width = source.load(AutoConfig, trust_remote_code=False).hidden_size

    @cached_property
    def encoder(self) -> Encoder:
        """Loaded on first use: with every post in the cache, it never is."""
        return Encoder(self.source, MAX_SUBWORDS, stored=self.stored).to(self.device).eval()

    def encode(self, posts: Sequence[Words], *, bf16: bool) -> list[Tensor]:
        encoder = self.encoder
        with torch.autocast(self.device.type, torch.bfloat16, enabled=bf16):
            return [states.cpu() for states in encoder.word_states(posts, self.layers)]

    def identity(self) -> dict[str, object]:
        name = None if self.source.local else self.source.name
        return {"name": name, "revision": self.source.revision, "layers": self.layers}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
