"""A Hugging Face encoder with its tokenizer: windows of sub-words in, hidden states out.

It is found on the Hub or in a folder. A frozen one is a source of word features, which are cached on disk so that
each post is encoded once for all recipes.
"""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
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
from sinai_spans.embeddings.kernels import speed_up_linear
from sinai_spans.errors import InputError, first_line, missing_package
from sinai_spans.io.files import sha256
from sinai_spans.io.terminal import progress
from sinai_spans.models.config import is_own_folder
from sinai_spans.text.subwords import Layout, Subwords, Window

ENCODER_FOLDER = "encoder"  # in the folder of a fine-tuned model

BATCH_SUBWORDS = 2048
LEAST_FILL = 0.75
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
        try:
            with _quiet_transformers():
                return kind.from_pretrained(self.name, revision=None if self.local else self.revision, **options)
        except ImportError as error:
            raise missing_package(f"The encoder {self.name}", error) from error
        except (AttributeError, TypeError) as error:  # transformers goes on with None for a file that it cannot get
            cause = "some of its files are missing" + ("" if self.local else " from the cache, and cannot be fetched")
            raise InputError(f"Cannot load the encoder {self.name}: {cause}. {self.advice}") from error
        except Exception as error:  # the Hub client, tokenizers and safetensors share no base class
            raise InputError(f"Cannot load the encoder {self.name}: {first_line(error)}. {self.advice}") from error


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """It warns of each pretraining head that an encoder leaves unused, which here is always meant."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity(transformers_logging.ERROR)
    try:
        yield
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
        speed_up_linear(self.transformer)
        self.tokenizer = source.load(AutoTokenizer, trust_remote_code=False)
        positions = getattr(config, "max_position_embeddings", -1)  # XLNet and T5 have no limit
        limit = min(max_subwords, positions - 2) if positions > 0 else max_subwords
        layout, self.suffix_types = probe_layout(self.tokenizer, limit)
        self.subwords = Subwords(layout, partial(_encode, self.tokenizer))
        self.width: int = config.hidden_size
        # Padding on the left would shift an encoder's absolute positions; XLNet's are relative.
        self._pads_left = config.model_type == "xlnet" and self.tokenizer.padding_side == "left"

    def forward(self, windows: Sequence[Window], layers: str = "last") -> Tensor:
        """Hidden states of the windows, end to end and free of padding: (sub-words, width)."""
        output, real = self._run(windows, every_layer=layers != "last")
        return mean_of_layers(output, layers)[real]

    def layer_states(self, windows: Sequence[Window], layers: Sequence[int]) -> list[Tensor]:
        """As `forward`, after each of these numbers of layers."""
        output, real = self._run(windows, every_layer=True)
        return [output.hidden_states[layer][real] for layer in layers]

    def _run(self, windows: Sequence[Window], *, every_layer: bool) -> tuple[Any, Tensor]:
        lengths = torch.tensor([len(window.ids) for window in windows])
        real = torch.arange(int(lengths.max())) < lengths[:, None]  # (windows, longest)
        if self._pads_left:
            real = real.flip(1)
        ids = torch.full(real.shape, self.tokenizer.pad_token_id or 0)
        ids[real] = torch.tensor([id_ for window in windows for id_ in window.ids])
        inputs = {"input_ids": ids, "attention_mask": real.long()}
        suffix = self.suffix_types
        if any(suffix):
            types = [type_ for window in windows for type_ in [0] * (len(window.ids) - len(suffix)) + suffix]
            inputs["token_type_ids"] = torch.zeros_like(ids).masked_scatter(real, torch.tensor(types))
        device = self.transformer.device
        output = self.transformer(
            **{name: value.to(device) for name, value in inputs.items()}, output_hidden_states=every_layer
        )
        return output, real.to(device)

    def word_states(self, posts: Sequence[Sequence[str]], layers: str = "last") -> list[Tensor]:
        """The state of each word's first sub-word, however long the post: (words, width) for each post."""
        windows = [(index, window) for index, words in enumerate(posts) for window in self.subwords.windows(words)]
        states = [torch.empty(len(words), self.width, device=self.transformer.device) for words in posts]
        for indexes in batches_by_length([len(window.ids) for _, window in windows], BATCH_SUBWORDS, LEAST_FILL):
            batch = [windows[index] for index in indexes]
            batch_windows = [window for _, window in batch]
            found = self(batch_windows, layers)[first_subwords(batch_windows)]
            parts = found.split([len(window.positions) for window in batch_windows])
            for (index, window), part in zip(batch, parts, strict=True):
                states[index][window.first_word : window.first_word + len(part)] = part
        return states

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


