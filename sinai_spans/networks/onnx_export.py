"""An encoder, its head and its tokenizer as the files that `runtime/onnx.py` reads, with int8 weights.

An encoder of BERT's design is built node by node, in onnxruntime's fused attention, and its states are (windows,
sub-words, width). Its int8 scales do not depend on the batch. Any other is traced by torch, for one window at a time.
"""

import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper, save_model
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor, nn
from transformers import XLMTokenizer

from sinai_spans.embeddings.encoder import Encoder, chosen_layers
from sinai_spans.errors import InputError
from sinai_spans.models.config import Export
from sinai_spans.networks.base import FineTuned
from sinai_spans.runtime.onnx import TOKENIZER_FILE, stage_file
from sinai_spans.text.subwords import Window

OPSET = 17
IR_VERSION = 8
MICROSOFT = "com.microsoft"
# Without VNNI, a processor adds two products of a byte and a weight in 16 bits. Weights of 7 bits cannot saturate it.
WEIGHT_LIMIT = 63
TABLE_LIMIT = 127
INT4_STEP = 0.36  # standard deviations between levels: near the best for normal values, with room for longer tails
CORRECTED_SHARE = 0.03
GELU_ZERO = 32  # the level of 0 among the 256 that a GELU's values are rounded to
GELU_LEAST_SIZE = 1.2  # with which the levels under 0 still reach a GELU's lowest value, -0.17
RANGE_SUBWORDS = 128  # of each length of window, on which scales are fixed
Array = NDArray[Any]

STATES = "traced_states"

# The Moses tokenizer's rules for English, as far as they apply inside one word: dots, a clitic, a number or a word.
MOSES_TOKEN = r"\.{2,}|'\p{L}+|\p{N}+(?:[,.]\p{N}+)+|[\p{L}\p{N}`-]+(?:\.[\p{L}\p{N}]+)*|\S"
PLAIN_PUNCTUATION = {"[‘’]": "'", "[“”„]": '"', "[–—]": "-", "…": "..."}


class Range(NamedTuple):
    """The extreme values of each channel of a layer's input."""

    lowest: Array
    highest: Array


Ranges = dict[nn.Module, Range]  # by linear layer


