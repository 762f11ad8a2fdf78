"""A word classifier as a token classifier of the transformers library."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from tokenizers import normalizers, pre_tokenizers
from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

from sinai_spans.embeddings.source import ENCODER_FOLDER, Source
from sinai_spans.errors import InputError
from sinai_spans.families.loading import open_scorer
from sinai_spans.families.word_classifier.network import WordClassifierNetwork
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config
from sinai_spans.spans import DEFAULT_LABEL, Offsets
from sinai_spans.text.tags import TagScheme


@torch.no_grad()
def write_token_classifier(source: Path, config: Config, folder: Path) -> None:
    settings = config.settings
    network: WordClassifierNetwork = open_scorer(ModelChoice.of(source, device="cpu"), config)
    encoder = Source(str(source / ENCODER_FOLDER), "", True, "Copy the whole model folder again.")
    names = TagScheme(settings.labels).names if settings.labels else ("O", DEFAULT_LABEL)
    model, report = encoder.load(
        AutoModelForTokenClassification,
        id2label=dict(enumerate(names)),
        label2id={name: index for index, name in enumerate(names)},
        output_loading_info=True,
    )
    if set(report["missing_keys"]) != {"classifier.weight", "classifier.bias"}:
        raise InputError(f"transformers gives a {model.config.model_type} more than a linear head. Use --format onnx.")

    # Outside training the head is affine, so its values at the unit vectors and the origin are its matrix.
    logits = network.head(torch.eye(network.encoder.width + 1, network.encoder.width))
    if not settings.labels:  # `O` has the threshold's logit, so that the likelier tag is the model's own decision
        threshold = min(settings.threshold, 1 - 1e-9)
        logits = torch.cat([torch.full_like(logits, math.log(threshold / (1 - threshold))), logits], dim=1)
    model.classifier.weight.copy_((logits[:-1] - logits[-1]).T)
    model.classifier.bias.copy_(logits[-1])
    model.save_pretrained(folder)
    _write_tokenizer(encoder, network, folder)


def _write_tokenizer(encoder: Source, network: WordClassifierNetwork, folder: Path) -> None:
    """The encoder's tokenizer, set to read words as they were read in training."""
    if not network.encoder.tokenizer.is_fast:
        raise InputError("This encoder's tokenizer gives no offsets, which the pipeline needs. Use --format onnx.")
    options = {"model_max_length": network.encoder.subwords.layout.limit}
    # The first word has a space before it too, which each kind of tokenizer is told in its own way.
    if isinstance(network.encoder.tokenizer.backend_tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
        options["add_prefix_space"] = True
    tokenizer = encoder.load(AutoTokenizer, **options)
    backend = tokenizer.backend_tokenizer
    if isinstance(backend.pre_tokenizer, pre_tokenizers.Metaspace):
        backend.pre_tokenizer.prepend_scheme = "always"
    if network.settings.lowercase:
        backend.normalizer = normalizers.Sequence(list(filter(None, [normalizers.Lowercase(), backend.normalizer])))
    tokenizer.save_pretrained(folder)


def pipeline_offsets(folder: Path, texts: Sequence[str]) -> Iterator[Offsets]:
    """The characters that `transformers.pipeline` marks, when it is called as `docs/export.md` shows."""
    tagger = pipeline("token-classification", str(folder), aggregation_strategy="first", stride=1, device="cpu")
    for text in texts:
        entities = tagger(text) if text.strip() else []
        yield frozenset(offset for entity in entities for offset in range(entity["start"], entity["end"]))
