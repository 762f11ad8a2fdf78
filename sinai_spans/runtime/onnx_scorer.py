"""An exported network on onnxruntime.

Each window runs alone, unpadded and on one thread. Activations are quantised by their range, so a batch would make a
post's answer depend on its neighbours; cores are used by giving each its own posts.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from sinai_spans.decoding.span_crf import Floats
from sinai_spans.errors import InputError
from sinai_spans.models.config import Export
from sinai_spans.runtime.cancellation import stop_if_unwanted
from sinai_spans.runtime.threads import on_cores
from sinai_spans.text.subwords import Subwords, Window

TOKENIZER_FILE = "tokenizer.json"
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def stage_file(index: int) -> str:
    return f"stage-{index}.onnx"


class OnnxScorer:
    """Graphs that run in turn. Each takes `input` and gives `output`: ids, then states, and at last scores."""

    def __init__(self, folder: Path, export: Export, stages: int, threads: int, device: str | None = None) -> None:
        if export.layout is None:
            raise ValueError("its config.json does not describe an exported network")
        self.threads, self.clean_posts, self.most_raters = threads, export.clean_posts, export.most_raters
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._tokenizer.encode_special_tokens = True
        self.subwords = Subwords(export.layout, self._encode)
        self.graphs = [open_stage(folder / stage_file(index), device=device) for index in range(stages)]

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        return on_cores(self._post_scores, posts, self.threads, size=len)

    def stages(self, window: Window) -> Iterator[tuple[Floats, Floats]]:
        """A moderator's graphs also give `post`. A graph runs only when the caller asks for its output."""
        values = np.array(window.ids, np.int64)
        for graph in self.graphs:
            post, values = graph.run(["post", "output"], {"input": values})
            yield post, values

    def stages_with_states(self, window: Window) -> Iterator[tuple[Floats, Floats, Any]]:
        """As `stages`, with states of (sub-words, width). If the last graph has none, an exit's stand in."""
        values, states = np.array(window.ids, np.int64), np.zeros((1, 1, 0), np.float32)
        for graph in self.graphs[:-1]:
            post, states = graph.run(["post", "output"], {"input": values})
            yield post, (values := states), states[0]
        post, values, *own = self.graphs[-1].run(self._last_outputs, {"input": values})
        yield post, values, (own[0] if own else states)[0]

    @cached_property
    def _last_outputs(self) -> list[str]:
        return ["post", "output", *(output.name for output in self.graphs[-1].get_outputs() if output.name == "states")]

    def _post_scores(self, words: Sequence[str]) -> Floats:
        parts = []
        for window in self.subwords.windows(words):
            stop_if_unwanted()
            values = np.array(window.ids, np.int64)
            for graph in self.graphs:
                (values,) = graph.run(["output"], {"input": values})
            parts.append(values[window.positions])
        return np.concatenate(parts, dtype=np.float64)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [self._tokenizer.encode(text, add_special_tokens=False).ids for text in texts]


def open_stage(path: Path, profile: str = "", device: str | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = bool(profile), profile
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
