"""Turn the second release's bundled model, which is int8 ONNX, back into a folder that `train --from` takes.

    git archive 554679b sinai_spans/runtime/default | tar -x --strip-components 2 -C runs
    python scripts/unexport_moderator.py runs/default runs/released

Its word embeddings were frozen, so they come whole from the pretrained encoder. All else is read from the graphs.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from sinai_spans.families.loading import read_config
from sinai_spans.models.folder import finish_folder
from sinai_spans.moderator.train.network import ModeratorNetwork
from sinai_spans.runtime.onnx import TOKENIZER_FILE, stage_file

Constants = Iterator[list[Tensor]]


def constants_of(path: Path, operator: str) -> Constants:
    """The constant inputs of each node of one kind that has some, in the graph's order."""
    graph = onnx.load(path).graph
    constants = {item.name: torch.tensor(onnx.numpy_helper.to_array(item)) for item in graph.initializer}
    for node in graph.node:
        found = [constants[name] for name in node.input if name in constants]
        if node.op_type == operator and found:
            yield found


def assign(module: nn.Module, weight: Tensor, bias: Tensor) -> None:
    module.load_state_dict({"weight": weight, "bias": bias})


def next_linear(int8_products: Constants) -> tuple[Tensor, Tensor]:
    whole, scales, bias = next(int8_products)
    return (whole * scales).T, bias


def read_embeddings(network: ModeratorNetwork, source: Path, norms: Constants) -> None:
    """The export moved the token type and the mean of its word embeddings into the position embeddings."""
    embeddings = network.encoder.transformer.embeddings
    pieces = json.loads((source / TOKENIZER_FILE).read_text("utf-8"))["model"]["vocab"]
    ids = network.encoder.tokenizer.convert_tokens_to_ids([piece for piece, _ in pieces])
    places = next(constants_of(source / stage_file(0), "Slice"))[0][0]
    shared = embeddings.word_embeddings.weight[ids].mean(0) + embeddings.token_type_embeddings.weight[0]
    embeddings.position_embeddings.weight[: len(places)] = places - shared
    assign(embeddings.LayerNorm, *next(norms))


def read_layer(layer: nn.Module, int8_products: Constants, norms: Constants) -> None:
    attention = layer.attention.self
    weights, biases = (part.chunk(3) for part in next_linear(int8_products))
    for linear, weight, bias in zip((attention.query, attention.key, attention.value), weights, biases, strict=True):
        assign(linear, weight, bias)
    for block in (layer.attention.output, layer.intermediate, layer.output):
        assign(block.dense, *next_linear(int8_products))
    for block in (layer.attention.output, layer.output):
        assign(block.LayerNorm, *next(norms))


@torch.no_grad()
def unexport(source: Path, output: Path) -> None:
    config = read_config(source)
    network = ModeratorNetwork.create(config.settings, output)
    head = network.head
    first_layer = 0
    for stage, layers in enumerate(network.exits):
        path = source / stage_file(stage)
        int8_products = constants_of(path, "DynamicQuantizeMatMul")
        norms = constants_of(path, "LayerNormalization")
        if stage == 0:
            read_embeddings(network, source, norms)
        for layer in network.encoder.stack[first_layer:layers]:
            read_layer(layer, int8_products, norms)
        first_layer = layers

        weights = [matrix.T for (matrix,) in constants_of(path, "MatMul")]
        biases = [bias for (bias,) in constants_of(path, "Add")]
        assign(head.posts[stage].features, *next_linear(int8_products))
        assign(head.posts[stage].scores, weights[0], biases[0])

    word_heads = [head.own, head.labels, head.abusive]
    sizes = [linear.out_features for linear in word_heads]
    for linear, weight, bias in zip(word_heads, weights[1].split(sizes), biases[1].split(sizes), strict=True):
        assign(linear, weight, bias)
    head.common.weight.zero_()  # which the export added into `own`
    head.most_raters.fill_(config.export.most_raters)

    output.mkdir(parents=True)
    network.calibration = network.calibration.read(source)
    network.save(output)
    config.export = None
    finish_folder(output, config)


if __name__ == "__main__":
    unexport(Path(sys.argv[1]), Path(sys.argv[2]))
