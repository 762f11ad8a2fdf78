"""Encoders of BERT's design, in onnxruntime's fused attention. States are (windows, sub-words, width)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from sinai_spans.embeddings.encoder import Encoder
from sinai_spans.export.graph import MICROSOFT, Array, Graph, Range

Ranges = dict[nn.Module, Range]  # by linear layer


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
    """`ids` is (windows, sub-words)."""
    embeddings = encoder.transformer.embeddings
    first = getattr(embeddings, "padding_idx", -1) + 1  # RoBERTa counts positions from after its padding token
    places = array(embeddings.position_embeddings.weight + embeddings.token_type_embeddings.weight[0])
    places = places[None, first : first + encoder.subwords.layout.limit]
    table = array(embeddings.word_embeddings.weight)
    if bits == 4:  # What all rows share is moved to the positions, so that it takes up none of the 16 levels.
        places = places + table.mean(0)
        rows = graph.int4_lookup(ids, table - table.mean(0))
    else:
        rows = graph.int8_lookup(ids, table)
    used = graph.add("Slice", places, np.array([0]), graph.add("Shape", ids, start=1), np.array([1]))
    return _add_and_normalize(graph, rows, used, embeddings.LayerNorm)


def add_layer(graph: Graph, states: str, layer: Any, ranges: Ranges | None = None) -> str:
    """With `ranges` the int8 scales are fixed. Without them, each follows its input."""
    attention = layer.attention.self
    projected = add_dense(graph, states, [attention.query, attention.key, attention.value], ranges)
    query, key, value = graph.add_many("Split", 3, projected, axis=2)
    heads = attention.num_attention_heads
    mixed = graph.add("MultiHeadAttention", query, key, value, domain=MICROSOFT, num_heads=heads)
    attended = add_dense(graph, mixed, [layer.attention.output.dense], ranges)
    states = _add_and_normalize(graph, attended, states, layer.attention.output.LayerNorm)

    wide = graph.add("Gelu", add_dense(graph, states, [layer.intermediate.dense], ranges), domain=MICROSOFT)
    narrow = add_dense(graph, wide, [layer.output.dense], ranges)
    return _add_and_normalize(graph, narrow, states, layer.output.LayerNorm)


def add_dense(graph: Graph, values: str, linears: Sequence[nn.Linear], ranges: Ranges | None) -> str:
    """Linear layers that share their input, as one product with their outputs side by side."""
    weight = np.concatenate([array(linear.weight) for linear in linears])
    bias = np.concatenate([array(linear.bias) for linear in linears])
    if ranges is None:
        return graph.int8_linear(values, weight, bias)
    return graph.fixed_int8_linear(values, weight, bias, ranges[linears[0]])


def _add_and_normalize(graph: Graph, one: str, other: str, norm: Any) -> str:
    """onnxruntime's fused SkipLayerNormalization takes over four times as long."""
    weights = array(norm.weight), array(norm.bias)
    return graph.add("LayerNormalization", graph.add("Add", one, other), *weights, epsilon=norm.eps)
