"""A moderator as ONNX graphs, one up to each exit, so that a sentence that leaves there costs no more."""

import random
from itertools import pairwise
from pathlib import Path
from typing import cast

import numpy as np
from onnx import TensorProto

from sinai_spans.errors import InputError
from sinai_spans.models.config import Export
from sinai_spans.moderator.sentences import sentence_posts
from sinai_spans.moderator.train.network import ModeratorNetwork, PostHead
from sinai_spans.networks.onnx_export import (
    MICROSOFT,
    Graph,
    Ranges,
    add_affine_head,
    add_dense,
    add_embeddings,
    add_layer,
    array,
    is_bert_like,
    recording_ranges,
    write_tokenizer,
)
from sinai_spans.runtime.onnx import stage_file

RANGE_SENTENCES = 1500


def export_moderator(network: ModeratorNetwork, folder: Path) -> Export:
    """Each graph takes windows of one length. The last also gives its `states`, which an adaptation reads."""
    if not is_bert_like(network.encoder):
        raise InputError("A moderator is exported only on a BERT, ELECTRA or RoBERTa encoder. Use it unexported.")
    ranges = _measure_ranges(network)
    for stage, (first_layer, stop_layer) in enumerate(pairwise([0, *network.exits])):
        graph = Graph()
        states = "input"
        if stage == 0:
            states = add_embeddings(graph, "input", network.encoder, network.settings.word_bits)
        for layer in network.encoder.stack[first_layer:stop_layer]:
            states = add_layer(graph, states, layer, ranges)
        head = cast(PostHead, network.head.posts[stage])
        outputs = {"output": states, "post": _add_post_head(graph, states, head, ranges)}
        if stop_layer == network.exits[-1]:
            outputs["output"] = add_affine_head(graph, states, network, network.head.word_columns)
            outputs["states"] = states
        graph.save(folder / stage_file(stage), outputs, takes_ids=stage == 0)
    write_tokenizer(network.encoder, folder)
    network.save_beside_network(folder)
    return Export(layout=network.subwords.layout, most_raters=network.most_raters, batched=True)


def _measure_ranges(network: ModeratorNetwork) -> Ranges:
    """The int8 scales are fixed on the package's own sentences, which are in many languages and half abusive."""
    splitter = network.as_model().splitter
    posts = random.Random(0).sample(sentence_posts(), RANGE_SENTENCES)
    windows = [window for post in posts for passage in splitter.split(post.text) for window in passage.windows]
    with recording_ranges(network.module) as ranges:
        for length in sorted({len(window.ids) for window in windows}):
            # Windows of one length have no padding, whose states would count too.
            alike = [window for window in windows if len(window.ids) == length]
            for head, states in zip(network.head.posts, network.exit_states(alike), strict=True):
                head(states, [length] * len(alike))
    return ranges


def _add_post_head(graph: Graph, states: str, head: PostHead, ranges: Ranges) -> str:
    features = graph.add("Gelu", add_dense(graph, states, [head.features], ranges), domain=MICROSOFT)
    # ReduceMean and MatMul would take another path for one window than for several, and round differently.
    total = graph.add("Gather", graph.add("CumSum", features, np.array(1)), np.array([-1]), axis=1)
    length = graph.add("Cast", graph.add("Shape", features, start=1, end=2), to=TensorProto.FLOAT)
    pooled = graph.add("Concat", graph.add("ReduceMax", features, axes=[1]), graph.add("Div", total, length), axis=2)
    products = graph.add("Mul", pooled, array(head.scores.weight))
    sums = graph.add("ReduceSum", products, np.array([2]), keepdims=0)
    return graph.add("Add", sums, array(head.scores.bias))
