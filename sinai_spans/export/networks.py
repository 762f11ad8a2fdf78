"""A fine-tuned model's encoder, head and tokenizer as the files that `runtime/onnx_scorer.py` reads."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from sinai_spans.embeddings.encoder import Encoder
from sinai_spans.errors import InputError
from sinai_spans.export.bert_graph import add_embeddings, add_layer, array, is_bert_like
from sinai_spans.export.graph import Graph
from sinai_spans.export.traced_graph import add_traced
from sinai_spans.models.config import Export
from sinai_spans.networks.fine_tuned import FineTuned
from sinai_spans.runtime.onnx_scorer import TOKENIZER_FILE, stage_file


def write_one_graph(network: FineTuned[Any], folder: Path) -> Export:
    """The graph takes one window's ids, and gives its (sub-words, columns)."""
    encoder = network.encoder
    write_tokenizer(encoder, folder)
    graph = Graph()
    if is_bert_like(encoder):
        states = add_embeddings(graph, graph.add("Unsqueeze", "input", np.array([0])), encoder)
        for layer in encoder.stack:
            states = add_layer(graph, states, layer)
    else:
        states = add_traced(graph, encoder)
    scores = add_affine_head(graph, graph.add("Squeeze", states, np.array([0])), network, network.head)
    graph.save(folder / stage_file(0), {"output": scores}, takes_ids=True)
    return Export(layout=encoder.subwords.layout)


def write_tokenizer(encoder: Encoder, folder: Path) -> None:
    if not encoder.tokenizer.is_fast:
        raise InputError("This encoder has no tokenizer for the `tokenizers` library. Use the model unexported.")
    tokenizer = Tokenizer.from_str(encoder.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)


def add_affine_head(graph: Graph, states: str, network: FineTuned[Any], head: Callable[[Tensor], Tensor]) -> str:
    """Outside training every head is affine, so its values at the origin and the unit vectors are its matrix."""
    width = network.encoder.width
    with torch.no_grad():
        values = array(head(torch.eye(width + 1, width, device=network.device))).reshape(width + 1, -1)
    return graph.linear(states, (values[:-1] - values[-1]).T, values[-1])
