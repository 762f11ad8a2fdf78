"""Making a moderator small and quick: a smaller vocabulary and narrower feed-forward blocks."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import regex
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import PreTrainedTokenizerFast

from sinai_spans.embeddings.encoder import Encoder
from sinai_spans.errors import InputError
from sinai_spans.text.subwords import Window

SPECIAL_TOKENS = ("cls_token", "sep_token", "pad_token", "unk_token")
# The `unicode` splitter cuts these scripts into single characters, so their longer sub-words would never be used.
_UNSPACED_RUN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]{2}|\p{Thai}{4}")

RIDGE = 1e-3  # of the mean variance
PRUNING_ROUNDS = 24


def shrink_vocabulary(
    encoder: Encoder, size: int, words: Iterable[str], scripts: Sequence[str], *, lowercase: bool
) -> None:
    """Keep single characters, the sub-words of `words` and of whole `scripts`, and then the commonest, up to `size`."""
    stored = json.loads(encoder.tokenizer.backend_tokenizer.to_str())
    if stored["model"]["type"] != "Unigram":
        raise InputError("Only a SentencePiece vocabulary can be shrunk. Use --set vocabulary=0 with this encoder.")
    pieces: list[tuple[str, float]] = stored["model"]["vocab"]
    special = {name: getattr(encoder.tokenizer, name) for name in SPECIAL_TOKENS}
    # Everything up to the last special token stays in place, as the tokenizer refers to those by number.
    fixed = 1 + max(encoder.tokenizer.convert_tokens_to_ids(list(special.values())))
    used = {id_ for ids in encoder.subwords.pieces(sorted(set(words))) for id_ in ids}
    in_scripts = regex.compile("|".join(rf"\p{{{script}}}" for script in scripts) or "(?!)")

    def rank(id_: int) -> tuple[bool, bool, float]:
        text, log_probability = pieces[id_]
        usable = not _UNSPACED_RUN.search(text) and not (lowercase and text != text.lower())
        return usable, id_ in used or len(text) == 1 or bool(in_scripts.search(text)), log_probability

    added = {token["id"] for token in stored["added_tokens"]}
    others = sorted((id_ for id_ in range(fixed, len(pieces)) if id_ not in added), key=rank, reverse=True)
    kept = [*range(fixed), *sorted(others[: size - fixed])]
    stored["model"]["vocab"] = [(pieces[id_][0], round(pieces[id_][1], 3)) for id_ in kept]
    stored["added_tokens"] = [token for token in stored["added_tokens"] if token["id"] < fixed]
    encoder.use_tokenizer(PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(json.dumps(stored)), **special))
    table = encoder.transformer.get_input_embeddings()
    table.weight = torch.nn.Parameter(table.weight.detach()[kept], table.weight.requires_grad)
    table.num_embeddings = encoder.transformer.config.vocab_size = len(kept)


@torch.no_grad()
def prune_feed_forward(encoder: Encoder, width: int, windows: Sequence[Window]) -> None:
    """Keep `width` units in each layer, and refit their weights to give what all the units gave on `windows`."""
    if not all(hasattr(layer, "intermediate") for layer in encoder.stack):
        raise InputError("Only an encoder of BERT's design can be pruned. Use --set feed_forward=0 with this one.")
    activations: list[list[Tensor]] = [[] for _ in encoder.stack]
    layers: list[Any] = list(encoder.stack)
    hooks = [
        layer.intermediate.register_forward_hook(lambda _, __, output, kept=kept: kept.append(output[0]))
        for layer, kept in zip(layers, activations, strict=True)
    ]
    for window in windows:
        encoder([window])
    for hook in hooks:
        hook.remove()
    if width < encoder.transformer.config.intermediate_size:
        for layer, kept in zip(encoder.stack, activations, strict=True):
            _prune_layer(layer, width, torch.cat(kept))
        encoder.transformer.config.intermediate_size = width


def _prune_layer(layer: Any, width: int, activations: Tensor) -> None:
    """Optimal Brain Surgeon: drop the units whose loss costs least once the others have made up for them."""
    widening = layer.intermediate.dense
    narrowing = layer.output.dense
    means = activations.mean(0).double()
    covariance = torch.cov(activations.T).double()
    covariance += RIDGE * covariance.diagonal().mean() * torch.eye(len(covariance), device=covariance.device)
    target = narrowing.weight.double() @ covariance  # (outputs, units)

    kept = torch.arange(len(covariance), device=covariance.device)
    dropped_at_once = max(1, (len(kept) - width) // PRUNING_ROUNDS)
    while True:
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(covariance[kept][:, kept]))
        weight = target[:, kept] @ inverse
        if len(kept) == width:
            break
        costs = weight.square().sum(0) / inverse.diagonal()
        kept = kept[costs.topk(max(width, len(kept) - dropped_at_once)).indices]

    bias = narrowing.bias + narrowing.weight.double() @ means - weight @ means[kept]
    _set_weights(narrowing, weight.float(), bias.float())
    _set_weights(widening, widening.weight[kept], widening.bias[kept])


def _set_weights(linear: nn.Linear, weight: Tensor, bias: Tensor) -> None:
    linear.weight = nn.Parameter(weight.contiguous(), linear.weight.requires_grad)
    linear.bias = nn.Parameter(bias.contiguous(), linear.bias.requires_grad)
    linear.out_features, linear.in_features = weight.shape
