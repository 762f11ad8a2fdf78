"""A Hugging Face encoder with its tokenizer: windows of sub-words in, hidden states out."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    AutoTokenizer,
)

from sinai_spans.embeddings.source import Source
from sinai_spans.errors import InputError
from sinai_spans.layers.linear import speed_up_linear
from sinai_spans.text.subwords import Layout, Subwords, Window

BATCH_SUBWORDS = 2048
_TOKENIZING = threading.Lock()  # a transformers tokenizer sets its own options on each call


class Encoder(torch.nn.Module):
    def __init__(
        self, source: Source, max_subwords: int, *, stored: bool = False, eager: bool = False, kind: Any = None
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
        layout, self.suffix_types = _probe(self.tokenizer, limit)
        self.subwords = Subwords(layout, partial(_encode, self.tokenizer))
        self.width: int = config.hidden_size
        # Padding on the left would shift an encoder's absolute positions; XLNet's are relative.
        self._pads_left = config.model_type == "xlnet" and self.tokenizer.padding_side == "left"

    def forward(self, windows: Sequence[Window], *, mean_of_layers: bool = False) -> Tensor:
        """Hidden states of the windows, end to end and free of padding: (sub-words, width)."""
        output, real = self._run(windows, every_layer=mean_of_layers)
        states: Tensor = torch.stack(output.hidden_states).mean(0) if mean_of_layers else output.last_hidden_state
        return states[real]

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

    def word_states(self, posts: Sequence[Sequence[str]], *, mean_of_layers: bool = False) -> list[Tensor]:
        """The state of each word's first sub-word, however long the post: (words, width) for each post."""
        windows = [(index, window) for index, words in enumerate(posts) for window in self.subwords.windows(words)]
        windows.sort(key=lambda pair: -len(pair[1].ids))
        states = [torch.empty(len(words), self.width, device=self.transformer.device) for words in posts]
        for batch in _batches(windows):
            batch_windows = [window for _, window in batch]
            found = self(batch_windows, mean_of_layers=mean_of_layers)[first_subwords(batch_windows)]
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


def _probe(tokenizer: Any, limit: int) -> tuple[Layout, list[int]]:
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


def _batches(longest_first: list[tuple[int, Window]]) -> Iterator[list[tuple[int, Window]]]:
    start = 0
    while start < len(longest_first):
        longest = len(longest_first[start][1].ids)
        batch = longest_first[start : start + max(1, BATCH_SUBWORDS // longest)]
        batch = [pair for pair in batch if len(pair[1].ids) >= 0.75 * longest]
        yield batch
        start += len(batch)
