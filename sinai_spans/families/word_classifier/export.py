"""A word classifier as a token classifier of the transformers library, whose pipeline then finds our words.

The pipeline tells where a word begins in one of two ways. If the tokenizer marks the pieces that continue a word, as
BERT's does with `##`, a piece begins one when its name is as long as its text. Otherwise only a space does, which
joins `Oslo` and its full stop. So RoBERTa's kind of tokenizer is written again in the first form, with the same ids.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import AutoModelForTokenClassification, AutoTokenizer, PreTrainedTokenizerFast, pipeline

from sinai_spans.embeddings.encoder import ENCODER_FOLDER, EncoderSource
from sinai_spans.errors import InputError
from sinai_spans.families.word_classifier.network import WordClassifierNetwork
from sinai_spans.spans import DEFAULT_LABEL, Annotation, LabelledSpan
from sinai_spans.text.words import UNICODE_WORD, WORD_PATTERN

STRIDE = 16  # the sub-words that two windows of a long text share, as in docs/export.md
CONTINUING = "\ue000"  # the mark of a piece that continues a word. It is a character that no vocabulary has.
WORD_START = "\ue001"
# Each splitter's words, in the syntax of the `tokenizers` library. NLTK's Treebank rules have no such form.
PATTERNS = {
    **dict.fromkeys(("regex", "nltk", "auto"), WORD_PATTERN),
    "unicode": UNICODE_WORD.pattern.replace("]--[", "]&&[^").replace(r"\U000e0020-\U000e007f", r"\x{e0020}-\x{e007f}"),
    "whitespace": r"[^\s[:punct:]](?:\S*[^\s[:punct:]])?",
}


@torch.no_grad()
def write_token_classifier(network: WordClassifierNetwork, source: Path, folder: Path) -> None:
    """Write the network, which was loaded from the folder `source`, into `folder`."""
    if network.settings.crf or network.settings.tag_format != "BIO":
        raise InputError("The pipeline of transformers has no CRF, and reads only BIO tags. Use --format onnx.")
    if not network.encoder.tokenizer.is_fast:
        raise InputError("This encoder's tokenizer gives no offsets, which the pipeline needs. Use --format onnx.")
    encoder = EncoderSource(str(source / ENCODER_FOLDER), "", True, "Copy the whole model folder again.")
    names = network.scheme.names if network.settings.has_tags else ("O", DEFAULT_LABEL)
    model, report = encoder.load(
        AutoModelForTokenClassification,
        id2label=dict(enumerate(names)),
        label2id={name: index for index, name in enumerate(names)},
        output_loading_info=True,
    )
    if set(report["missing_keys"]) != {"classifier.weight", "classifier.bias"}:
        raise InputError(f"transformers gives a {model.config.model_type} more than a linear head. Use --format onnx.")
    weight, bias = network.tag_layer()
    model.classifier.weight.copy_(weight)
    model.classifier.bias.copy_(bias)
    model.save_pretrained(folder)
    _tokenizer_of_words(encoder, network).save_pretrained(folder)


def _tokenizer_of_words(encoder: EncoderSource, network: WordClassifierNetwork) -> Any:
    """The encoder's tokenizer, set to read the words that training gave it, each with a space before it."""
    tokenizer = encoder.load(AutoTokenizer, model_max_length=network.encoder.subwords.layout.limit)
    if isinstance(tokenizer.backend_tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
        tokenizer = _with_marked_pieces(tokenizer)
    backend = tokenizer.backend_tokenizer
    if isinstance(backend.pre_tokenizer, pre_tokenizers.Metaspace):
        backend.pre_tokenizer.prepend_scheme = "always"
    pattern = PATTERNS.get(network.settings.splitter, WORD_PATTERN)
    split = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    backend.pre_tokenizer = pre_tokenizers.Sequence(list(filter(None, [split, backend.pre_tokenizer])))
    if network.settings.lowercase:
        backend.normalizer = normalizers.Sequence(list(filter(None, [normalizers.Lowercase(), backend.normalizer])))
    return tokenizer


def _with_marked_pieces(tokenizer: Any) -> PreTrainedTokenizerFast:
    """A byte-level tokenizer's ids under other names: `ĠOs` is `Os`, and `lo` has the mark `CONTINUING`.

    The space before a word thus has the empty name. It is reached as the unknown piece, from `WORD_START`.
    A character that takes several of the original's pieces, such as an emoji, is read as that space too.
    """
    original = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    special = tokenizer.get_added_vocab()
    decoder = decoders.ByteLevel()
    ids = {}
    merges = []
    texts = {piece: decoder.decode([piece]) for piece in original["vocab"]}
    for piece, id_ in original["vocab"].items():
        name = _piece_name(texts[piece])
        ids[piece if piece in special else f"<unused {id_}>" if name is None else name] = id_
    for first, second in original["merges"]:
        # A merge inside a character of several bytes moves to the edge of that character.
        text = texts[first + second]
        cut = len(text) - len(texts[second].lstrip("\ufffd")) if texts[second].strip("\ufffd") else len(text) - 1
        pair = (_piece_name(text[:cut]), CONTINUING + text[cut:])
        if cut > 0 and {*pair, _piece_name(text)} <= ids.keys():
            merges.append(pair)
    merges.sort(key=lambda pair: pair != ("", f"{CONTINUING}'"))  # the original cuts " 's" after its apostrophe

    backend = Tokenizer(models.BPE(ids | special, merges, unk_token="", continuing_subword_prefix=CONTINUING))
    quotes = [normalizers.Replace(Regex("[‘’]"), "'"), normalizers.Replace(Regex("[“”]"), '"')]
    backend.normalizer = normalizers.Sequence(quotes)  # RoBERTa has no one piece for a curly one
    backend.pre_tokenizer = pre_tokenizers.Metaspace(WORD_START, split=False)
    backend.decoder = decoders.WordPiece(CONTINUING, cleanup=False)
    backend.post_processor = processors.BertProcessing(
        (tokenizer.sep_token, tokenizer.sep_token_id), (tokenizer.cls_token, tokenizer.cls_token_id)
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=tokenizer.model_max_length,
        model_input_names=tokenizer.model_input_names,
        **tokenizer.special_tokens_map | {"unk_token": ""},
    )


def _piece_name(text: str) -> str | None:
    """None for a piece that no word has: a part of a character, or white space."""
    if "\ufffd" in text or CONTINUING in text or WORD_START in text or " " in text[1:]:
        return None
    return text[1:] if text.startswith(" ") else CONTINUING + text


def pipeline_spans(folder: Path, texts: Sequence[str]) -> Iterator[Annotation]:
    """The spans that `transformers.pipeline` marks, when it is called as `docs/export.md` shows."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    stride = min(STRIDE, tokenizer.model_max_length // 2)
    tagger = pipeline("token-classification", str(folder), aggregation_strategy="first", stride=stride, device="cpu")
    for text in texts:
        entities = tagger(text) if text.strip() else []
        yield tuple(LabelledSpan(entity["start"], entity["end"], entity["entity_group"]) for entity in entities)
