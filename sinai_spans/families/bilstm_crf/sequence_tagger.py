"""Flair's `SequenceTagger`, which holds a BiLSTM-CRF's weights: making one, and starting one from another."""

from collections.abc import Sequence

import torch

from sinai_spans.corpus.formats.verdicts import KINDS
from sinai_spans.decoding.crf import IMPOSSIBLE
from sinai_spans.embeddings.quiet_flair import Dictionary, SequenceTagger, TokenEmbeddings
from sinai_spans.families.bilstm_crf.fast_tagger import START
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.networks.transfer import copy_weights, shared_rows
from sinai_spans.spans import DEFAULT_LABEL
from sinai_spans.text.tags import OUTSIDE, TagScheme, are_parts_of_speech


def label_type_for(labels: Sequence[str]) -> str:
    """Flair's name for the layer of annotation that has these labels."""
    if any(label.lower() in (DEFAULT_LABEL, *KINDS) for label in labels):
        return DEFAULT_LABEL
    return "pos" if are_parts_of_speech(labels) else "ner"


def new_tagger(embeddings: TokenEmbeddings, scheme: TagScheme, settings: BilstmCrfSettings) -> SequenceTagger:
    tags = Dictionary(add_unk=False)
    for name in scheme.names:
        tags.add_item(name)
    tagger = SequenceTagger(
        embeddings,
        tags,
        label_type_for(scheme.labels),
        tag_format="BIO",
        hidden_size=settings.hidden_size,
        rnn_layers=settings.rnn_layers,
        use_crf=settings.crf,
        reproject_embeddings=settings.reproject,
        dropout=settings.dropout,
        word_dropout=settings.word_dropout,
        locked_dropout=settings.locked_dropout,
    )
    if settings.crf:
        with torch.no_grad():
            if settings.optimizer == "adamw":
                # AdamW moves a weight by about its rate in a step, too little to unlearn Flair's random transitions.
                tagger.crf.transitions[tagger.crf.transitions > IMPOSSIBLE] = 0.0
            for previous, tag in scheme.forbidden_steps():
                sources = [previous, START] if previous == OUTSIDE else [previous]
                tagger.crf.transitions[tag, sources] = IMPOSSIBLE
    return tagger


def copy_tagger(saved: SequenceTagger, tagger: SequenceTagger) -> None:
    """Give `tagger` the saved weights. A tag that only it has keeps its own scores and transitions."""
    old, new = (one.label_dictionary.get_items() for one in (saved, tagger))
    weights = saved.state_dict()
    transitions = weights.pop("crf.transitions", None)
    copy_weights(tagger, weights, {"linear": old}, {"linear": new})
    if transitions is not None and tagger.use_crf:
        sources, targets = map(torch.tensor, shared_rows(old, new))
        tagger.crf.transitions.detach()[targets[:, None], targets] = transitions[sources[:, None], sources]
