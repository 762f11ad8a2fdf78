"""Building an ONNX graph node by node, with int8 weights."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper, save_model

OPSET = 17
IR_VERSION = 8
MICROSOFT = "com.microsoft"
# Without VNNI, a processor adds two products of a byte and a weight in 16 bits. Weights of 7 bits cannot saturate it.
WEIGHT_LIMIT = 63
TABLE_LIMIT = 127
INT4_STEP = 0.36  # standard deviations between levels: near the best for normal values, with room for longer tails
CORRECTED_SHARE = 0.03
Array = NDArray[Any]


class Range(NamedTuple):
    """The extreme values of each channel of a layer's input."""

    lowest: Array
    highest: Array


def quantize_rows(rows: Array, limit: int) -> tuple[Array, Array]:
    """Whole numbers up to `limit`, and the scale of each row."""
    scales = np.maximum(np.abs(rows).max(1), 1e-12) / limit
    return np.rint(rows / scales[:, None]).astype(np.int8), scales.astype(np.float32)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self._names = 0

    def add(self, kind: str, *inputs: str | Array, domain: str = "", **attributes: Any) -> str:
        """Add a node, and give the name of its output. An array among `inputs` becomes a constant."""
        return self.add_many(kind, 1, *inputs, domain=domain, **attributes)[0]

    def add_many(self, kind: str, outputs: int, *inputs: str | Array, domain: str = "", **attributes: Any) -> list[str]:
        names = [self._name() for _ in range(outputs)]
        given = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        self.nodes.append(helper.make_node(kind, given, names, domain=domain, **attributes))
        return names

    def linear(self, values: str, weight: Array, bias: Array) -> str:
        """`weight` is (outputs, inputs), as in torch."""
        return self.add("Add", self.add("MatMul", values, weight.T), bias)

    def int8_linear(self, values: str, weight: Array, bias: Array | None = None) -> str:
        whole, scales = quantize_rows(weight, WEIGHT_LIMIT)
        rest: list[str | Array] = [] if bias is None else ["", bias]
        return self.add("DynamicQuantizeMatMul", values, whole.T, scales, *rest, domain=MICROSOFT)

    def fixed_int8_linear(self, values: str, weight: Array, bias: Array, inputs: Range) -> str:
        """As `int8_linear`, but with a scale that does not depend on the values, and so not on their batch.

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
        name = self._name()
        self.weights.append(numpy_helper.from_array(np.asarray(array, order="C"), name))
        return name

    def _name(self) -> str:
        self._names += 1
        return f"n{self._names}"
