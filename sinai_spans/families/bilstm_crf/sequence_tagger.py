"""Flair's `SequenceTagger`, which holds a BiLSTM-CRF's weights: making one, and starting one from another."""

import torch

from sinai_spans.decoding.crf import IMPOSSIBLE
from sinai_spans.embeddings.quiet_flair import Dictionary, SequenceTagger, TokenEmbeddings
from sinai_spans.families.bilstm_crf.fast_tagger import START
from sinai_spans.families.bilstm_crf.settings import BilstmCrfSettings
from sinai_spans.networks.transfer import copy_weights, shared_rows
from sinai_spans.text.tags import OUTSIDE, TagScheme

LABEL_TYPE = "toxic"  # Flair's name for a layer of annotation, whatever labels its spans have


def new_tagger(embeddings: TokenEmbeddings, scheme: TagScheme, settings: BilstmCrfSettings) -> SequenceTagger:
    tags = Dictionary(add_unk=False)
    for name in scheme.names:
        tags.add_item(name)
    tagger = SequenceTagger(
        embeddings,
        tags,
        LABEL_TYPE,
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
