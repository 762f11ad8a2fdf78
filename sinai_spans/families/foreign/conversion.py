"""From a Flair tagger to a model of one of our families, and back.

A transformer with only a linear layer or a CRF above it is a word classifier. Any other tagger is a BiLSTM-CRF, which
may lack its LSTM or its CRF.
"""

import copy
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sinai_spans.corpus.objects import label_type_for
from sinai_spans.decoding.crf import CRF_ENDS, IMPOSSIBLE
from sinai_spans.embeddings import exchange
from sinai_spans.embeddings.encoder import FrozenEncoder
from sinai_spans.embeddings.kernels import START, forbid_steps
from sinai_spans.embeddings.stack import SinaiSpansCharacters, SinaiSpansEmbeddings
from sinai_spans.errors import InputError
from sinai_spans.families.bilstm_crf.network import BilstmCrfNetwork, Part, copy_tagger, embeddings_setting, new_tagger
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.families.foreign.flair_tagger import open_flair_tagger
from sinai_spans.families.word_classifier.network import WordClassifierNetwork
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Origin
from sinai_spans.models.folder import finish_folder
from sinai_spans.networks.base import copy_weights
from sinai_spans.quiet_flair import SequenceTagger, StackedEmbeddings, flair, flair_device, to_dictionary
from sinai_spans.text.tags import TagCodec, TagFormat

log = logging.getLogger(__name__)

CPU = torch.device("cpu")
NEVER = -100.0  # the score of a tag that the Flair tagger lacks. Unlike IMPOSSIBLE, it leaves a loss in range.


def convert_flair_tagger(choice: ModelChoice, folder: Path) -> None:
    """Write a model that gives the chosen Flair tagger's scores into a new `folder`.

    Raises:
        InputError: The tagger has a layer that none of our families has.
    """
    tagger = open_flair_tagger(choice)
    weights = _own_weights(tagger, choice.name)
    tags, labels, tag_format = _our_tags(tagger.label_dictionary.get_items())
    parts = [exchange.from_flair(embeddings, CPU) for embeddings in exchange.unstacked(tagger.embeddings)]
    values = {"labels": labels, "tag_format": tag_format, "splitter": "auto", "metric": "span_f1"}
    (features, origin), *others = parts
    network: BilstmCrfNetwork | WordClassifierNetwork
    if isinstance(features, FrozenEncoder) and features.layers == "last" and not others and not _lstm_of(tagger):
        network = _word_classifier(weights, tags, features, origin, values)
    else:
        network = _bilstm_crf(weights, tags, parts, _lstm_of(tagger), values, folder)
    folder.mkdir(parents=True)
    network.save(folder)
    config = Config(
        recipe="sinai-glove" if isinstance(network, BilstmCrfNetwork) else "wnut17-roberta",  # one that can go on
        settings=network.settings,
        started_from=Origin(name=Path(choice.name).name, revision="", stored=True),
        origins=network.origins,
        train=[],
        dev=None,
    )
    finish_folder(folder, config)


def _lstm_of(tagger: Any) -> nn.LSTM | None:
    return tagger.rnn if getattr(tagger, "use_rnn", False) else None


def _own_weights(tagger: Any, name: str) -> dict[str, Tensor]:
    """The weights above the embeddings, under the names that a `SequenceTagger` gives them."""
    rnn = _lstm_of(tagger)
    if rnn and not (isinstance(rnn, nn.LSTM) and rnn.bidirectional and rnn.bias and not rnn.proj_size):
        raise InputError(f"{name} has the layer {rnn}, and only a bidirectional LSTM can be converted.")
    if not isinstance(tagger, SequenceTagger) and type(tagger.decoder) is not nn.Linear:
        raise InputError(f"{name} has a {type(tagger.decoder).__name__}, and only a linear decoder can be converted.")
    weights = tagger.state_dict().items()
    return {key.replace("decoder.", "linear."): value.cpu() for key, value in weights if "embeddings." not in key}


def _our_tags(names: Sequence[str]) -> tuple[list[str], tuple[str, ...], TagFormat]:
    """Our name for each of Flair's tags, their labels, and their format. A bare label begins a span of one word."""
    codec = TagCodec(names, span_per_token=True)
    marks_ends = codec.has_prefixes and any(tag.prefix in "ES" for tag in codec.tags)
    tags = []
    for name, (prefix, label) in zip(names, codec.tags, strict=True):
        if label:
            tags.append(f"{prefix if marks_ends else prefix.replace('S', 'B')}-{label}")
        else:
            tags.append("O" if name in ("_", "0", "-") and "O" not in names else name)
    return tags, tuple(sorted(codec.labels)), "BIOES" if marks_ends else "BIO"


def _without_tags(layer: nn.Linear) -> None:
    nn.init.zeros_(layer.weight)
    nn.init.constant_(layer.bias, NEVER)


