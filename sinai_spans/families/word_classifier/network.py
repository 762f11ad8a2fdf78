"""The YoungSheldon system: a fine-tuned encoder with a linear classifier over each word's first sub-word.

It is exported as one ONNX graph, or as a token classifier of the transformers library.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import torch
from tokenizers import normalizers, pre_tokenizers
from torch import Tensor, nn
from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

from sinai_spans.embeddings.encoder import ENCODER_FOLDER, EncoderSource, first_subwords
from sinai_spans.embeddings.kernels import Dropout
from sinai_spans.errors import InputError
from sinai_spans.families.loading import open_scorer
from sinai_spans.families.word_classifier.model import WordClassifier
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Export
from sinai_spans.networks.base import Example, RowNames
from sinai_spans.networks.fine_tuned import FineTuned
from sinai_spans.spans import DEFAULT_LABEL, Offsets, Post
from sinai_spans.text.analyzer import Context
from sinai_spans.text.subwords import Window
from sinai_spans.text.tags import TagScheme, is_toxic
from sinai_spans.text.words import Word


class WordHead(nn.Module):
    def __init__(self, width: int, columns: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width)
        self.dropout = Dropout(dropout)
        self.unit = nn.Linear(width, columns)

    def forward(self, states: Tensor) -> Tensor:
        """Logits (sub-words, columns). The states hold no padding, so none reaches the statistics."""
        with torch.autocast(states.device.type, enabled=False):
            logits: Tensor = self.unit(self.dropout(self.norm(states.float())))
        return logits


class WordClassifierNetwork(FineTuned[WordClassifierSettings]):
    head: WordHead

    def new_head(self) -> WordHead:
        columns = len(TagScheme(self.settings.labels).names) if self.settings.labels else 1
        return WordHead(self.encoder.width, columns, self.settings.dropout)

    def row_names(self, labels: Sequence[str]) -> RowNames:
        return {"unit": TagScheme(labels).names if labels else ["toxic"]}

    def as_model(self) -> WordClassifier:
        return WordClassifier(self.settings, self)

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[Window]]:
        analyzer = self.settings.analyzer()
        examples = []
        for post in posts:
            words = analyzer.words(post)
            targets = torch.tensor(self._targets(post, words))
            context = Context.of(post, analyzer, self.settings.context)
            windows = self.encoder.subwords.parts([word.text for word in words], context=context)
            for window in windows if self.settings.labels else windows[:1]:  # the paper cuts a long post short
                answered = slice(window.first_word, window.first_word + len(window.positions))
                examples.append(Example(len(window.ids), window, targets[answered]))
        if examples and self.head_is_new:
            self._start_at_the_prior(torch.cat([example.labels for example in examples]))
        return examples

    def _targets(self, post: Post, words: Sequence[Word]) -> list[int]:
        """Each word's tag or, without labels, whether it is toxic."""
        if self.settings.labels:
            scheme = TagScheme(self.settings.labels)
            return scheme.encode(scheme.gold_spans(post, words), len(words))
        toxic = [is_toxic(word, post.offsets) for word in words]
        if self.settings.label_every_use:
            marked = {word.text for word in compress(words, toxic)}
            toxic = [word.text in marked for word in words]
        return list(map(int, toxic))

    def _start_at_the_prior(self, targets: Tensor) -> None:
        """Batch normalisation pins the mean logit to the bias, which a fine-tuning rate barely moves."""
        bias = self.head.unit.bias.detach()
        counts = targets.bincount(minlength=max(len(bias), 2)).double() + 1
        log_ratios = (counts / counts[0]).log()
        bias.copy_(log_ratios if self.settings.labels else log_ratios[1:])

    def loss(self, groups: Sequence[Sequence[Example[Window]]], batch_posts: int) -> Tensor:
        """Summed over each post's words and averaged over posts. The head sees all the groups at once."""
        examples = [example for group in groups for example in group]
        with self.training_pass():
            states = torch.cat([self.encoder([example.inputs for example in group]) for group in groups])
        logits = self.head(states)[first_subwords([example.inputs for example in examples])]
        labels = torch.cat([example.labels for example in examples]).to(self.device)
        if self.settings.labels:
            return nn.functional.cross_entropy(logits, labels, reduction="sum") / batch_posts
        total = nn.functional.binary_cross_entropy_with_logits(logits[:, 0], labels.float(), reduction="sum")
        return total / batch_posts


def export_word_classifier(source: Path, config: Config, folder: Path) -> Export:
    from sinai_spans.networks.onnx_export import write_one_graph  # running a network needs no onnx

    return write_one_graph(open_scorer(ModelChoice.of(source), config), folder)


@torch.no_grad()
def write_token_classifier(source: Path, config: Config, folder: Path) -> None:
    settings = config.settings
    network: WordClassifierNetwork = open_scorer(ModelChoice.of(source, device="cpu"), config)
    encoder = EncoderSource(str(source / ENCODER_FOLDER), "", True, "Copy the whole model folder again.")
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


def _write_tokenizer(encoder: EncoderSource, network: WordClassifierNetwork, folder: Path) -> None:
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