def mean_of_layers(output: Any, layers: str) -> Tensor:
    """The mean of the chosen layers' states, from what a transformer gives."""
    if layers == "last":
        return cast(Tensor, output.last_hidden_state)
    return torch.stack(chosen_layers(output.hidden_states, layers)).mean(0)


class FrozenEncoder:
    """Not a torch module, so that no tagger's `train()` turns its dropout on and no checkpoint holds its weights."""

    def __init__(self, source: EncoderSource, layers: str, device: torch.device, *, stored: bool = False) -> None:
        self.source = source
        self.layers = layers
        self.device = device
        self.stored = stored
        self.width: int = source.load(AutoConfig, trust_remote_code=False).hidden_size

    @cached_property
    def encoder(self) -> Encoder:
        """Loaded on first use: with every post in the cache, it never is."""
        return Encoder(self.source, MAX_SUBWORDS, stored=self.stored).to(self.device).eval()

    def features(
        self, posts: Sequence[Sequence[str]], *, cache: Path | None = None, bf16: bool = False
    ) -> list[Tensor]:
        """(words, width) on the CPU for each post."""

        def encode(posts: Sequence[Sequence[str]]) -> list[Tensor]:
            encoder = self.encoder
            with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=bf16):
                return [states.cpu() for states in encoder.word_states(posts, self.layers)]

        if cache is None:
            return encode(posts)
        identity: dict[str, object] = {
            "name": None if self.source.local else self.source.name,
            "revision": self.source.revision,
            "layers": self.layers,
        }
        return cached_features(cache, identity, posts, encode, width=self.width, half=bf16)


def cached_features(
    folder: Path,
    encoder: dict[str, object],
    posts: Sequence[Words],
    encode: Callable[[Sequence[Words]], list[Tensor]],
    *,
    width: int,
    half: bool,
) -> list[Tensor]:
    """Features for each post. `encoder` holds everything but the words that they depend on."""
    path = folder / "features" / f"{_digest([FORMAT_VERSION, encoder, half])[:32]}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    dtype = np.dtype("<f2" if half else "<f4")
    keys = [_digest(list(words)) for words in posts]
    try:
        with closing(sqlite3.connect(path, timeout=600)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS features (words TEXT PRIMARY KEY, data BLOB NOT NULL)")
            known = {key for (key,) in database.execute("SELECT words FROM features")}
            missing = {key: words for key, words in zip(keys, posts, strict=True) if key not in known}
            queue = sorted(missing, key=lambda key: len(missing[key]))
            with progress("Encoding words", sum(map(len, missing.values()))) as advance:
                for start in range(0, len(queue), POSTS_PER_COMMIT):
                    chunk = queue[start : start + POSTS_PER_COMMIT]
                    features = encode([missing[key] for key in chunk])
                    blobs = [part.numpy().astype(dtype).tobytes() for part in features]
                    with database:
                        database.executemany(
                            "INSERT OR IGNORE INTO features VALUES (?, ?)", zip(chunk, blobs, strict=True)
                        )
                    advance(sum(map(len, features)))
            rows = (database.execute("SELECT data FROM features WHERE words = ?", [key]).fetchone() for key in keys)
            return [torch.from_numpy(np.frombuffer(data, dtype).reshape(-1, width).copy()) for (data,) in rows]
    except sqlite3.Error as error:
        raise InputError(f"Cannot use the feature cache {path}: {error}. It is safe to delete.") from error


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
