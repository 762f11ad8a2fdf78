"""A fine-tuned model's encoder, head and tokenizer as the files that `runtime/onnx_scorer.py` reads."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from sinai_spans.embeddings.encoder import Encoder
from sinai_spans.errors import InputError
from sinai_spans.export.bert_graph import add_embeddings, add_layer, array, is_bert_like
from sinai_spans.export.graph import MICROSOFT, Graph
from sinai_spans.export.traced_graph import add_traced
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import Config, Export
from sinai_spans.models.loading import open_scorer
from sinai_spans.networks.fine_tuned import FineTuned
from sinai_spans.networks.moderator import ModeratorNetwork
from sinai_spans.runtime.onnx_scorer import TOKENIZER_FILE, stage_file


def export_network(source: Path, config: Config, folder: Path) -> Export:
    return _write_one_graph(open_scorer(ModelChoice.of(source), config), folder)


def export_rater_network(source: Path, config: Config, folder: Path) -> Export:
    network = open_scorer(ModelChoice.of(source), config)
    export = _write_one_graph(network, folder)
    export.clean_posts, export.most_raters = network.clean_posts, network.most_raters
    return export


def export_moderator(source: Path, config: Config, folder: Path) -> Export:
    """One graph up to each exit, so that a post that leaves there costs no more.

    The last also gives its `states`, which the others give as their `output`. Adaptation to a site reads them.
    """
    network: ModeratorNetwork = open_scorer(ModelChoice.of(source), config)
    if not is_bert_like(network.encoder):
        raise InputError("A moderator is exported only on a BERT, ELECTRA or RoBERTa encoder. Use it unexported.")
    _write_tokenizer(network.encoder, folder)
    for index, (start, stop) in enumerate(pairwise([0, *network.exits])):
        graph = Graph()
        states = "input" if index else add_embeddings(graph, "input", network.encoder, network.settings.word_bits)
        states = _add_layers(graph, states, network.encoder.stack[start:stop])
        outputs = {"output": states, "post": _add_post_head(graph, states, network.head.posts[index])}
        if stop == network.exits[-1]:
            outputs |= {"output": _add_head(graph, states, network, network.head.word_columns), "states": states}
        graph.save(folder / stage_file(index), outputs, takes_ids=not index)
    network.calibration.write(folder)
    return Export(layout=network.subwords.layout, most_raters=network.most_raters)


def _write_one_graph(network: FineTuned[Any], folder: Path) -> Export:
    encoder, graph = network.encoder, Graph()
    _write_tokenizer(encoder, folder)
    if is_bert_like(encoder):
        states = _add_layers(graph, add_embeddings(graph, "input", encoder), encoder.stack)
    else:
        states = add_traced(graph, encoder)
    graph.save(folder / stage_file(0), {"output": _add_head(graph, states, network, network.head)}, takes_ids=True)
    return Export(layout=encoder.subwords.layout)


def _write_tokenizer(encoder: Encoder, folder: Path) -> None:
    if not encoder.tokenizer.is_fast:
        raise InputError("This encoder has no tokenizer for the `tokenizers` library. Use the model unexported.")
    tokenizer = Tokenizer.from_str(encoder.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)


def _add_layers(graph: Graph, states: str, layers: Any) -> str:
    for layer in layers:
        states = add_layer(graph, states, layer)
    return states


def _add_post_head(graph: Graph, states: str, head: Any) -> str:
    features = graph.int8_linear(states, array(head.features.weight), array(head.features.bias))
    features = graph.add("Gelu", features, domain=MICROSOFT)
    pooled = [graph.add(kind, features, axes=[0, 1], keepdims=0) for kind in ("ReduceMax", "ReduceMean")]
    return graph.linear(graph.add("Concat", *pooled, axis=0), array(head.scores.weight), array(head.scores.bias))


def _add_head(graph: Graph, states: str, network: FineTuned[Any], head: Callable[[Tensor], Tensor]) -> str:
    """Outside training every head is affine, so its values at the origin and the unit vectors are its matrix."""
    width = network.encoder.width
    with torch.no_grad():
        values = array(head(torch.eye(width + 1, width, device=network.device))).reshape(width + 1, -1)
    return graph.linear(graph.add("Squeeze", states, np.array([0])), (values[:-1] - values[-1]).T, values[-1])