def quantize_rows(rows: Array, limit: int) -> tuple[Array, Array]:
    """Whole numbers up to `limit`, and the scale of each row."""
    scales = np.maximum(np.abs(rows).max(1), 1e-12) / limit
    return np.rint(rows / scales[:, None]).astype(np.int8), scales.astype(np.float32)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self._names = (f"n{number}" for number in count(1))

    def add(self, kind: str, *inputs: str | Array, domain: str = "", **attributes: Any) -> str:
        """Add a node, and give the name of its output. An array among `inputs` becomes a constant."""
        return self.add_many(kind, 1, *inputs, domain=domain, **attributes)[0]

    def add_many(self, kind: str, outputs: int, *inputs: str | Array, domain: str = "", **attributes: Any) -> list[str]:
        names = [next(self._names) for _ in range(outputs)]
        given = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        self.nodes.append(helper.make_node(kind, given, names, domain=domain, **attributes))
        return names

    def linear(self, values: str, weight: Array, bias: Array) -> str:
        """`weight` is (outputs, inputs), as in torch."""
        return self.add("Add", self.add("MatMul", values, weight.T), bias)

    def int8_linear(self, values: str, weight: Array) -> str:
        """A product whose scale follows the range of all its `values`, which must therefore be of one window."""
        whole, scales = quantize_rows(weight, WEIGHT_LIMIT)
        return self.add("DynamicQuantizeMatMul", values, whole.T, scales, domain=MICROSOFT)

    def fixed_int8_linear(self, values: str, weight: Array, bias: Array, inputs: Range) -> str:
        """A linear layer whose scale does not depend on the values, and so not on their batch.

        A few channels are far larger than the rest, and one scale would waste its levels on them. As in SmoothQuant,
        each channel is therefore divided by a factor that its weights are multiplied by.
        """
        sizes = np.maximum(np.maximum(inputs.highest, -inputs.lowest), 1e-3)
        factors = np.sqrt(sizes / np.maximum(np.abs(weight).max(0), 1e-6)).astype(np.float32)
        lowest = min((inputs.lowest / factors).min(), 0)
        highest = max((inputs.highest / factors).max(), 1e-6)
        scale = np.array((highest - lowest) / 255, np.float32)
        zero = np.array(np.rint(-lowest / scale), np.uint8)
        quantized = self.add("QuantizeLinear", self.add("Mul", values, 1 / factors), scale, zero)
        whole, scales = quantize_rows(weight * factors, WEIGHT_LIMIT)
        return self.add("MatMulIntegerToFloat", quantized, whole.T, scale, scales, zero, "", bias, domain=MICROSOFT)

    def int8_linear_by_row(self, values: str, weight: Array, bias: Array) -> str:
        """A linear layer on a GELU's values, with a scale for each sub-word. Any channel may now and then be large."""
        sizes = self.add("Max", self.add("ReduceMax", values, axes=[-1]), np.array(GELU_LEAST_SIZE, np.float32))
        scale = np.array(1 / (255 - GELU_ZERO), np.float32)
        zero = np.array(GELU_ZERO, np.uint8)
        quantized = self.add("QuantizeLinear", self.add("Mul", values, self.add("Reciprocal", sizes)), scale, zero)
        whole, scales = quantize_rows(weight, WEIGHT_LIMIT)
        product = self.add("MatMulIntegerToFloat", quantized, whole.T, scale, scales, zero, domain=MICROSOFT)
        return self.add("Add", self.add("Mul", product, sizes), bias)

    def int8_lookup(self, ids: str, table: Array) -> str:
        whole, scales = quantize_rows(table, TABLE_LIMIT)
        rows = self.add("Cast", self.add("Gather", whole, ids), to=TensorProto.FLOAT)
        return self.add("Mul", rows, self.add("Gather", scales[:, None], ids))

    def int4_lookup(self, ids: str, table: Array) -> str:
        """Each byte holds one value from each half of a row. The rows should have a mean near zero."""
        steps = np.maximum(np.sqrt((table**2).mean(1, keepdims=True)), 1e-12) * INT4_STEP
        whole = np.clip(np.floor(table / steps) + 8, 0, 15).astype(np.uint8)
        high, low = np.hsplit(whole, 2)
        packed = self.add("Cast", self.add("Gather", high * np.uint8(16) + low, ids), to=TensorProto.FLOAT)
        first = self.add("Floor", self.add("Mul", packed, np.array(1 / 16, np.float32)))
        second = self.add("Sub", packed, self.add("Mul", first, np.array(16, np.float32)))
        levels = self.add("Sub", self.add("Concat", first, second, axis=-1), np.array(7.5, np.float32))
        rows = self.add("Mul", levels, self.add("Gather", steps.astype(np.float32), ids))
        return self.add("Add", rows, self._corrections(ids, table - (whole - np.float32(7.5)) * steps))

    def _corrections(self, ids: str, errors: Array) -> str:
        """The rows that 4 bits fit worst get their errors back in int8.

        Those of the special tokens and of punctuation have a few huge values, and are in nearly every post.
        """
        worst = np.argsort(-(errors**2).sum(1))[: int(CORRECTED_SHARE * len(errors))]
        places = np.zeros(len(errors), np.int32)  # place 0 holds no correction
        places[worst] = 1 + np.arange(len(worst))
        return self.int8_lookup(self.add("Gather", places, ids), np.vstack([np.zeros_like(errors[0]), errors[worst]]))

    def save(self, path: Path, outputs: dict[str, str], *, takes_ids: bool) -> None:
        """The graph reads the name `input`. `outputs` maps the names that it offers to its nodes' outputs."""
        nodes = [*self.nodes, *(helper.make_node("Identity", [inner], [name]) for name, inner in outputs.items())]
        graph = helper.make_graph(
            nodes,
            "sinai-spans",
            [helper.make_tensor_value_info("input", TensorProto.INT64 if takes_ids else TensorProto.FLOAT, None)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.weights,
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(MICROSOFT, 1)]
        save_model(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), str(path))

    def _constant(self, array: Array) -> str:
        name = next(self._names)
        self.weights.append(numpy_helper.from_array(np.asarray(array, order="C"), name))
        return name


