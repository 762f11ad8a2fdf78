"""Encoders of BERT's design, in onnxruntime's fused attention. States are (1, n, width)."""

from typing import Any

import numpy as np
from torch import Tensor

from sinai_spans.embeddings.encoder import Encoder
from sinai_spans.export.graph import MICROSOFT, Array, Graph


def is_bert_like(encoder: Encoder) -> bool:
    config = encoder.transformer.config
    return (
        config.model_type in {"bert", "electra", "roberta", "xlm-roberta"}
        and config.hidden_act == "gelu"
        and config.position_embedding_type == "absolute"
        and getattr(config, "embedding_size", config.hidden_size) == config.hidden_size
        and not config.is_decoder
        and not any(encoder.suffix_types)
    )


def array(weight: Tensor) -> Array:
    return weight.detach().cpu().numpy()


def add_embeddings(graph: Graph, ids: str, encoder: Encoder, bits: int = 8) -> str:
    embeddings = encoder.transformer.embeddings
    first = getattr(embeddings, "padding_idx", -1) + 1  # RoBERTa counts positions from after its padding token
    places = array(embeddings.position_embeddings.weight + embeddings.token_type_embeddings.weight[0])
    places = places[None, first : first + encoder.subwords.layout.limit]
    table = array(embeddings.word_embeddings.weight)
    if bits == 4:  # What all rows share is moved to the positions, so that it takes up none of the 16 levels.
        places, rows = places + table.mean(0), graph.int4_lookup(ids, table - table.mean(0))
    else:
        rows = graph.int8_lookup(ids, table)
    words = graph.add("Unsqueeze", rows, np.array([0]))
    used = graph.add("Slice", places, np.array([0]), graph.add("Shape", ids), np.array([1]))
    return _add_and_normalize(graph, words, used, embeddings.LayerNorm)


def add_layer(graph: Graph, states: str, layer: Any) -> str:
    attention = layer.attention.self
    parts = attention.query, attention.key, attention.value
    weight, bias = (np.concatenate([array(getattr(part, name)) for part in parts]) for name in ("weight", "bias"))
    projected = graph.add_many("Split", 3, graph.int8_linear(states, weight, bias), axis=2)
    mixed = graph.add("MultiHeadAttention", *projected, domain=MICROSOFT, num_heads=attention.num_attention_heads)
    output = layer.attention.output
    states = _add_and_normalize(graph, _dense(graph, mixed, output), states, output.LayerNorm)
    wide = graph.add("Gelu", _dense(graph, states, layer.intermediate), domain=MICROSOFT)
    return _add_and_normalize(graph, _dense(graph, wide, layer.output), states, layer.output.LayerNorm)


def _dense(graph: Graph, values: str, block: Any) -> str:
    return graph.int8_linear(values, array(block.dense.weight), array(block.dense.bias))


def _add_and_normalize(graph: Graph, one: str, other: str, norm: Any) -> str:
    """onnxruntime's fused SkipLayerNormalization takes over four times as long."""
    weights = array(norm.weight), array(norm.bias)
    return graph.add("LayerNormalization", graph.add("Add", one, other), *weights, epsilon=norm.eps)
