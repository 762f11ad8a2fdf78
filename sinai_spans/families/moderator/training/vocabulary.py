"""Shrinking a multilingual encoder's vocabulary, which is most of its size, its memory and its time to load."""

import json
from collections.abc import Iterable, Sequence

import regex
import torch
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from sinai_spans.embeddings.encoder import Encoder
from sinai_spans.errors import InputError

SPECIAL_TOKENS = ("cls_token", "sep_token", "pad_token", "unk_token")
# The `unicode` splitter cuts these scripts into single characters, so their longer sub-words would never be used.
_UNSPACED_RUN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]{2}|\p{Thai}{4}")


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