def write_one_graph(network: FineTuned[Any], folder: Path) -> Export:
    """The graph takes windows' ids, and gives the columns of each sub-word."""
    encoder = network.encoder
    write_tokenizer(encoder, folder)
    graph = Graph()
    scores = add_affine_head(graph, add_encoder(graph, encoder, folder), network, network.head)
    graph.save(folder / stage_file(0), {"output": scores}, takes_ids=True)
    return Export(layout=encoder.subwords.layout, batched=is_bert_like(encoder))


def add_encoder(graph: Graph, encoder: Encoder, folder: Path, layers: str = "last") -> str:
    """Add an encoder that reads ids from the graph's input, and gives the mean of the states of these `layers`."""
    if not is_bert_like(encoder):
        return add_traced(graph, encoder, folder, layers)
    ranges = _ranges_on_random_windows(encoder)
    every_layer = [add_embeddings(graph, "input", encoder)]
    for layer in encoder.stack:
        every_layer.append(add_layer(graph, every_layer[-1], layer, ranges, by_row=True))
    return every_layer[-1] if layers == "last" else graph.add("Mean", *chosen_layers(every_layer, layers))


def _ranges_on_random_windows(encoder: Encoder) -> Ranges:
    """Random sub-words favour no language or subject, and a text's states seldom leave the range of theirs."""
    random = np.random.default_rng(0)
    layout = encoder.subwords.layout
    vocabulary = np.setdiff1d(np.arange(encoder.transformer.config.vocab_size), layout.control)
    with recording_ranges(encoder) as ranges:
        for length in np.geomspace(1, encoder.subwords.room, num=8, dtype=int):
            rows = random.choice(vocabulary, (1 + RANGE_SUBWORDS // length, length)).tolist()
            encoder([Window((*layout.prefix, *ids, *layout.suffix), 0, []) for ids in rows])
    return ranges


def add_affine_head(graph: Graph, states: str, network: FineTuned[Any], head: Callable[[Tensor], Tensor]) -> str:
    return graph.linear(states, *map(array, network.as_linear(head)))


def is_bert_like(encoder: Encoder) -> bool:
    config = encoder.transformer.config
    return (
        config.model_type in {"bert", "electra", "roberta", "xlm-roberta"}
        and config.hidden_act == "gelu"
        and config.position_embedding_type == "absolute"
        and getattr(config, "embedding_size", config.hidden_size) == config.hidden_size
        and not config.is_decoder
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


def add_layer(graph: Graph, states: str, layer: Any, ranges: Ranges, *, by_row: bool = False) -> str:
    """The int8 scales are fixed by `ranges`. `by_row` frees the last product's, which halves the layer's error."""
    attention = layer.attention.self
    projected = add_dense(graph, states, [attention.query, attention.key, attention.value], ranges)
    query, key, value = graph.add_many("Split", 3, projected, axis=2)
    heads = attention.num_attention_heads
    mixed = graph.add("MultiHeadAttention", query, key, value, domain=MICROSOFT, num_heads=heads)
    attended = add_dense(graph, mixed, [layer.attention.output.dense], ranges)
    states = _add_and_normalize(graph, attended, states, layer.attention.output.LayerNorm)

    wide = graph.add("Gelu", add_dense(graph, states, [layer.intermediate.dense], ranges), domain=MICROSOFT)
    if by_row:
        narrow = graph.int8_linear_by_row(wide, array(layer.output.dense.weight), array(layer.output.dense.bias))
    else:
        narrow = add_dense(graph, wide, [layer.output.dense], ranges)
    return _add_and_normalize(graph, narrow, states, layer.output.LayerNorm)


def add_dense(graph: Graph, values: str, linears: Sequence[nn.Linear], ranges: Ranges) -> str:
    """Linear layers that share their input, as one product with their outputs side by side."""
    weight = np.concatenate([array(linear.weight) for linear in linears])
    bias = np.concatenate([array(linear.bias) for linear in linears])
    return graph.fixed_int8_linear(values, weight, bias, ranges[linears[0]])


def _add_and_normalize(graph: Graph, one: str, other: str, norm: Any) -> str:
    """onnxruntime's fused SkipLayerNormalization takes over four times as long."""
    weights = array(norm.weight), array(norm.bias)
    return graph.add("LayerNormalization", graph.add("Add", one, other), *weights, epsilon=norm.eps)


class _OneWindow(torch.nn.Module):
    def __init__(self, encoder: Encoder, layers: str) -> None:
        super().__init__()
        self.encoder = encoder
        self.layers = layers

    def forward(self, ids: Tensor) -> Tensor:
        return self.encoder.states(ids[None], torch.ones_like(ids)[None], self.layers)[0]


def add_traced(graph: Graph, encoder: Encoder, folder: Path, layers: str) -> str:
    """Add the whole encoder, which reads the graph's input. It is traced in `folder`, where a next run cleans up."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        traced = _trace(encoder, layers, f"{scratch}/encoder.onnx").graph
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


def _trace(encoder: Encoder, layers: str, path: str) -> onnx.ModelProto:
    window = _OneWindow(encoder, layers).cpu().eval()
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


@contextmanager
def recording_ranges(network: nn.Module) -> Iterator[Ranges]:
    """The table that this gives is filled as the network runs inside the block."""
    ranges: Ranges = {}

    def record(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        rows = array(inputs[0].flatten(0, -2))
        seen = ranges.get(layer, Range(rows[0], rows[0]))
        ranges[layer] = Range(np.minimum(seen.lowest, rows.min(0)), np.maximum(seen.highest, rows.max(0)))

    hooks = [layer.register_forward_pre_hook(record) for layer in network.modules() if isinstance(layer, nn.Linear)]
    try:
        with torch.no_grad():
            yield ranges
    finally:
        for hook in hooks:
            hook.remove()


def write_tokenizer(encoder: Encoder, folder: Path) -> None:
    if encoder.tokenizer.is_fast:
        tokenizer = Tokenizer.from_str(encoder.tokenizer.backend_tokenizer.to_str())
    elif isinstance(encoder.tokenizer, XLMTokenizer):
        tokenizer = _convert_xlm(encoder.tokenizer)
    else:
        raise InputError("This encoder has no tokenizer for the `tokenizers` library. Use the model unexported.")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)


def _convert_xlm(xlm: XLMTokenizer) -> Tokenizer:
    """The SINAI paper's XLM has only a tokenizer in Python, which runs Moses and then byte-pair encoding."""
    # The library refuses a merge of pieces that the vocabulary lacks, so those are left out.
    merges = [pair for pair in sorted(xlm.bpe_ranks, key=xlm.bpe_ranks.get) if len(pair) == 2]
    merges = [pair for pair in merges if all(piece in xlm.encoder for piece in (*pair, "".join(pair)))]
    tokenizer = Tokenizer(models.BPE(xlm.encoder, merges, unk_token=str(xlm.unk_token), end_of_word_suffix="</w>"))
    steps = [normalizers.Replace(Regex(pattern), plain) for pattern, plain in PLAIN_PUNCTUATION.items()]
    lowercase = xlm.do_lowercase_and_remove_accent
    steps.append(normalizers.BertNormalizer(handle_chinese_chars=False, strip_accents=lowercase, lowercase=lowercase))
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(MOSES_TOKEN), "removed", invert=True)
    return tokenizer
