"""A fine-tuned model's encoder, head and tokenizer as the files that `runtime/network.py` reads."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from sinai_spans.errors import InputError
from sinai_spans.export.bert_graph import add_embeddings, add_layer, array, is_bert_like
from sinai_spans.export.graph import Graph
from sinai_spans.export.traced_graph import add_traced
from sinai_spans.models.config import Export
from sinai_spans.models.fine_tuned import FineTuned
from sinai_spans.models.rater_model import RaterModel
from sinai_spans.runtime.network import TOKENIZER_FILE, stage_file


def write_network(model: FineTuned[Any], folder: Path) -> Export:
    encoder, graph = model.encoder, Graph()
    if not encoder.tokenizer.is_fast:
        raise InputError("This encoder has no tokenizer for the `tokenizers` library. Use the model unexported.")
    tokenizer = Tokenizer.from_str(encoder.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)

    if is_bert_like(encoder):
        states = add_embeddings(graph, "input", encoder)
        for layer in encoder.transformer.encoder.layer:
            states = add_layer(graph, states, layer)
    else:
        states = add_traced(graph, encoder)
    graph.save(folder / stage_file(0), {"output": _add_head(graph, states, model)}, takes_ids=True)

    export = Export(layout=encoder.subwords.layout)
    if isinstance(model, RaterModel):
        export.clean_posts, export.most_raters = bool(model.head.clean_posts), model.most_raters
    return export


def _add_head(graph: Graph, states: str, model: FineTuned[Any]) -> str:
    """Outside training every head is affine, so its values at the origin and the unit vectors are its matrix."""
    width = model.encoder.width
    with torch.no_grad():
        values = array(model.head(torch.eye(width + 1, width, device=model.device))).reshape(width + 1, -1)
    return graph.linear(graph.add("Squeeze", states, np.array([0])), (values[:-1] - values[-1]).T, values[-1])
