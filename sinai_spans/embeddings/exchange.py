"""From Flair's embeddings to our frozen features, and back.

Word vectors, transformers and language models each have a form on both sides, and ours needs no pickle. Any other
embeddings stay Flair's.
"""

import io
import logging
import tempfile
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, processors

from sinai_spans.embeddings.encoder import MAX_SUBWORDS, Encoder, FrozenEncoder, locate, probe_layout
from sinai_spans.embeddings.stack import Features, FrozenLanguageModel, PickledEmbeddings, SinaiSpansEmbeddings
from sinai_spans.embeddings.vectors import WordVectors
from sinai_spans.errors import InputError
from sinai_spans.models.config import Origin
from sinai_spans.quiet_flair import (
    Embeddings,
    FlairEmbeddings,
    StackedEmbeddings,
    TokenEmbeddings,
    TransformerEmbeddings,
    TransformerWordEmbeddings,
    WordEmbeddings,
    flair,
)

log = logging.getLogger(__name__)

SEPARATOR = "[FLERT]"  # which Flair puts on each side of a sentence, between it and its context
TRANSFORMERS = (TransformerWordEmbeddings, TransformerEmbeddings)
# The options under which our features are Flair's. A subclass may change anything, so it is not among these.
SAME_UNDER: dict[type, dict[str, object]] = {
    WordEmbeddings: {"field": None},
    FlairEmbeddings: {"with_whitespace": True, "tokenized_lm": True},
    **{kind: {"subtoken_pooling": "first", "use_lang_emb": False} for kind in TRANSFORMERS},
}


def unstacked(embeddings: object) -> list[TokenEmbeddings]:
    """The parts of a stack, in the order in which Flair joins their vectors, which is that of their names.

    Raises:
        InputError: They are not Flair's embeddings of words.
    """
    if isinstance(embeddings, StackedEmbeddings):
        parts = [part for inner in embeddings.embeddings for part in unstacked(inner)]
        return sorted(parts, key=lambda part: part.name)
    if not isinstance(embeddings, Embeddings) or embeddings.embedding_type != "word-level":
        raise InputError(f"A {type(embeddings).__name__} is not one of Flair's token embeddings, or a stack of them.")
    return [embeddings]


def require_frozen(embeddings: TokenEmbeddings) -> None:
    """Raise InputError for embeddings that Flair would train, since here they would stay as they are."""
    has_weights_to_learn = any(weight.requires_grad for weight in embeddings.parameters())
    if has_weights_to_learn and not embeddings.static_embeddings:
        raise InputError(
            f"{type(embeddings).__name__} would be trained with the tagger, and `embeddings` takes only frozen ones. "
            "Make it with fine_tune=False. To train an encoder use a recipe such as wnut17-roberta, and for "
            "character embeddings the setting characters=true."
        )


def from_flair(embeddings: TokenEmbeddings, device: torch.device) -> tuple[Features, Origin]:
    """Features with the same vectors, and a record of them that names any reason why they need a pickle."""
    kind = type(embeddings)
    obstacles = _obstacles(embeddings)
    name = kind.__name__ + (f" with {' and '.join(obstacles)}" if obstacles else "")
    if getattr(embeddings, "context_length", 0):
        log.warning("%s has use_context, but here it reads each sentence alone.", kind.__name__)
    features: Features
    if kind not in SAME_UNDER or obstacles:
        features = PickledEmbeddings(embeddings)
    elif kind is WordEmbeddings:
        features = _word_vectors(embeddings)
    elif kind is FlairEmbeddings:
        features = FrozenLanguageModel.of(embeddings, device)
    else:
        features = _frozen_encoder(embeddings, device)
        name = Path(embeddings.base_model_name).name
        return features, Origin(name=name, revision=features.source.revision, stored=True)
    return features, Origin(name=name, revision=features.digest(), stored=True)


