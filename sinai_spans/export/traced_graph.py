"""Any other encoder: traced by torch, and then given int8 weights."""

import tempfile
import warnings
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from sinai_spans.embeddings.encoder import Encoder
from sinai_spans.errors import InputError
from sinai_spans.export.graph import OPSET, Graph

STATES = "traced_states"


class _OneWindow(torch.nn.Module):
    def __init__(self, encoder: Encoder, mean_of_layers: bool) -> None:
        super().__init__()
        self.transformer = encoder.transformer
        self.suffix_types = encoder.suffix_types
        self.mean_of_layers = mean_of_layers

    def forward(self, ids: Tensor) -> Tensor:
        inputs = {"input_ids": ids[None], "attention_mask": torch.ones_like(ids)[None]}
        if any(self.suffix_types):
            body = torch.zeros_like(ids[: -len(self.suffix_types)])
            inputs["token_type_ids"] = torch.cat([body, torch.tensor(self.suffix_types)])[None]
        output = self.transformer(**inputs, output_hidden_states=self.mean_of_layers)
        states: Tensor = torch.stack(output.hidden_states).mean(0) if self.mean_of_layers else output.last_hidden_state
        return states


def add_traced(graph: Graph, encoder: Encoder, *, mean_of_layers: bool) -> str:
    """Add the whole encoder, which reads the graph's input."""
    with tempfile.TemporaryDirectory() as folder:
        traced = _trace(encoder, mean_of_layers, f"{folder}/encoder.onnx").graph
    weights = {weight.name: weight for weight in traced.initializer}
    table = tuple(encoder.transformer.get_input_embeddings().weight.shape)
    used: set[str] = set()
    for node in traced.node:
        first = weights.get(node.input[0]) if node.input else None
        second = weights.get(node.input[1]) if len(node.input) > 1 else None
        if node.op_type == "MatMul" and second is not None and len(second.dims) == 2:
            result = graph.int8_linear(node.input[0], numpy_helper.to_array(second).T)
        elif node.op_type == "Gather" and first is not None and tuple(first.dims) == table:
            result = graph.int8_lookup(node.input[1], numpy_helper.to_array(first))
        else:
            graph.nodes.append(node)
            used.update(node.input)
            continue
        graph.nodes.append(onnx.helper.make_node("Identity", [result], node.output))
    graph.weights += [weight for name, weight in weights.items() if name in used]
    return STATES


def _trace(encoder: Encoder, mean_of_layers: bool, path: str) -> onnx.ModelProto:
    window = _OneWindow(encoder, mean_of_layers).cpu().eval()
    ids = torch.tensor(encoder.subwords.head(["word"] * 3).ids)
    options: dict[str, Any] = {"input_names": ["input"], "output_names": [STATES], "dynamic_axes": {"input": {0: "n"}}}
    try:
        with warnings.catch_warnings(action="ignore"), torch.enable_grad():  # the faster Linear cannot be traced
            torch.onnx.export(window, (ids,), path, dynamo=False, opset_version=OPSET, **options)
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        kind = encoder.transformer.config.model_type
        raise InputError(
            f"torch cannot write this {kind} encoder as ONNX: {cause}. Use the model unexported."
        ) from error
    return onnx.load(path)
