"""A fine-tuned model's encoder and head as the files that `runtime/onnx_scorer.py` reads."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sinai_spans.embeddings.encoder import Encoder
from sinai_spans.export.bert_graph import add_embeddings, add_layer, array, is_bert_like
from sinai_spans.export.graph import Graph
from sinai_spans.export.tokenizer import write_tokenizer
from sinai_spans.export.traced_graph import add_traced
from sinai_spans.models.config import Export
from sinai_spans.networks.fine_tuned import FineTuned
from sinai_spans.runtime.onnx_scorer import stage_file


def write_one_graph(network: FineTuned[Any], folder: Path) -> Export:
    """The graph takes one window's ids, and gives its (sub-words, columns)."""
    encoder = network.encoder
    write_tokenizer(encoder, folder)
    graph = Graph()
    scores = add_affine_head(graph, add_encoder(graph, encoder), network, network.head)
    graph.save(folder / stage_file(0), {"output": scores}, takes_ids=True)
    return Export(layout=encoder.subwords.layout)


def add_encoder(graph: Graph, encoder: Encoder, *, mean_of_layers: bool = False) -> str:
    """Add an encoder that reads one window's ids from the graph's input, and gives (sub-words, width)."""
    if is_bert_like(encoder):
        layers = [add_embeddings(graph, graph.add("Unsqueeze", "input", np.array([0])), encoder)]
        for layer in encoder.stack:
            layers.append(add_layer(graph, layers[-1], layer))
        states = graph.add("Mean", *layers) if mean_of_layers else layers[-1]
    else:
        states = add_traced(graph, encoder, mean_of_layers=mean_of_layers)
    return graph.add("Squeeze", states, np.array([0]))


def add_affine_head(graph: Graph, states: str, network: FineTuned[Any], head: Callable[[Tensor], Tensor]) -> str:
    """Outside training every head is affine, so its values at the origin and the unit vectors are its matrix."""
    width = network.encoder.width
    with torch.no_grad():
        values = array(head(torch.eye(width + 1, width, device=network.device))).reshape(width + 1, -1)
    return graph.linear(states, (values[:-1] - values[-1]).T, values[-1])