def _bilstm_crf(
    weights: dict[str, Tensor],
    tags: Sequence[str],
    parts: Sequence[Part],
    lstm: nn.LSTM | None,
    values: dict[str, Any],
    cache: Path,
) -> BilstmCrfNetwork:
    sizes: dict[str, Any] = {"hidden_size": lstm.hidden_size} if lstm else {}
    settings = BilstmCrfSettings(
        family="bilstm-crf",
        embeddings=embeddings_setting(parts),
        standardize=False,
        rnn_layers=lstm.num_layers if lstm else 0,
        reproject="embedding2nn.weight" in weights,
        crf="crf.transitions" in weights,
        **values,
        **sizes,
    )
    network = BilstmCrfNetwork.create(settings, cache, parts)
    _without_tags(network.module.linear)
    copy_tagger(weights, tags, network.module)
    return network


def _word_classifier(
    weights: dict[str, Tensor], tags: Sequence[str], frozen: FrozenEncoder, origin: Origin, values: dict[str, Any]
) -> WordClassifierNetwork:
    """Without a CRF, Flair takes each word's best tag even out of order, as a CRF whose scores are all 0 does."""
    window = frozen.encoder.subwords.layout.limit
    settings = WordClassifierSettings(
        family="word-classifier", encoder=origin.name, crf=True, max_subwords=window, **values
    )
    network = WordClassifierNetwork(settings, frozen.encoder, {"encoder": origin}, CPU)
    weight = weights["linear.weight"]
    bias = weights["linear.bias"]
    if "embedding2nn.weight" in weights:
        bias = bias + weight @ weights["embedding2nn.bias"]
        weight = weight @ weights["embedding2nn.weight"]
    crf_tags = [*tags, *(end for end in CRF_ENDS if end not in tags)]
    saved = {
        "unit.weight": weight,
        "unit.bias": bias,
        "crf.transitions": weights.get("crf.transitions", torch.zeros(len(crf_tags), len(crf_tags))),
        "norm.running_var": torch.full((frozen.width,), 1 - network.head.norm.eps),  # so that it changes nothing
    }
    _without_tags(network.head.unit)
    copy_weights(network.head, saved, {"unit": tags, "crf": crf_tags}, network.row_names(settings))
    return network


def as_flair_tagger(network: object) -> SequenceTagger:
    """A Flair tagger with the answers of one of our networks, in evaluation mode.

    Raises:
        InputError: The network is of another family, or is exported.
    """
    if not isinstance(network, BilstmCrfNetwork | WordClassifierNetwork):
        raise InputError("Only a BiLSTM-CRF or a word classifier that is not exported can become a Flair tagger.")
    if network.settings.lowercase:
        log.warning("This model was trained on words in lower case, so give Flair's tagger its tokens in lower case.")
    with flair_device(flair.device), torch.no_grad():
        if isinstance(network, BilstmCrfNetwork):
            return _flair_bilstm_crf(network).eval()
        return _flair_word_classifier(network).eval()


def _flair_bilstm_crf(network: BilstmCrfNetwork) -> SequenceTagger:
    """Flair's embeddings are not standardised, so the tagger's reprojection takes that over."""
    embeddings = [
        exchange.to_flair(own.features, own.name) if isinstance(own, SinaiSpansEmbeddings) else copy.deepcopy(own)
        for own in network.module.embeddings.embeddings
    ]
    ours = [part.name for part in embeddings if isinstance(part, SinaiSpansEmbeddings | SinaiSpansCharacters)]
    if ours:
        log.warning(
            "Flair has no equal of %s, so this tagger's file loads only after `import sinai_spans.embeddings.stack`.",
            " and ".join(name.partition("-")[2] for name in ours),
        )
    settings = network.settings.model_copy(update={"reproject": True})
    tagger = new_tagger(StackedEmbeddings(embeddings, overwrite_names=False), network.scheme, settings)
    weights = _own_weights(network.module, "The model")
    centre, scale = network.standardisation()
    weight = weights.get("embedding2nn.weight", torch.eye(len(scale))) * scale
    weights["embedding2nn.bias"] = weights.get("embedding2nn.bias", torch.zeros(len(scale))) - weight @ centre
    weights["embedding2nn.weight"] = weight
    copy_weights(tagger, weights, {}, {})
    return tagger


def _flair_word_classifier(network: WordClassifierNetwork) -> SequenceTagger:
    """The tagger always has a CRF, since our decoder also keeps to the steps that the tags allow."""
    settings = network.settings
    scheme = network.scheme
    embeddings = exchange.transformer_embeddings(network.encoder, name=settings.encoder, use_context=settings.context)
    tagger = SequenceTagger(
        embeddings,
        to_dictionary(scheme.names),
        label_type_for(scheme.labels),
        use_rnn=False,
        tag_format=settings.tag_format,
        reproject_embeddings=False,
        word_dropout=0.0,
    )
    weight, bias = network.tag_layer()
    transitions = tagger.crf.transitions
    transitions.copy_(network.head.crf["transitions"] if settings.crf else forbid_steps(transitions * 0, scheme))
    if not settings.has_tags:  # every tag but O says that the word is toxic, and toxic neighbours are one span
        rows = [0] + [1] * (len(scheme.names) - 1)
        weight = weight[rows]
        bias = bias[rows]
        transitions[1, 1:START] = IMPOSSIBLE
    _without_tags(tagger.linear)
    tagger.linear.weight[:START] = weight
    tagger.linear.bias[:START] = bias
    return tagger