def _obstacles(embeddings: TokenEmbeddings) -> list[str]:
    """The options of these embeddings that our own features lack."""
    expected = SAME_UNDER.get(type(embeddings), {})
    obstacles = [f"{key}={getattr(embeddings, key)!r}" for key in expected if getattr(embeddings, key) != expected[key]]
    if type(embeddings) in TRANSFORMERS:
        if len(embeddings.layer_indexes) > 1 and not embeddings.layer_mean:
            obstacles.append("layer_mean=False")
        if not _reads_as_we_do(embeddings.tokenizer) or hasattr(embeddings.model, "peft_config"):
            obstacles.append(f"a {type(embeddings.model).__name__}")
    return obstacles


def _reads_as_we_do(tokenizer: Any) -> bool:
    """Flair guesses the words of a slow tokenizer, such as XLM's, and gives XLNet no token types."""
    return bool(tokenizer.is_fast) and not any(probe_layout(tokenizer, MAX_SUBWORDS)[1])


@torch.no_grad()
def _word_vectors(embeddings: WordEmbeddings) -> WordVectors:
    table = embeddings.embedding.weight
    table = table if embeddings.layer_norm is None else embeddings.layer_norm(table)
    rows = [*embeddings.vocab.values(), len(embeddings.vocab)]
    return WordVectors(list(embeddings.vocab), table[rows].cpu().float())


def _frozen_encoder(embeddings: TransformerEmbeddings, device: torch.device) -> FrozenEncoder:
    layers = ",".join(map(str, embeddings.layer_indexes))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        embeddings.model.save_pretrained(folder)
        embeddings.tokenizer.save_pretrained(folder)
        if embeddings.context_length and embeddings.use_context_separator:
            _add_separators(embeddings.tokenizer, f"{folder}/tokenizer.json")
        frozen = FrozenEncoder(locate(folder, "encoder"), "last" if layers == "-1" else layers, device)
        frozen.encoder.eval()  # which loads it, while the folder is still there
    return frozen


def _add_separators(tokenizer: Any, saved_file: str) -> None:
    """Make the saved tokenizer put Flair's separator around each sentence, as one more of its special tokens."""
    layout, _ = probe_layout(tokenizer, MAX_SUBWORDS)
    before = [*tokenizer.convert_ids_to_tokens(layout.prefix), SEPARATOR]
    after = [SEPARATOR, *tokenizer.convert_ids_to_tokens(layout.suffix)]
    special = [(token, tokenizer.convert_tokens_to_ids(token)) for token in dict.fromkeys(before + after)]
    saved = Tokenizer.from_file(saved_file)
    saved.post_processor = processors.TemplateProcessing([*before, "$A", *after], special_tokens=special)
    saved.save(saved_file)


def to_flair(features: Features, name: str) -> TokenEmbeddings:
    """Embeddings of one of Flair's own classes, wherever one gives the same vectors."""
    if isinstance(features, WordVectors):
        rows = {word: row for row, word in enumerate(features.words)}
        embeddings = WordEmbeddings(None, vocab=rows, embedding_length=features.width, name=name)
        embeddings.embedding.weight.detach().copy_(features.table())
    elif isinstance(features, FrozenLanguageModel):
        embeddings = FrozenLanguageModel(features.shape, features.weights, flair.device).embeddings
    elif isinstance(features, PickledEmbeddings):
        embeddings = PickledEmbeddings.load(io.BytesIO(features.pickled()), flair.device).embeddings
    elif _reads_as_we_do(features.encoder.tokenizer):
        layers = {"mean": "all", "last": "-1"}.get(features.layers, features.layers)
        embeddings = transformer_embeddings(features.encoder, layers=layers, fine_tune=False)
    else:
        embeddings = SinaiSpansEmbeddings(features, name)
    embeddings.name = name
    return embeddings


def transformer_embeddings(encoder: Encoder, **options: object) -> TransformerWordEmbeddings:
    """A copy of an encoder in Flair's class, which takes the `options`.

    Raises:
        InputError: Flair would give the encoder other inputs than it was trained on.
    """
    if not _reads_as_we_do(encoder.tokenizer):
        raise InputError(f"Flair reads a {encoder.transformer.config.model_type} otherwise than it was trained here.")
    tokenizer_options = {"model_max_length": encoder.subwords.layout.limit}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        encoder.save(Path(folder))
        return TransformerWordEmbeddings(
            folder, use_context_separator=False, transformers_tokenizer_kwargs=tokenizer_options, **options
        )
