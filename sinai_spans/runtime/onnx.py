"""An exported network on onnxruntime.

A run has no padding and takes one thread, so cores are used by giving each its own runs. Where the int8 scales are
fixed, windows of one length share a run. Any other graph quantises by the range of its input, so each window runs
alone, or its answer would depend on its neighbours.
"""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from sinai_spans.decoding.raters import Floats
from sinai_spans.errors import InputError
from sinai_spans.models.base import Array, Ids, StageOutput, score_by_length
from sinai_spans.models.config import Export
from sinai_spans.runtime.threads import stop_if_unwanted
from sinai_spans.text.subwords import Subwords

TOKENIZER_FILE = "tokenizer.json"
CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
Input = tuple[Ids, tuple[int, ...]]  # a window's sub-words, and the places of those that stand for words


def stage_file(index: int) -> str:
    return f"stage-{index}.onnx"


class OnnxScorer:
    """Graphs that run in turn. Each takes `input` and gives `output`: ids, then states, and at last scores."""

    def __init__(self, folder: Path, export: Export, stages: int, threads: int, device: str | None = None) -> None:
        if export.layout is None:
            raise ValueError("its config.json does not describe an exported network")
        self.threads = threads
        self.clean_posts = export.clean_posts
        self.most_raters = export.most_raters
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._tokenizer.encode_special_tokens = True
        self.subwords = Subwords(export.layout, self._encode)
        self.graphs = [open_stage(folder / stage_file(index), device=device) for index in range(stages)]
        self._batched = export.batched
        self._output_names = [
            ["post", "output", *(output.name for output in graph.get_outputs() if output.name == "states")]
            for graph in self.graphs
        ]

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        return [values.astype(np.float64) for values in self.word_values(posts)]

    def word_values(self, posts: Sequence[Sequence[str]]) -> list[Array]:
        """The last graph's output at each word's first sub-word, as (words, columns) for each post."""
        by_post = [[(ids, tuple(places)) for ids, _, places in self.subwords.windows(words)] for words in posts]
        values = score_by_length(self._group_values, chain.from_iterable(by_post), self.threads)
        return [np.concatenate([values[window] for window in windows]) for windows in by_post]

    def run_stage(self, stage: int, inputs: Array) -> StageOutput:
        """A moderator's graphs also give `post`, and the last gives `states` beside its scores."""
        graph = self.graphs[stage]
        names = self._output_names[stage]
        if self._batched:
            logits, values, *states = graph.run(names, {"input": inputs})
        else:
            runs = [graph.run(names, {"input": row[None] if stage else row}) for row in inputs]
            logits, values, *states = (np.stack(parts) for parts in zip(*runs, strict=True))
            values, *states = (array.reshape(*inputs.shape[:2], -1) for array in (values, *states))
        if stage < len(self.graphs) - 1:
            return StageOutput(logits, values, values)
        # A graph that gives no states has those of the exit below it.
        return StageOutput(logits, values, states[0] if states else np.atleast_3d(inputs))

    def _group_values(self, group: list[Input]) -> dict[Input, Array]:
        inputs = np.array([ids for ids, _ in group], np.int64)
        outputs = self._run(inputs) if self._batched else map(self._run, inputs)
        return {window: output[list(window[1])] for window, output in zip(group, outputs, strict=True)}

    def _run(self, values: Array) -> Array:
        stop_if_unwanted()
        for graph in self.graphs:
            (values,) = graph.run(["output"], {"input": values})
        return values

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [self._tokenizer.encode(text, add_special_tokens=False).ids for text in texts]


def open_stage(path: Path, device: str | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every length of input
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        str(path), options, providers=providers_for(device), disabled_optimizers=["SkipLayerNormFusion"]
    )


def providers_for(device: str | None) -> list[Any]:
    """A GPU is used only if it is named: the int8 operators have only CPU kernels, so states travel to and fro."""
    kind, _, index = (device or "cpu").partition(":")
    if kind != "cuda":
        return [CPU]
    if CUDA not in onnxruntime.get_available_providers():
        raise InputError("This onnxruntime has no CUDA provider. Install onnxruntime-gpu, or choose cpu as the device.")
    return [(CUDA, {"device_id": int(index or 0)}), CPU]
